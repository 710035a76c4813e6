// One record for each node of each in-process CLI run, and for each execution of the drain state machine.
import { matchesGlob } from 'node:path';
import { getNodeCommand, parseCliOptions } from './cli-arguments.ts';

const UNIT_MS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** Matches by shape, so that renaming a task cannot silently leave the checks with no reports. */
export const isReport = (result) => typeof result?.summary === 'string' && typeof result.outcome === 'string';

/** Whether the outcome says how the node was emptied. Only these outcomes are recomputed. */
export const isDrainedOutcome = (outcome) => ['clean', 'disrupted', 'forced'].includes(outcome);

export const isTerminatingTrigger = (trigger) => ['hook', 'spot', 'down'].includes(trigger);

/** Infinity for an absent duration, and for 0, which means the maximum. */
const parseDurationMs = (text = '') =>
  String(text)
    .matchAll(/([\d.]+)(ms|s|m|h)/g)
    .reduce((sum, [, count, unit]) => sum + count * UNIT_MS[unit], 0) || Infinity;

function listCliDrains({ id, args, code, report, startedAt, endedAt = Infinity }, requests) {
  const action = getNodeCommand(args);
  const options = parseCliOptions(args);
  if (!action || options.stack) return [];
  const ownRequests = requests.filter(({ runId }) => runId === id);
  const requestedNodes = ownRequests.filter(({ resource, verb }) => resource === 'nodes' && verb === 'patch');
  // A run with a kubeconfig of its own has no run ID in the audit log.
  const runId = ownRequests.length > 0 ? id : undefined;
  const nodeNames = runId ? requestedNodes.map(({ name }) => name) : args.slice(1);
  const inferredOutcomes = options.failOn === 'disrupted' ? ['clean'] : ['clean', 'disrupted'];
  return [...new Set([...(report?.nodes?.map(({ name }) => name) ?? []), ...nodeNames])].map((node) => ({
    id,
    node,
    trigger: 'manual',
    action,
    options,
    timeoutMs: parseDurationMs(options.timeout),
    startedAt,
    endedAt,
    report: report?.nodes?.find(({ name }) => name === node),
    inferredOutcomes: !report && code === 0 ? inferredOutcomes : undefined,
    couldHaveSent: (request) => request.runId === runId && request.at >= startedAt && request.at <= endedAt,
  }));
}

function getStackPolicy({ policy, overrides = {} }, trigger, groupName = '') {
  const matching = Object.entries(overrides).filter(([glob]) => trigger !== 'manual' && matchesGlob(groupName, glob));
  return Object.assign({}, policy, ...matching.map(([, override]) => override));
}

function toExecutionDrain({ aws, instanceNodes, deployedStack }, execution, invocations) {
  const { name: id, input, startedAt, stoppedAt = Infinity } = execution;
  const getEndTime = (invocation) => invocation.startedAt + (invocation.durationMs ?? Infinity);
  const reportInvocation = invocations.findLast(({ result }) => isReport(result) && result.name);
  const report = reportInvocation?.result;
  const target = input?.nodes?.[0] ?? input?.node?.instanceId;
  const trigger = report?.trigger ?? input?.trigger ?? 'manual';
  const options = { ...getStackPolicy(deployedStack.settings, trigger, aws.findInstance(target)?.groupName), ...input };
  const lifecycleAction = aws.lifecycleActions.findLast(
    (action) => trigger === 'hook' && action.instanceId === target && action.startedAt <= startedAt,
  );
  return {
    id,
    node: instanceNodes.nodeNames.get(target) ?? report?.name ?? String(target).replace(/^node\//, ''),
    trigger,
    action: report?.action ?? input?.action ?? (trigger === 'scheduled' ? 'maintain' : 'drain'),
    options,
    timeoutMs: parseDurationMs(options.timeout),
    timeoutStartedAt: lifecycleAction?.startedAt,
    startedAt,
    endedAt: reportInvocation ? getEndTime(reportInvocation) : stoppedAt,
    report,
    couldHaveSent: ({ runId, at }) =>
      !runId && invocations.some((invocation) => invocation.startedAt <= at && at <= getEndTime(invocation)),
  };
}

function listExecutionDrains(env) {
  if (!env.aws) return [];
  const invocationsByArn = Map.groupBy(env.aws.lambda.invocations, ({ payload }) => payload.input?.id);
  return env.aws
    .listExecutions()
    .filter(({ stateMachineArn }) => stateMachineArn.endsWith('-drain'))
    .map((execution) => toExecutionDrain(env, execution, invocationsByArn.get(execution.arn) ?? []));
}

/**
 * A record has `report` if its run printed or returned one, and `inferredOutcomes` if only an exit code of 0 is known.
 * `couldHaveSent(request)` is false for the requests of the audit log that are certain to come from another run.
 */
export const collectDrains = (env, requests) =>
  [...env.cliRuns.flatMap((run) => listCliDrains(run, requests)), ...listExecutionDrains(env)]
    .filter(({ trigger, report }) => trigger !== 'launch' && report?.outcome !== 'not-started')
    .sort((a, b) => a.startedAt - b.startedAt);

/** A disrupted drain starts an execution of its own that waits for the recovery. */
export const isRecoveryExecution = ({ name }) => name.startsWith('recovery-');
