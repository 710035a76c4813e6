// Drains on a deployed stack, started by a termination lifecycle hook or by a manual execution.
import { SetDesiredCapacityCommand } from '@aws-sdk/client-auto-scaling';
import { expect, test } from 'vitest';
import { getForceDeleteSchedule } from '../testenv/invariants.ts';
import {
  buildBarePod,
  buildDaemonSet,
  buildDeployment,
  buildMirrorPod,
  buildPdb,
  buildStatefulSet,
} from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';
import { withDrainTimeout } from './auto-scaling-fixture.ts';
import { getAppLabels, getBlockerReasons, useTestEnvironment } from './environment-fixture.ts';

const env = useTestEnvironment({ stack: {} });
const countStateEntries = (instanceId, stateName) =>
  (env.aws.listExecutions().find(({ name }) => name.startsWith(instanceId))?.states ?? []).filter(
    (state) => state === stateName,
  ).length;

test('the lifecycle action is completed once, after the last evicted pod has terminated', async () => {
  const [instanceId] = await env.createGroup('workers', ['a', 'b']);
  await env.cluster.placeWorkloads(
    [
      { manifest: buildDeployment('web', { stopMs: 800 }), on: { a: 3, b: 1 } },
      { manifest: buildStatefulSet('db'), on: { a: 1, b: 1 } },
      {
        manifest: buildDeployment('cache', { podSpec: { volumes: [{ name: 'tmp', emptyDir: {} }] } }),
        on: { a: 1, b: 1 },
      },
    ],
    [buildDaemonSet('logs'), buildMirrorPod('static', 'a')],
  );
  const checkInvariants = await env.watchInvariants('a');
  const initialConnectionCount = env.proxy.connectionCount;
  const unschedulableAtEviction = [];
  env.interceptKubernetes(async ({ path }) => {
    if (path.endsWith('/eviction')) unschedulableAtEviction.push((await env.cluster.getNode('a')).spec.unschedulable);
  });

  await env.scaleIn(instanceId);
  const action = await env.aws.waitForLifecycleCompletion(instanceId);
  const { report, status, states } = await env.waitForDrain(instanceId);

  const { evictions, timeline } = await checkInvariants();
  const evictedPods = timeline.pods.filter(({ uid }) => evictions.some((eviction) => eviction.uid === uid));
  expect(evictedPods.map(({ app }) => app).sort()).toEqual(['cache', 'db', 'web', 'web', 'web']);
  expect(new Set(unschedulableAtEviction)).toEqual(new Set([true]));
  expect(action).toMatchObject({ result: 'CONTINUE', completeCallCount: 1, heartbeatCount: 0 });
  expect(status).toBe('SUCCEEDED');
  expect(states.filter((state) => !state.endsWith('?'))).toEqual([
    'ResolveRequest',
    'Cordon',
    'Evict',
    'CompleteLifecycleAction',
    'Done',
  ]);
  expect(report).toMatchObject({ name: 'a', outcome: 'clean', moved: 5, forced: [], lost: [{ reason: 'EmptyDir' }] });
  expect(env.proxy.connectionCount - initialConnectionCount, 'one connection for each of the two tasks').toBe(2);
});

test('a drain that a PDB blocks polls through Wait states, and finishes once disruptionsAllowed rises', async () => {
  const [instanceId] = await env.createGroup('workers', ['a', 'b']);
  await env.cluster.placeWorkloads(
    [{ manifest: buildStatefulSet('db'), on: { a: 1, b: 1 } }],
    [buildPdb('db', { minAvailable: 2 })],
  );
  const checkInvariants = await env.watchInvariants('a');

  await env.scaleIn(instanceId);
  await waitUntil('two Wait states', () => countStateEntries(instanceId, 'Wait') >= 2);
  expect(getAppLabels(await env.cluster.listPods({ node: 'a' }))).toEqual(['db']);
  const [{ metadata }] = await env.cluster.apply([buildPdb('db', { minAvailable: 1 })]);
  await waitUntil('the PDB status to be updated', async () => {
    const { status } = await env.cluster.api.get('/apis/policy/v1/namespaces/default/poddisruptionbudgets/db');
    return status.observedGeneration === metadata.generation;
  });
  const passCount = countStateEntries(instanceId, 'Evict');
  const { report, states } = await env.waitForDrain(instanceId);

  expect((await checkInvariants()).forcedDeletes).toEqual([]);
  expect(report.outcome).toBe('clean');
  expect(
    states.filter((state) => state === 'Evict').length,
    'passes after the PDB allowed the eviction',
  ).toBeLessThanOrEqual(passCount + 2);
});

test('a pod whose PDB allows no disruption is deleted at its force-delete time, after the other pods are evicted', async () => {
  const [instanceId] = await env.createGroup('workers', ['a', 'b'], withDrainTimeout(16));
  await env.cluster.placeWorkloads(
    [
      { manifest: buildStatefulSet('db', { gracePeriodSeconds: 6 }), on: { a: 1 } },
      { manifest: buildDeployment('web'), on: { a: 1, b: 1 } },
    ],
    [buildPdb('db', { minAvailable: 1 })],
  );
  await env.cluster.apply([buildBarePod('pending', { node: 'a', pending: true })]);
  const checkInvariants = await env.watchInvariants('a');

  await env.scaleIn(instanceId);
  const { startedAt } = await env.aws.waitForLifecycleCompletion(instanceId);
  const { report } = await env.waitForDrain(instanceId);

  const { forcedDeletes, evictions, timeline } = await checkInvariants({
    timeoutMs: 16_000,
    forceDeleteTime: getForceDeleteSchedule(startedAt - 1000, 16_000),
  });
  expect(forcedDeletes.map(({ name }) => name)).toEqual(['db-0']);
  expect(evictions.map(({ name }) => name.split('-')[0]).sort()).toEqual(['pending', 'web']);
  const statefulPod = timeline.pods.find(({ name }) => name === 'db-0');
  expect(statefulPod.gracePeriodSeconds).toBe(6);
  const otherPods = timeline.pods.filter(({ node, name }) => node === 'a' && name !== 'db-0');
  expect(otherPods).toHaveLength(2);
  for (const { deletedAt } of otherPods) expect(deletedAt).toBeLessThan(statefulPod.deletionStartedAt);
  expect(report).toMatchObject({ outcome: 'forced', forced: [{ pod: 'default/db-0', reason: 'BudgetNeverAllows' }] });
  expect(report.summary).toMatch(/forced default\/db-0 \(blocked by PDB default\/db /);
});

test('an eviction that a webhook denies keeps one blocked-since time across passes, and records its Events once', async () => {
  const [instanceId] = await env.createGroup('workers', ['a', 'b']);
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1, b: 1 } }]);
  const webhook = await env.cluster.addValidatingWebhook({ review: () => ({ code: 429, message: 'not now' }) });
  const checkInvariants = await env.watchInvariants('a');
  const listEvictPasses = () =>
    env.aws.lambda.invocations.filter(({ payload, result }) => payload.task === 'Evict' && result);
  env.aws.waitScale = 0.1;

  await env.scaleIn(instanceId);
  const blockedPasses = await waitUntil('three Evict passes', () => listEvictPasses().length >= 3 && listEvictPasses());
  await webhook.remove();
  await env.waitForDrain(instanceId);

  await checkInvariants();
  expect(new Set(blockedPasses.map(({ result }) => result.progress.stalledAt))).toEqual(new Set([expect.any(Number)]));
  expect((await env.cluster.listEvents()).filter(({ reason }) => reason === 'WebhookDenied')).toHaveLength(2);
});

test('the lifecycle action stays open for a pod that uses most of terminationGracePeriodSeconds', async () => {
  const [instanceId] = await env.createGroup('workers', ['a', 'b']);
  await env.cluster.placeWorkloads([
    { manifest: buildDeployment('slow', { gracePeriodSeconds: 6, stopMs: 5000 }), on: { a: 1, b: 1 } },
  ]);
  const checkInvariants = await env.watchInvariants('a');

  await env.scaleIn(instanceId);
  const { endedAt } = await env.aws.waitForLifecycleCompletion(instanceId);
  await env.waitForDrain(instanceId);

  const { timeline, evictions } = await checkInvariants();
  const slowPod = timeline.pods.find(({ node }) => node === 'a');
  expect(slowPod.gracePeriodSeconds).toBe(6);
  expect(endedAt - evictions[0].at, 'the shutdown time of the pod').toBeGreaterThan(4500);
});

test('a StatefulSet pod that is recreated under the same name is not evicted again or waited for', async () => {
  const [instanceId] = await env.createGroup('workers', ['a', 'b']);
  await env.cluster.placeWorkloads([
    { manifest: buildStatefulSet('db', { startMs: 600_000 }), on: { a: 1 } },
    { manifest: buildDeployment('slow', { stopMs: 2000 }), on: { a: 1, b: 1 } },
  ]);
  const checkInvariants = await env.watchInvariants('a');

  await env.scaleIn(instanceId);
  const { report } = await env.waitForDrain(instanceId);

  const { requests } = await checkInvariants();
  expect(report.outcome).toBe('disrupted');
  expect(requests.filter(({ name, subresource }) => name === 'db-0' && subresource === 'eviction')).toHaveLength(1);
  expect(await env.cluster.listPods({ app: 'db' })).toMatchObject([
    { metadata: { name: 'db-0' }, spec: { nodeName: 'b' } },
  ]);
});

test('an instance is matched to its node by every providerID format, and never by node name', async () => {
  const instanceIds = await env.createGroup('workers', [null, null, null]);
  const providerIds = [`aws:///eu-west-1b/${instanceIds[0]}`, `aws:////${instanceIds[1]}`, instanceIds[2]];
  await Promise.all(
    instanceIds.map((instanceId, index) =>
      env.instanceNodes.registerNode(instanceId, `unrelated-${index}`, { providerID: providerIds[index] }),
    ),
  );
  await env.cluster.addNode(instanceIds[0]);
  const checkInvariants = await env.watchInvariants('unrelated-0', 'unrelated-1', 'unrelated-2');

  await Promise.all(instanceIds.map(env.scaleIn));
  const drains = await Promise.all(instanceIds.map((instanceId) => env.waitForDrain(instanceId)));

  await checkInvariants();
  expect(drains.map(({ report }) => `${report.name} ${report.outcome}`)).toEqual([
    'unrelated-0 clean',
    'unrelated-1 clean',
    'unrelated-2 clean',
  ]);
});

test('the lifecycle action of an instance with no node is completed after a second lookup', async () => {
  const [instanceId] = await env.createGroup('workers', [null, 'b']);
  const checkInvariants = await env.watchInvariants();

  await env.scaleIn(instanceId);
  const { report, states, status } = await env.waitForDrain(instanceId);

  await checkInvariants();
  expect([status, report.outcome]).toEqual(['SUCCEEDED', 'never-joined']);
  expect(states.filter((state) => state === 'Cordon')).toHaveLength(2);
  expect(await env.aws.waitForLifecycleCompletion(instanceId)).toMatchObject({ endedBy: 'call', result: 'CONTINUE' });
});

test('an API server outage during a drain keeps the lifecycle action open, and the drain finishes on recovery', async () => {
  const [instanceId] = await env.createGroup('workers', ['a', 'b']);
  await env.cluster.placeWorkloads(
    [{ manifest: buildStatefulSet('db', { startMs: 1500 }), on: { a: 2 } }],
    [buildPdb('db', { maxUnavailable: 1 })],
  );
  const checkInvariants = await env.watchInvariants('a');

  // The second pod must outlast the start of the outage, however soon the first one's replacement is Ready.
  let firstEvictionPath;
  const stopIntercepting = env.interceptKubernetes(({ path }) => {
    if (!path.endsWith('/eviction')) return;
    firstEvictionPath ??= path;
    return path === firstEvictionPath ? undefined : 'reset';
  });

  await env.scaleIn(instanceId);
  await waitUntil(
    'the first pod to be rescheduled',
    async () => (await env.cluster.listPods({ node: 'b' })).length > 0,
  );
  await env.proxy.stop();
  stopIntercepting();
  const waitCount = countStateEntries(instanceId, 'Wait');
  await waitUntil('two more Wait states', () => countStateEntries(instanceId, 'Wait') >= waitCount + 2);
  expect(env.aws.lifecycleActions[0].endedAt).toBeUndefined();
  await env.proxy.start();
  const { report } = await env.waitForDrain(instanceId);

  await checkInvariants();
  expect(report).toMatchObject({ outcome: 'clean', moved: 2 });
});

test('an API server outage that lasts until the deadline fails the drain and completes the lifecycle action', async () => {
  const [instanceId] = await env.createGroup('workers', ['a', 'b'], withDrainTimeout(12));
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1, b: 1 } }]);
  const checkInvariants = await env.watchInvariants('a');
  await env.proxy.stop();

  await env.scaleIn(instanceId);
  const { report, status, error, cause } = await env.waitForDrain(instanceId);

  await checkInvariants({ timeoutMs: 12_000 });
  expect([status, error, report.outcome]).toEqual(['FAILED', 'DrainFailed', 'failed']);
  expect(getBlockerReasons(report)).toEqual(['ClusterUnreachable']);
  expect(cause).toContain(`cannot reach ${env.proxy.endpoint}`);
  expect(await env.aws.waitForLifecycleCompletion(instanceId)).toMatchObject({ endedBy: 'call', result: 'CONTINUE' });
});

test('scaling a group of five instances to zero evicts no pod twice', async () => {
  const nodeNames = ['a', 'b', 'c', 'd', 'e'];
  const instanceIds = await env.createGroup('old', nodeNames);
  await env.createGroup('new', ['spare']);
  const replicasByNode = Object.fromEntries(nodeNames.map((name) => [name, 2]));
  await env.cluster.placeWorkloads(
    [
      { manifest: buildDeployment('web'), on: replicasByNode },
      { manifest: buildDeployment('api'), on: replicasByNode },
    ],
    [buildPdb('api', { maxUnavailable: 1 })],
  );
  const checkInvariants = await env.watchInvariants(...nodeNames);
  // One event is delayed, so its node would still receive pods unless the other drains wait for its cordon.
  env.aws.events.intercept(({ detail }) => (detail?.EC2InstanceId === instanceIds[4] ? { delayMs: 2000 } : undefined));

  await env.autoScaling.send(new SetDesiredCapacityCommand({ AutoScalingGroupName: 'old', DesiredCapacity: 0 }));
  const drains = await Promise.all(instanceIds.map((instanceId) => env.waitForDrain(instanceId)));

  const { appsEvictedTwice, minReady } = await checkInvariants();
  expect(drains.map(({ report }) => report.outcome)).toEqual(nodeNames.map(() => 'clean'));
  expect(appsEvictedTwice).toEqual([]);
  expect(minReady.api).toBeGreaterThanOrEqual(9);
});

test('a manual drain that times out removes its own cordon, and keeps a pre-existing one', async () => {
  const [instanceId] = await env.createGroup('workers', ['a', 'b', 'c']);
  await env.cluster.placeWorkloads(
    [{ manifest: buildStatefulSet('db'), on: { a: 1, b: 1 } }],
    [buildPdb('db', { minAvailable: 2 })],
  );
  await env.cluster.runKubectl(['cordon', 'b']);
  const checkInvariants = await env.watchInvariants('a', 'b');

  const [execution, cliResult] = await Promise.all([
    env.runExecution('Drain', { action: 'drain', nodes: [instanceId], timeout: '10s' }),
    env.runCli(['drain', 'b', '--timeout', '10s', '--json']),
  ]);

  const { evictions, forcedDeletes } = await checkInvariants({ reports: cliResult.report.nodes });
  expect([...evictions, ...forcedDeletes]).toEqual([]);
  expect([execution.status, execution.error, getBlockerReasons(execution.report)]).toEqual([
    'FAILED',
    'DrainAborted',
    ['BudgetNeverAllows'],
  ]);
  expect([cliResult.code, cliResult.report.outcome]).toEqual([1, 'aborted']);
  expect(cliResult.stderr).toContain('the node was already cordoned, and stays cordoned');
  expect((await env.cluster.getNode('a')).spec.unschedulable).toBeUndefined();
  expect((await env.cluster.getNode('b')).spec.unschedulable).toBe(true);
  expect(await env.cluster.listSpillwayMetadata()).toEqual([]);
});

test('a manual execution drains by node name or instance ID, and terminates no instance', async () => {
  const instanceIds = await env.createGroup('workers', ['a', 'b', 'c']);
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1, b: 1, c: 1 } }]);
  const checkInvariants = await env.watchInvariants('a', 'b');

  const byName = await env.runExecution('Drain', { nodes: ['node/a'] });
  const byInstanceId = await env.runExecution('Rollout', { action: 'drain', nodes: [instanceIds[1]] });
  const replaceExecution = await env.runExecution('Drain', { action: 'replace', nodes: ['c'] });
  const unconfirmedHookExecution = await env.runExecution('Drain', { trigger: 'hook', nodes: [instanceIds[2]] });

  await checkInvariants();
  expect([byName.report.outcome, byInstanceId.report.outcome, unconfirmedHookExecution.report.outcome]).toEqual([
    'clean',
    'clean',
    'released',
  ]);
  expect(replaceExecution.error).toBe('InvalidInput');
  expect((await env.cluster.listPods()).map(({ spec }) => spec.nodeName)).toEqual(['c', 'c', 'c']);
  expect(instanceIds.map((instanceId) => env.aws.getInstance(instanceId).lifecycle)).toEqual([
    'InService',
    'InService',
    'InService',
  ]);
  expect(env.aws.lifecycleActions).toEqual([]);
});
