import assert from 'node:assert/strict';
import { AutoScalingClient, TerminateInstanceInAutoScalingGroupCommand } from '@aws-sdk/client-auto-scaling';
import type { V1Pod } from '@kubernetes/client-node';
import { findDeployedStack } from '../../cli/deployed-stack.ts';
import { MINUTE_MS, SECOND_MS } from '../../functions/api/duration.ts';
import { formatExecutionArn } from '../../functions/api/execution-ids.ts';
import { type DrainReport, drainReportCodec, type NodeStatus } from '../../functions/api/reports.ts';
import type { CheckAssumption } from './assumptions.ts';
import type { CommandRunner } from './commands.ts';
import { buildSingletonManifest, NAMESPACE } from './manifests.ts';
import { type CheckTarget, STACK_NAME } from './preflight.ts';

/** Well below the one-minute reconciliation interval, because reconciliation also starts a drain for a lost event. */
const EVENT_DELIVERY_TIMEOUT_MS = 20 * SECOND_MS;
/** Well below the hook's HeartbeatTimeout, which also ends the lifecycle action. */
const ACTION_COMPLETION_TIMEOUT_MS = MINUTE_MS;
const DEFAULT_TIMEOUT_MS = 3 * MINUTE_MS;
/** `undefined` is an instance that is no longer in the group. */
const STATES_AFTER_LIFECYCLE_ACTION = new Set(['Terminating:Proceed', 'Terminated', undefined]);

/** Creates a single-replica workload, and terminates the instance that its pod is scheduled on. */
async function scaleInWithWorkload(
  kind: 'Deployment' | 'StatefulSet',
  name: string,
  target: CheckTarget,
  { runKubectl, waitUntil }: CommandRunner,
) {
  await runKubectl(['apply', '--filename=-'], buildSingletonManifest(kind, name, target.hostnames, target.image));
  const nodeName = await waitUntil(`the pod of ${kind} ${name} to be Ready`, DEFAULT_TIMEOUT_MS, async () => {
    const podList = await runKubectl([
      'get',
      'pods',
      `--namespace=${NAMESPACE}`,
      `--selector=app=${name}`,
      '--output=json',
    ]);
    const [pod]: V1Pod[] = JSON.parse(podList).items;
    return (
      pod?.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') && pod.spec?.nodeName
    );
  });
  const instanceId = target.instanceIdsByNode.get(nodeName);
  assert(instanceId, `the pod of ${kind} ${name} runs on ${nodeName}, which is not in group ${target.group}`);
  await new AutoScalingClient().send(
    new TerminateInstanceInAutoScalingGroupCommand({ InstanceId: instanceId, ShouldDecrementDesiredCapacity: true }),
  );

  const { stepFunctions, drainMachineArn } = await findDeployedStack(STACK_NAME);
  const describeExecution = () =>
    stepFunctions.describeExecution(formatExecutionArn(drainMachineArn, `${instanceId}-hook-1`));
  return {
    instanceId,
    describeExecution,
    getLifecycleState: async () => (await target.account.describeMembership(instanceId))?.lifecycleState,
    async waitForReport(): Promise<DrainReport> {
      const { output, cause } = await waitUntil('the drain execution to finish', DEFAULT_TIMEOUT_MS, async () => {
        const execution = await describeExecution();
        return execution?.status !== 'RUNNING' && execution;
      });
      assert(output, `the drain execution failed: ${cause}`);
      return drainReportCodec.decode(JSON.parse(output));
    },
  };
}

/** Returns the completed lifecycle action. */
export async function checkUnblockedScaleIn(
  hookName: string,
  target: CheckTarget,
  runner: CommandRunner,
  checkAssumption: CheckAssumption,
) {
  const scaleIn = await scaleInWithWorkload('Deployment', 'web', target, runner);
  const lifecycleAction = { groupName: target.group, hookName, instanceId: scaleIn.instanceId };
  await checkAssumption('event', () =>
    runner.waitUntil('the drain execution to start', EVENT_DELIVERY_TIMEOUT_MS, scaleIn.describeExecution),
  );
  await checkAssumption('surge', async () => {
    const { outcome, evictedPodCount, summary } = await scaleIn.waitForReport();
    assert(outcome === 'clean' && evictedPodCount > 0, `the drain's outcome is ${outcome}: ${summary}`);
  });
  const isCompleted = await checkAssumption('complete', () =>
    runner.waitUntil('the instance to reach Terminating:Proceed', ACTION_COMPLETION_TIMEOUT_MS, async () =>
      STATES_AFTER_LIFECYCLE_ACTION.has(await scaleIn.getLifecycleState()),
    ),
  );
  if (isCompleted)
    await checkAssumption('no-action', async () =>
      assert(
        !(await target.account.completeLifecycleAction(lifecycleAction)),
        'CompleteLifecycleAction succeeded twice',
      ),
    );
  return lifecycleAction;
}

export async function checkBlockedScaleIn(
  target: CheckTarget,
  runner: CommandRunner,
  checkAssumption: CheckAssumption,
): Promise<void> {
  const { instanceId, getLifecycleState, waitForReport } = await scaleInWithWorkload(
    'StatefulSet',
    'db',
    target,
    runner,
  );
  const runWithStack = (...args: string[]) => runner.runSpillway(...args, '--stack', STACK_NAME);
  const waitForStatus = (description: string, predicate: (node: NodeStatus) => boolean) =>
    runner.waitUntil(`spillway status to show ${description}`, DEFAULT_TIMEOUT_MS, async () => {
      const { nodes }: { nodes: NodeStatus[] } = JSON.parse(await runWithStack('status', '--json'));
      return nodes.find((node) => node.instanceId === instanceId && predicate(node));
    });

  let originalDeadline = '';
  const isBlocked = await checkAssumption('status', async () => {
    const { deadline } = await waitForStatus('the blocking PDB', ({ blockers }) =>
      blockers.some(({ reason }) => reason === 'BudgetNeverAllows'),
    );
    assert(deadline, `spillway status shows no deadline for ${instanceId}`);
    originalDeadline = deadline;
  });
  if (!isBlocked) return;
  await checkAssumption('hold', async () => {
    const state = await getLifecycleState();
    assert(state === 'Terminating:Wait', `instance ${instanceId} is ${state ?? 'no longer in the group'}`);
  });
  await checkAssumption('orders', async () => {
    await runWithStack('extend', '1m', instanceId);
    await waitForStatus(
      'the extended deadline',
      ({ deadline }) => Date.parse(deadline ?? '') === Date.parse(originalDeadline) + MINUTE_MS,
    );
  });
  await checkAssumption('force', async () => {
    await runWithStack('expire', instanceId);
    const { outcome, forcedPods, summary } = await waitForReport();
    assert(
      outcome === 'forced' && forcedPods.some(({ pod }) => pod === `${NAMESPACE}/db-0`),
      `the drain's outcome is ${outcome}: ${summary}`,
    );
  });
}
