// The destructive steps that Spillway started, from the AWS account's calls and the `--exec` commands.
import { listInstanceStates } from './instance-states.ts';

const ACTIONS_BY_KIND = { reboot: 'restart', termination: 'replace', 'scale to zero': 'retire', command: 'maintain' };

export const isSpillwayTerminateHook = ({ hook, transition }) =>
  hook.startsWith('spillway-') && transition.endsWith('TERMINATING');

function listCallSteps({ action, input, at }, { nodeNames, instanceStates, lifecycleActions }) {
  const toSteps = (kind, instanceIds) => instanceIds.map((id) => ({ kind, node: nodeNames.get(id) }));
  const hookActions = lifecycleActions.filter(
    (each) => isSpillwayTerminateHook(each) && each.instanceId === input?.InstanceId,
  );
  switch (action) {
    case 'RebootInstances':
      return toSteps('reboot', input.InstanceId);
    case 'TerminateInstanceInAutoScalingGroup': {
      const startsHook = hookActions.some(({ startedAt }) => startedAt >= at);
      return toSteps('termination', [input.InstanceId]).map((step) => ({ ...step, startsHook }));
    }
    case 'CompleteLifecycleAction':
      return hookActions.some(({ hook }) => hook === input.LifecycleHookName)
        ? toSteps('lifecycle action completion', [input.InstanceId])
        : [];
    case 'SetDesiredCapacity':
    case 'UpdateAutoScalingGroup': {
      const isInService = ({ groupName, lifecycle }) =>
        groupName === input.AutoScalingGroupName && lifecycle === 'InService';
      const isMember = (id) => listInstanceStates(instanceStates, nodeNames.get(id), at).some(isInService);
      return input.DesiredCapacity === '0' ? toSteps('scale to zero', nodeNames.keys().filter(isMember).toArray()) : [];
    }
    default:
      return [];
  }
}

/** An in-process run has the ID of its drains as its `runId`. With `--stack`, the drains are executions. */
function findDrain({ kind, node, at, runId }, drains) {
  const candidates = drains.filter(
    (drain) =>
      drain.node === node &&
      drain.startedAt <= at &&
      (kind in ACTIONS_BY_KIND
        ? drain.trigger === 'manual' && drain.action === ACTIONS_BY_KIND[kind]
        : drain.trigger === 'hook'),
  );
  return (
    candidates.find(({ id }) => id === runId) ?? candidates.find(({ endedAt }) => endedAt >= at) ?? candidates.at(-1)
  );
}

/**
 * Each step has `kind`, `node`, its start time `at`, and the `drain` that it belongs to if there is one. A command also
 * has `lastAliveAt`. A call without `functionName` is the test's own.
 */
export function collectDestructiveSteps({ aws, instanceNodes, listExecCommands }, { drains, instanceStates, since }) {
  const account = { nodeNames: instanceNodes?.nodeNames, lifecycleActions: aws?.lifecycleActions, instanceStates };
  const callSteps = (aws?.calls ?? [])
    .filter(({ functionName, error }) => functionName && !error)
    .flatMap((call) =>
      listCallSteps(call, account).map((step) => ({ ...step, at: call.at, runId: call.functionName })),
    );
  const commandSteps = listExecCommands().map((command) => ({ ...command, kind: 'command', at: command.startedAt }));
  return [...callSteps, ...commandSteps]
    .filter(({ node, at }) => node && at >= since)
    .map((step) => ({ ...step, drain: findDrain(step, drains) }))
    .sort((a, b) => a.at - b.at);
}
