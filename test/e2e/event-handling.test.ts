// Duplicated, lost and unrelated EventBridge events, failing tasks, heartbeats, and the limits of an execution.
import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { MAX_TIMEOUT_MS } from '../../functions/api/options.ts';
import { updateProgress } from '../../functions/drain/pass/progress.ts';
import { getBackoffMs, getWaitSeconds } from '../../functions/drain/requeue-delay.ts';
import { listForcedRecords, listImpactRecords } from '../../functions/eviction/pod-records.ts';
import { PAYLOAD_LIMIT_BYTES } from '../testenv/aws/execution.ts';
import { buildDeployment } from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';
import {
  getForceDeleteOptions,
  HOOK_NAME,
  isHookEvent,
  useAutoScalingFixture,
  withDrainTimeout,
} from './auto-scaling-fixture.ts';
import { useTestEnvironment } from './environment-fixture.ts';

const env = useTestEnvironment({ stack: {} });
const asg = useAutoScalingFixture(env);
const listResultEvents = () => env.aws.events.all.filter(({ source }) => source === 'spillway');

test('a duplicated lifecycle event starts one drain with one result event, and a late duplicate starts none', async () => {
  const instanceId = await asg.createDrainableNode();
  const checkInvariants = await env.watchInvariants('a');
  env.aws.events.intercept((event) => isHookEvent(event) && 'duplicate');

  await env.scaleIn(instanceId);
  const { arn } = await env.waitForDrain(instanceId);
  const lateInvocations = await env.aws.events.emit(env.aws.events.all.find(isHookEvent));
  await env.aws.runScheduledRules();

  await checkInvariants();
  expect(lateInvocations.map(({ result }) => result)).toEqual([{}, {}]);
  expect(env.aws.listExecutions()).toHaveLength(1);
  expect(env.aws.lifecycleActions).toMatchObject([{ completeCallCount: 1 }]);
  expect(listResultEvents()).toMatchObject([
    {
      'detail-type': 'Drain Result',
      detail: {
        cluster: 'demo',
        execution: arn,
        name: 'a',
        instanceId,
        group: 'workers',
        outcome: 'clean',
        moved: 1,
      },
    },
  ]);
  expect([asg.getFiringAlarms(), env.aws.notifications]).toEqual([[], []]);
});

test('the reconciler drains an instance whose lifecycle event was lost, even if it was drained before', async () => {
  const instanceId = await asg.createDrainableNode();
  const checkInvariants = await env.watchInvariants('a');
  env.aws.replaceRootVolume(instanceId);
  await env.waitForDrain(instanceId);
  env.aws.events.intercept((event) => isHookEvent(event) && 'drop');

  await env.scaleIn(instanceId);
  expect(asg.listExecutions(instanceId)).toHaveLength(1);
  await env.aws.runScheduledRules();
  expect(asg.listExecutions(instanceId)).toHaveLength(2);
  const { output } = await env.aws.waitForExecution(asg.listExecutions(instanceId)[1].arn);

  await checkInvariants();
  expect(output.outcome).toBe('clean');
});

test("events for another cluster's group, an opted-out group or another lifecycle hook start no drain", async () => {
  const [enrolledId] = await env.createGroup('workers', ['a']);
  const [optedOutId] = await env.createGroup('manual', ['b'], { tags: { 'spillway/enabled': 'false' } });
  env.instanceNodes.autoRegister = false;
  const [otherClusterId] = env.aws.createGroup('foreign', { tags: { 'kubernetes.io/cluster/other': 'owned' } });
  const checkInvariants = await env.watchInvariants();
  const hook = { LifecycleTransition: 'autoscaling:EC2_INSTANCE_TERMINATING' };
  await asg
    .createAutoScalingClient()
    .putLifecycleHook({ ...hook, AutoScalingGroupName: 'foreign', LifecycleHookName: 'theirs' });
  await asg
    .createAutoScalingClient()
    .putLifecycleHook({ ...hook, AutoScalingGroupName: 'manual', LifecycleHookName: 'backup' });
  await Promise.all([otherClusterId, optedOutId].map(env.scaleIn));
  const hookEvent = await waitUntil('a lifecycle event', () => env.aws.events.all.find(isHookEvent));
  const emitHookEvent = (AutoScalingGroupName, EC2InstanceId) =>
    env.aws.events.emit({
      ...hookEvent,
      detail: { ...hookEvent.detail, LifecycleHookName: HOOK_NAME, AutoScalingGroupName, EC2InstanceId },
    });

  const invocations = await Promise.all([
    emitHookEvent('foreign', otherClusterId),
    emitHookEvent('workers', otherClusterId),
    emitHookEvent('workers', enrolledId),
  ]);
  for (const instanceId of [otherClusterId, optedOutId]) env.aws.interruptSpotInstance(instanceId);
  const listSpotInvocations = () =>
    env.aws.lambda.invocations.filter(({ payload }) => payload.detail?.['instance-action']);
  await waitUntil(
    'both Spot interruption warnings to be handled',
    () => listSpotInvocations().filter(({ result }) => result).length === 2,
  );
  await env.aws.runScheduledRules();

  expect((await checkInvariants()).writes.filter(({ resource }) => !resource.startsWith('selfsubject'))).toEqual([]);
  expect(invocations.flat().map(({ result }) => result)).toEqual([{}, {}, {}]);
  expect(env.aws.listExecutions()).toEqual([]);
  expect(env.aws.lifecycleActions.map(({ endedAt, heartbeatCount }) => [endedAt, heartbeatCount])).toEqual([
    [undefined, 0],
    [undefined, 0],
  ]);
});

test('the lifecycle action of a terminated instance is completed without a Kubernetes request', async () => {
  const instanceId = await asg.createPdbBlockedNode();
  const checkInvariants = await env.watchInvariants();

  await asg.createEc2Client().terminateInstances({ InstanceIds: [instanceId] });
  const { report, states } = await env.waitForDrain(instanceId);

  const { requests } = await checkInvariants({ allowEarlyCompletion: true });
  expect(requests).toEqual([]);
  expect(report.outcome).toBe('instance-gone');
  expect(states).not.toContain('Cordon');
  expect(env.aws.lifecycleActions).toMatchObject([{ endedBy: 'call', result: 'CONTINUE' }]);
});

test('an aborted execution is restarted with the same deadline', async () => {
  const instanceId = await asg.createPdbBlockedNode(withDrainTimeout(20));
  const checkInvariants = await env.watchInvariants('a');
  await asg.scaleInUntilBlocked(instanceId);

  await asg.stopExecution(instanceId);
  const { output } = await env.aws.waitForExecution(({ name }) => name === `${instanceId}-hook-2`);

  await checkInvariants(getForceDeleteOptions(env.aws.lifecycleActions[0], 20));
  const passes = env.aws.lambda.invocations.filter(({ payload }) => payload.task === 'Evict');
  expect(new Set(passes.map(({ payload }) => payload.input.id)).size).toBe(2);
  expect([...new Set(passes.map(({ payload }) => payload.input.window.deadline))]).toEqual([expect.any(Number)]);
  expect(output.outcome).toBe('forced');
  expect(listResultEvents()).toHaveLength(1);
});

test.each([
  ['crashes', { killAfterMs: 30 }],
  ['times out', { timeoutAfterMs: 30 }],
  ['is throttled', { error: 'TooManyRequestsException' }],
  ['is rejected because the function is inactive', { error: 'CodeArtifactUserPendingException' }],
])('the drain finishes with the same deadline when the first invocation of each task %s', async (_, fault) => {
  const instanceId = await asg.createPdbBlockedNode();
  const checkInvariants = await env.watchInvariants('a');
  env.aws.waitScale = 0.02;
  const tasksToFail = new Set([
    'intake',
    'ResolveRequest',
    'Cordon',
    'Evict',
    'CheckDeadline',
    'CompleteLifecycleAction',
  ]);
  env.aws.lambda.intercept(
    ({ payload }) => tasksToFail.delete(payload.task ?? (isHookEvent(payload) && 'intake')) && fault,
  );

  await env.scaleIn(instanceId);
  await waitUntil('CheckDeadline to fail', () => !tasksToFail.has('CheckDeadline'));
  await asg.relaxPdb();
  const { report } = await env.waitForDrain(instanceId);

  await checkInvariants();
  const deadlines = env.aws.lambda.invocations.flatMap(({ payload }) => payload.input?.window?.deadline ?? []);
  expect([...tasksToFail]).toEqual([]);
  expect(new Set(deadlines).size).toBe(1);
  expect(report.outcome).toBe('disrupted');
});

test.each([
  [
    'the lifecycle action is completed externally',
    (InstanceId) =>
      asg.createAutoScalingClient().completeLifecycleAction({
        AutoScalingGroupName: 'workers',
        LifecycleHookName: HOOK_NAME,
        LifecycleActionResult: 'CONTINUE',
        InstanceId,
      }),
  ],
  [
    'the group is deleted',
    () => asg.createAutoScalingClient().deleteAutoScalingGroup({ AutoScalingGroupName: 'workers', ForceDelete: true }),
  ],
])('the execution succeeds when %s during the drain', async (_, endLifecycleAction) => {
  const instanceId = await asg.createPdbBlockedNode();
  const checkInvariants = await env.watchInvariants('a');
  await asg.scaleInUntilBlocked(instanceId);

  await endLifecycleAction(instanceId);
  const { status, report } = await env.waitForDrain(instanceId);

  await checkInvariants({ allowEarlyCompletion: true });
  expect([status, report.outcome]).toEqual(['SUCCEEDED', 'instance-gone']);
  expect(asg.getFiringAlarms()).not.toContain('failed');
});

test.each([
  ['is not sent while the deadline is within HeartbeatTimeout', 119, 0],
  ['is sent once when half of HeartbeatTimeout has elapsed and the deadline is beyond it', 300, 1],
])('a heartbeat %s', async (_, timeoutMinutes, heartbeatCount) => {
  const instanceId = await asg.createPdbBlockedNode(withDrainTimeout(timeoutMinutes * 60));
  const checkInvariants = await env.watchInvariants('a');
  // Simulates an execution that was stopped 61 minutes into the drain.
  const startedAt = Date.now() - 61 * 60_000;
  const Value = [startedAt, startedAt + timeoutMinutes * 60_000]
    .map((timeMs) => new Date(timeMs).toISOString())
    .join(' ');
  await asg.createEc2Client().createTags({ Resources: [instanceId], Tags: [{ Key: 'spillway/window-hook', Value }] });
  env.aws.events.intercept((event) => isHookEvent(event) && 'drop');
  env.aws.waitScale = 0.05;

  await env.scaleIn(instanceId);
  await env.aws.runScheduledRules();
  await asg.waitForIterations(instanceId, 3);
  await asg.relaxPdb();
  await env.waitForDrain(instanceId);

  await checkInvariants();
  expect(env.aws.getLifecycleHooks('workers')).toMatchObject([{ HeartbeatTimeout: '7200', DefaultResult: 'CONTINUE' }]);
  expect(env.aws.lifecycleActions).toMatchObject([{ heartbeatCount, endedBy: 'call' }]);
});

test('a pass returns its state before the Lambda timeout, and the next pass continues the drain', async () => {
  const [instanceId] = await env.createGroup('workers', ['a', 'b']);
  await env.cluster.placeWorkloads([
    { manifest: buildDeployment('slow', { gracePeriodSeconds: 30, stopMs: 12_000 }), on: { a: 1, b: 1 } },
  ]);
  const checkInvariants = await env.watchInvariants('a');
  env.aws.lambda.intercept(({ payload }) => payload.task === 'Evict' && { timeoutMs: 10_000 });

  await env.scaleIn(instanceId);
  const { report } = await env.waitForDrain(instanceId);

  await checkInvariants();
  const passes = env.aws.lambda.invocations.filter(({ payload }) => payload.task === 'Evict');
  expect(passes.length).toBeGreaterThan(1);
  expect(passes.filter(({ result }) => !result)).toEqual([]);
  expect(report).toMatchObject({ outcome: 'clean', moved: 1 });
});

const HISTORY_LIMIT = 25_000;
const maxTimeoutOptions = withDrainTimeout(MAX_TIMEOUT_MS / 1000);

/** The iterations of a drain that is blocked for the maximum timeout, if tasks took no time. */
function countIterations(getIdleMs) {
  let iterationCount = 0;
  for (let elapsedMs = 0; elapsedMs < MAX_TIMEOUT_MS; iterationCount += 1)
    elapsedMs += 1000 * getWaitSeconds(getBackoffMs(getIdleMs(elapsedMs), elapsedMs), elapsedMs, Infinity);
  return iterationCount;
}

test('a drain that a PDB blocks for the maximum timeout uses under half of the execution history limit', async () => {
  const instanceId = await asg.createPdbBlockedNode(maxTimeoutOptions);
  const checkInvariants = await env.watchInvariants('a');
  env.aws.waitScale = 0.1;
  await asg.scaleInUntilBlocked(instanceId);
  const [execution] = asg.listExecutions(instanceId);
  const getHistorySize = () => ({
    events: execution.historyEvents,
    iterations: execution.states.filter((state) => state === 'Wait').length,
  });
  const waitForWaitState = (minIterations) =>
    waitUntil(
      'a Wait state',
      () => execution.states.at(-1) === 'Wait' && getHistorySize().iterations >= minIterations && getHistorySize(),
      {
        intervalMs: 5,
      },
    );

  const firstSample = await waitForWaitState(1);
  const secondSample = await waitForWaitState(firstSample.iterations + 4);
  await asg.relaxPdb();
  await env.waitForDrain(instanceId);

  await checkInvariants();
  const eventsPerIteration =
    (secondSample.events - firstSample.events) / (secondSample.iterations - firstSample.iterations);
  expect(eventsPerIteration, 'at least two Task states and a Wait state').toBeGreaterThanOrEqual(12);
  expect(firstSample.events + eventsPerIteration * countIterations((elapsedMs) => elapsedMs)).toBeLessThan(
    HISTORY_LIMIT / 2,
  );
  expect(eventsPerIteration * countIterations(() => 0), 'with progress in every iteration').toBeLessThan(HISTORY_LIMIT);
});

test('the state of 700 blocked pods, each with a long name and its own PDB, stays far below the payload limit', async () => {
  const instanceId = await asg.createPdbBlockedNode(maxTimeoutOptions);
  const checkInvariants = await env.watchInvariants('a');
  env.aws.waitScale = 0.1;
  await asg.scaleInUntilBlocked(instanceId);
  await asg.relaxPdb();
  await env.waitForDrain(instanceId);
  await checkInvariants();
  const { result: drain } = env.aws.lambda.invocations.find(({ payload }) => payload.task === 'Evict');
  const buildLongName = (prefix, index) => `${prefix}-${index}-`.padEnd(253, 'x');
  const podDecisions = Array.from({ length: 700 }, (_, index) => ({
    pod: {
      namespace: 'n'.repeat(63),
      name: buildLongName('pod', index),
      uid: randomUUID(),
      terminationGracePeriodSeconds: 30,
    },
    action: 'wait',
    waitReason: {
      code: 'ReplacementPending',
      object: buildLongName('budget', index),
      relatedPod: buildLongName('new', index),
      details: 'z'.repeat(2000),
    },
    forced: true,
    forceDeleteAt: drain.window.deadline,
    impacts: [{ code: 'EmptyDir', details: buildLongName('volume', index) }],
  }));
  const drainState = {
    forcedPods: podDecisions.flatMap(listForcedRecords),
    impacts: podDecisions.flatMap(listImpactRecords),
  };
  const getStateBytes = (blockedDecisions) =>
    Buffer.byteLength(
      JSON.stringify({
        ...drain,
        progress: updateProgress(
          drain,
          { node: { drainState }, availableWorkloads: new Set() },
          blockedDecisions,
          undefined,
          Date.now(),
        ).progress,
      }),
    );

  expect(getStateBytes(podDecisions)).toBeGreaterThan(JSON.stringify(drain).length);
  expect(getStateBytes(podDecisions)).toBeLessThan(PAYLOAD_LIMIT_BYTES / 8);
  expect(getStateBytes(podDecisions.slice(350)), 'when half of the pods have been force-deleted').toBeLessThan(
    PAYLOAD_LIMIT_BYTES / 3,
  );
});
