// Concurrent drains: instance refreshes, the launch gate, maxConcurrentDrains, and a cluster that scales to zero.
import { expect, test } from 'vitest';
import { getForceDeleteSchedule } from '../testenv/invariants.ts';
import { buildDeployment, buildPdb, buildStatefulSet } from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';
import { getForceDeleteOptions, useAutoScalingFixture, withDrainTimeout } from './auto-scaling-fixture.ts';
import { useTestEnvironment } from './environment-fixture.ts';

const env = useTestEnvironment({
  stack: {
    overrides: {
      'gated*': { launchGate: true, joinTimeout: '15s' },
      queued: { maxConcurrentDrains: 1 },
      last: { shortTimeout: '20s' },
    },
  },
});
const asg = useAutoScalingFixture(env);
const setDesiredCapacity = (AutoScalingGroupName, DesiredCapacity) =>
  asg.createAutoScalingClient().setDesiredCapacity({ AutoScalingGroupName, DesiredCapacity });

function emitInstanceRefreshEvent(status, eventSuffix) {
  env.aws.setInstanceRefresh('workers', { status });
  return env.aws.events.emit({
    source: 'aws.autoscaling',
    'detail-type': `EC2 Auto Scaling Instance Refresh ${eventSuffix}`,
    detail: { AutoScalingGroupName: 'workers' },
  });
}

test.each([
  ['Successful', 'Succeeded'],
  ['Cancelled', 'Cancelled'],
])('outdated nodes are tainted until the instance refresh is %s', async (status, eventSuffix) => {
  await env.createGroup('workers', ['a', 'b'], { node: { taints: [{ key: 'team', effect: 'PreferNoSchedule' }] } });
  await env.createGroup('others', ['c']);
  const checkInvariants = await env.watchInvariants('a', 'b');
  env.aws.createLaunchTemplateVersion('workers');

  await emitInstanceRefreshEvent('InProgress', 'Started');
  await setDesiredCapacity('workers', 3);
  await Promise.all(env.instanceNodes.pendingOperations);
  await env.aws.runScheduledRules();
  const taints = (await env.cluster.listSpillwayMetadata()).filter((entry) => entry.includes(' taint '));
  await emitInstanceRefreshEvent(status, eventSuffix);

  await checkInvariants();
  expect(taints).toEqual(['a', 'b'].map((name) => `node ${name} taint spillway/leaving=:PreferNoSchedule`));
  expect(await asg.getTaintKeys('a')).toEqual(['team']);
});

test('pods of one PDB on several terminating nodes have staggered force-delete times', async () => {
  const instanceIds = await env.createGroup('workers', ['a', 'b', 'c'], withDrainTimeout(24));
  await env.createGroup('new', ['spare']);
  await env.cluster.placeWorkloads(
    [{ manifest: buildStatefulSet('db', { gracePeriodSeconds: 6, startMs: 600_000 }), on: { a: 1, b: 1, c: 1 } }],
    [buildPdb('db', { minAvailable: 3 })],
  );
  const checkInvariants = await env.watchInvariants('a', 'b', 'c');

  await setDesiredCapacity('workers', 0);
  await Promise.all(instanceIds.map((instanceId) => env.waitForDrain(instanceId)));

  const [action] = env.aws.lifecycleActions;
  const { forcedDeletes } = await checkInvariants(getForceDeleteOptions(action, 24, 2));
  const { startedAt } = env.aws.lambda.invocations.find(({ payload }) => payload.task === 'Evict').payload.input.window;
  const deleteTimes = forcedDeletes.map(({ at }) => at).sort((a, b) => a - b);
  expect(deleteTimes).toHaveLength(3);
  const getForceDeleteTime = (laterPodCount) =>
    getForceDeleteSchedule(startedAt, 24_000, laterPodCount)({ terminationGracePeriodSeconds: 6 });
  for (const [index, at] of deleteTimes.entries()) expect(at).toBeGreaterThanOrEqual(getForceDeleteTime(2 - index));
  const deadlineActions = env.aws.lambda.invocations.flatMap(({ payload, result }) =>
    payload.task === 'Evict' ? result.progress.blockers.map(({ deadlineAction }) => deadlineAction) : [],
  );
  expect(new Set(deadlineActions).size, 'distinct force-delete times').toBeGreaterThan(1);
});

test('the launch gate continues an instance whose node becomes Ready, and abandons one that never joins', async () => {
  await env.createGroup('gated', ['a']);
  const checkInvariants = await env.watchInvariants();
  await setDesiredCapacity('gated', 2);
  const launchDrain = await env.waitForDrain(env.aws.lifecycleActions[0].instanceId, 'launch');
  expect([launchDrain.report.outcome, env.aws.lifecycleActions[0].result, asg.getFiringAlarms()]).toEqual([
    'clean',
    'CONTINUE',
    [],
  ]);

  env.instanceNodes.autoRegister = false;
  await setDesiredCapacity('gated', 3);
  await asg.createAutoScalingClient().suspendProcesses({ AutoScalingGroupName: 'gated', ScalingProcesses: ['Launch'] });
  const [, action] = env.aws.lifecycleActions;
  await asg.waitForIterations(action.instanceId);
  expect(env.aws.getInstance(action.instanceId).lifecycle).toBe('Pending:Wait');
  const { report } = await env.waitForDrain(action.instanceId, 'launch');
  const terminationDrain = await env.waitForDrain(action.instanceId);

  await checkInvariants();
  expect([action.result, report.outcome, terminationDrain.report.outcome]).toEqual([
    'ABANDON',
    'failed',
    'never-joined',
  ]);
  expect(report.summary).toContain(`waiting for instance ${action.instanceId} to join the cluster`);
  expect(asg.getFiringAlarms()).toEqual(['failed', 'refresh-at-risk']);
});

test('without the launch gate, RefreshAtRisk is published before any pod is force-deleted', async () => {
  const [instanceId] = await env.createGroup('workers', ['a'], withDrainTimeout(20));
  await env.cluster.placeWorkloads(
    [{ manifest: buildDeployment('web', { gracePeriodSeconds: 5 }), on: { a: 1 } }],
    [buildPdb('web', { minAvailable: 1 })],
  );
  const checkInvariants = await env.watchInvariants('a');
  env.instanceNodes.autoRegister = false;

  await asg
    .createAutoScalingClient()
    .terminateInstanceInAutoScalingGroup({ InstanceId: instanceId, ShouldDecrementDesiredCapacity: false });
  const { report } = await env.waitForDrain(instanceId);

  const { timeline } = await checkInvariants(getForceDeleteOptions(env.aws.lifecycleActions[0], 20));
  const atRiskMetric = env.aws.metrics.find(({ name }) => name === 'RefreshAtRisk');
  expect(atRiskMetric.at).toBeLessThan(timeline.pods.find(({ node }) => node === 'a').deletionStartedAt);
  expect(report).toMatchObject({ outcome: 'forced', forced: [{ reason: 'ReplacementPending' }] });
  expect(asg.getFiringAlarms()).toEqual(['blocked', 'forced', 'refresh-at-risk']);
});

test('when every node is terminating, shortTimeout applies and pods keep their grace periods', async () => {
  const instanceIds = await env.createGroup('last', ['a', 'b', 'c']);
  await env.cluster.placeWorkloads(
    [
      { manifest: buildDeployment('dns', { gracePeriodSeconds: 2, stopMs: 500 }), on: { a: 1, b: 1 } },
      { manifest: buildStatefulSet('db', { gracePeriodSeconds: 2, stopMs: 500 }), on: { b: 1, c: 1 } },
    ],
    [buildPdb('dns', { maxUnavailable: 1 }), buildPdb('db', { minAvailable: 2 })],
  );
  const checkInvariants = await env.watchInvariants('a', 'b', 'c');

  await setDesiredCapacity('last', 0);
  const drains = await Promise.all(instanceIds.map((instanceId) => env.waitForDrain(instanceId)));

  const { timeline } = await checkInvariants({ forceDeleteTime: env.aws.lifecycleActions[0].startedAt + 9000 });
  expect(timeline.pods.filter(({ node }) => node).map(({ gracePeriodSeconds }) => gracePeriodSeconds)).toEqual([
    2, 2, 2, 2,
  ]);
  expect(drains.map(({ status }) => status)).toEqual(['SUCCEEDED', 'SUCCEEDED', 'SUCCEEDED']);
  expect(env.aws.lifecycleActions.map(({ endedBy }) => endedBy)).toEqual(['call', 'call', 'call']);
});

test('drains beyond maxConcurrentDrains cordon immediately and evict one node at a time', async () => {
  const nodeNames = ['a', 'b', 'c'];
  const instanceIds = await env.createGroup('queued', nodeNames);
  await env.createGroup('new', ['spare']);
  await env.cluster.placeWorkloads([
    { manifest: buildDeployment('web', { stopMs: 1500 }), on: { a: 1, b: 1, c: 1, spare: 1 } },
  ]);
  const checkInvariants = await env.watchInvariants(...nodeNames);
  env.aws.waitScale = 0.2;

  await setDesiredCapacity('queued', 0);
  await Promise.all(instanceIds.map((instanceId) => env.waitForDrain(instanceId)));

  const { timeline } = await checkInvariants();
  const pods = timeline.pods.filter(({ node }) => nodeNames.includes(node));
  const [firstPod, secondPod, thirdPod] = pods.sort((a, b) => a.deletionStartedAt - b.deletionStartedAt);
  for (const nodeName of nodeNames)
    expect(timeline.nodes.find(({ name }) => name === nodeName).cordonedAt).toBeLessThan(firstPod.deletedAt);
  expect(secondPod.deletionStartedAt).toBeGreaterThanOrEqual(firstPod.deletedAt);
  expect(thirdPod.deletionStartedAt).toBeGreaterThanOrEqual(secondPod.deletedAt);
});

test('a blocked drain does not count toward maxConcurrentDrains', async () => {
  const blockedId = await asg.createPdbBlockedNode({}, 'queued');
  const [, { InstanceId: queuedId }] = (await asg.createAutoScalingClient().describeAutoScalingInstances({}))
    .AutoScalingInstances;
  await env.createGroup('new', ['spare']);
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { b: 1, spare: 1 } }]);
  const checkInvariants = await env.watchInvariants('a', 'b');
  await asg.scaleInUntilBlocked(blockedId);

  await env.scaleIn(queuedId);
  const { report } = await env.waitForDrain(queuedId);
  expect([report.outcome, env.aws.getInstance(blockedId).lifecycle]).toEqual(['clean', 'Terminating:Wait']);
  await asg.relaxPdb();
  await waitUntil('both lifecycle actions to end', () => env.aws.lifecycleActions.every(({ endedAt }) => endedAt));

  await checkInvariants();
});
