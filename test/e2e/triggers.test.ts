// Triggers other than scale-in: interruption warnings, warm pools, root volume replacement, scheduled events and stops.
import { expect, test } from 'vitest';
import { getForceDeleteSchedule } from '../testenv/invariants.ts';
import { buildDeployment } from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';
import { useAutoScalingFixture } from './auto-scaling-fixture.ts';
import { useTestEnvironment } from './environment-fixture.ts';

const env = useTestEnvironment({ stack: {} });
const asg = useAutoScalingFixture(env);
const HOUR_MS = 3_600_000;
const NOTICE_PERIOD_MS = 120_000;
const OUT_OF_SERVICE = 'node.kubernetes.io/out-of-service';

/** Emits an interruption warning that is backdated to leave 19 s of its notice period. Returns its time. */
async function emitInterruptionWarning(instanceId, kind) {
  const time = Date.now() - NOTICE_PERIOD_MS + 19_000;
  await env.aws.events.emit({
    source: 'aws.ec2',
    'detail-type': `EC2 ${kind} Instance Interruption Warning`,
    time: new Date(time).toISOString(),
    detail: { 'instance-id': instanceId, 'instance-action': 'terminate' },
  });
  return time;
}

test('a Spot interruption warning terminates every pod gracefully within the notice period', async () => {
  const instanceId = await asg.createPdbBlockedNode();
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1, b: 1 } }]);
  const checkInvariants = await env.watchInvariants('a');

  const time = await emitInterruptionWarning(instanceId, 'Spot');
  const { report } = await env.waitForDrain(instanceId, 'spot');
  await env.aws.runScheduledRules();

  const { timeline, forcedDeletes } = await checkInvariants({
    forceDeleteTime: getForceDeleteSchedule(time, NOTICE_PERIOD_MS),
  });
  const pods = timeline.pods.filter(({ node }) => node === 'a');
  expect(pods.map(({ app, gracePeriodSeconds }) => `${app} ${gracePeriodSeconds}`).sort()).toEqual(['db 2', 'web 30']);
  for (const { deletedAt } of pods) expect(deletedAt).toBeLessThan(time + NOTICE_PERIOD_MS);
  expect([report.outcome, forcedDeletes.length]).toEqual(['forced', 1]);
  expect(env.aws.notifications).not.toEqual([]);
  for (const { message } of env.aws.notifications)
    expect(message, 'EC2 sets the deadline').not.toContain('spillway extend');
  expect(
    (await env.cluster.getNode('a')).spec.unschedulable,
    'the node is Ready, but its instance is about to be interrupted',
  ).toBe(true);
});

test('a Spot interruption warning shortens the deadline of a blocked hook drain, which still completes its lifecycle action', async () => {
  const instanceId = await asg.createPdbBlockedNode();
  const checkInvariants = await env.watchInvariants('a');
  await asg.scaleInUntilBlocked(instanceId);

  const time = await emitInterruptionWarning(instanceId, 'Spot');
  const [spotDrain, hookDrain] = await Promise.all([
    env.waitForDrain(instanceId, 'spot'),
    env.waitForDrain(instanceId),
  ]);

  const { timeline } = await checkInvariants({ forceDeleteTime: getForceDeleteSchedule(time, NOTICE_PERIOD_MS) });
  const dbPod = timeline.pods.find(({ node }) => node === 'a');
  expect(dbPod.gracePeriodSeconds).toBe(2);
  expect(dbPod.deletedAt).toBeLessThan(time + NOTICE_PERIOD_MS);
  expect(hookDrain.report.outcome).toBe('forced');
  // The hook's drain may complete the lifecycle action before the Spot drain has observed the empty node.
  expect(spotDrain.report.outcome).toBeOneOf(['forced', 'instance-gone']);
  expect(env.aws.lifecycleActions).toMatchObject([{ endedBy: 'call', result: 'CONTINUE' }]);
});

test('a Capacity Reservation interruption warning is drained although the instance tag is eventually consistent', async () => {
  const instanceId = await asg.createDrainableNode();
  const checkInvariants = await env.watchInvariants('a');
  const instance = env.aws.getInstance(instanceId);
  const staleTags = instance.tags;
  // The first DescribeInstances call of the execution does not show the tag that the event handler wrote.
  let currentTags;
  let readCount = 0;
  env.aws.intercept(({ action }) => {
    if (action !== 'DescribeInstances' || asg.listExecutions(instanceId).length === 0) return;
    readCount += 1;
    if (readCount === 1) [currentTags, instance.tags] = [instance.tags, staleTags];
    if (readCount === 2) instance.tags = currentTags;
  });

  await emitInterruptionWarning(instanceId, 'Capacity Reservation');
  const { report } = await env.waitForDrain(instanceId, 'spot');

  await checkInvariants();
  expect(currentTags).toHaveProperty(['spillway/window-spot']);
  expect(report).toMatchObject({ outcome: 'clean', moved: 1 });
});

test('a node is drained on return to the warm pool, and stays cordoned until its instance is InService again', async () => {
  const instanceId = await asg.createDrainableNode();
  const checkInvariants = await env.watchInvariants('a');

  env.aws.returnToWarmPool(instanceId);
  const { report } = await env.waitForDrain(instanceId);
  await env.aws.runScheduledRules();
  expect((await env.cluster.getNode('a')).spec.unschedulable).toBe(true);
  env.aws.leaveWarmPool(instanceId);
  await env.aws.runScheduledRules();

  await checkInvariants();
  expect(report).toMatchObject({ outcome: 'clean', moved: 1 });
  expect(env.aws.listExecutions()).toHaveLength(1);
  const { spec, metadata } = await env.cluster.getNode('a');
  expect(spec.unschedulable).toBeUndefined();
  expect(Object.keys(metadata.labels)).not.toContain('node.kubernetes.io/exclude-from-external-load-balancers');
});

test('a node is drained for a root volume replacement, and uncordoned afterwards', async () => {
  const instanceId = await asg.createDrainableNode();
  const checkInvariants = await env.watchInvariants('a');

  env.aws.replaceRootVolume(instanceId);
  const { report } = await env.waitForDrain(instanceId);
  await env.aws.runScheduledRules();

  await checkInvariants();
  expect(report).toMatchObject({ outcome: 'clean', moved: 1 });
  expect((await env.cluster.getNode('a')).spec.unschedulable).toBeUndefined();
});

test('instances with a scheduled retirement are replaced shortly before it, one at a time', async () => {
  const instanceIds = await env.createGroup('workers', ['a', 'b', 'c']);
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web', { stopMs: 1000 }), on: { a: 1, b: 1, c: 1 } }]);
  const checkInvariants = await env.watchInvariants('a', 'b');
  const getLifecycleStates = () => instanceIds.map((instanceId) => env.aws.getInstance(instanceId).lifecycle);

  const invocations = await env.aws.scheduleMaintenance(instanceIds.slice(0, 2), Date.now() + 14 * 24 * HOUR_MS);
  expect(invocations).toHaveLength(1);
  expect(getLifecycleStates()).toEqual(['InService', 'InService', 'InService']);

  // Simulates the passage of two weeks.
  for (const instanceId of instanceIds.slice(0, 2))
    env.aws.getInstance(instanceId).scheduledEvents[0].notBefore = new Date(Date.now() + 2 * HOUR_MS);
  const evictionsAllowed = Promise.withResolvers();
  env.interceptKubernetes(({ path }) => (path.endsWith('/eviction') ? evictionsAllowed.promise : undefined));
  await env.aws.runScheduledRules();
  expect(getLifecycleStates()).toEqual(['Terminating:Wait', 'InService', 'InService']);
  evictionsAllowed.resolve();
  const firstDrain = await env.waitForDrain(instanceIds[0]);
  await env.aws.runScheduledRules();
  const secondDrain = await env.waitForDrain(instanceIds[1]);

  await checkInvariants();
  expect([firstDrain.report.outcome, secondDrain.report.outcome]).toEqual(['clean', 'clean']);
  expect(getLifecycleStates()).toEqual(['Terminated', 'Terminated', 'InService']);
  const { AutoScalingGroups } = await asg.createAutoScalingClient().describeAutoScalingGroups({});
  expect(AutoScalingGroups[0].Instances).toHaveLength(3);
});

test('the node of an instance that is stopped outside Auto Scaling is tainted out-of-service only while it is stopped', async () => {
  const instanceId = await asg.createDrainableNode();
  const checkInvariants = await env.watchInvariants('a');
  const instance = env.aws.getInstance(instanceId);

  instance.state = 'stopping';
  await env.aws.events.emit({
    source: 'aws.ec2',
    'detail-type': 'EC2 Instance State-change Notification',
    detail: { 'instance-id': instanceId, state: 'stopping' },
  });
  await env.waitForDrain(instanceId, 'down');
  expect((await env.cluster.getNode('a')).spec.unschedulable).toBe(true);
  expect(await asg.getTaintKeys('a')).not.toContain(OUT_OF_SERVICE);

  // The state-change event for `stopped` is lost.
  env.aws.events.intercept(({ source }) => source === 'aws.ec2' && 'drop');
  await asg.createEc2Client().stopInstances({ InstanceIds: [instanceId] });
  await env.aws.runScheduledRules();
  await waitUntil('a second drain', () => asg.listExecutions(instanceId)[1]?.status === 'SUCCEEDED');
  await env.aws.runScheduledRules();
  expect(await asg.getTaintKeys('a')).toContain(OUT_OF_SERVICE);
  expect(asg.listExecutions(instanceId)).toHaveLength(2);

  await asg.createEc2Client().startInstances({ InstanceIds: [instanceId] });
  await env.aws.runScheduledRules();

  await checkInvariants();
  expect(await asg.getTaintKeys('a')).not.toContain(OUT_OF_SERVICE);
  expect((await env.cluster.getNode('a')).spec.unschedulable).toBeUndefined();
});
