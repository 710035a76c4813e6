// Spillway's own precautions end, so that it finishes the drains that kubectl finishes.
import { beforeEach, expect, test } from 'vitest';
import { buildDeployment, buildPdb, buildStatefulSet } from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import { interruptOnEvent } from './interrupt-fixture.ts';
import { usePlanFixture } from './plan-fixture.ts';

const env = useTestEnvironment();
const { planAndDrain } = usePlanFixture(env);
const SHORT_WAIT = ['--surge-timeout', '2s'];
const placeWeb = (options, on = { a: 1 }, extraManifests = []) =>
  env.cluster.placeWorkloads([{ manifest: buildDeployment('web', options), on }], extraManifests);
const listDisruptions = ({ disruptions }) => disruptions.map(({ reason, workload }) => `${reason} ${workload}`).sort();
const findPod = (description, predicate) =>
  waitUntil(description, async () => (await env.cluster.listPods({ app: 'web' })).find(predicate));

function createEvent({ metadata: { namespace, name, uid } }, reason) {
  return env.cluster.api.post(`/api/v1/namespaces/${namespace}/events`, {
    metadata: { generateName: name },
    involvedObject: { kind: 'Pod', namespace, name, uid },
    reason,
    lastTimestamp: new Date().toISOString(),
  });
}

beforeEach(() => env.addNodes('a'));

test.each([
  ['is Ready only while it holds a leader lease', { leaderElected: true }, { a: 1 }, []],
  ['has a standby that is never Ready', { leaderElected: true }, { a: 1, b: 1 }, []],
  ['has such a standby, with --no-surge', { leaderElected: true }, { a: 1, b: 1 }, ['--no-surge']],
  ['has its standby on the same node', { leaderElected: true }, { a: 2 }, []],
  ['has a replacement that crashes', { replacements: { crash: true } }, { a: 1 }, []],
])('a last replica that %s is evicted after the class 3 timeout', async (_, options, on, flags) => {
  await env.addNodes('b');
  await placeWeb(options, on);

  const { code, node } = await planAndDrain({
    flags: [...SHORT_WAIT, ...flags],
    allowDowntime: ['web'],
    compareWithPlan: false,
  });

  expect([code, node.outcome, listDisruptions(node)]).toEqual([0, 'disrupted', ['Downtime Deployment default/web']]);
});

test('in a cluster of one node, the waits of both eviction groups run concurrently and end inside the timeout', async () => {
  await env.cluster.placeWorkloads([
    { manifest: buildDeployment('web'), on: { a: 1 } },
    { manifest: buildStatefulSet('db'), on: { a: 3 } },
    {
      manifest: buildDeployment('dns', { podSpec: { priorityClassName: 'system-cluster-critical' } }),
      on: { a: 2 },
    },
  ]);

  const { code, node, timeline, evictions } = await planAndDrain({
    flags: ['--timeout=30s'],
    allowDowntime: ['web', 'db', 'dns'],
  });

  expect([code, node.outcome]).toEqual([0, 'disrupted']);
  const dnsSurge = timeline.pods.find(({ app, isPreexisting }) => app === 'dns' && !isPreexisting);
  expect(dnsSurge.createdAt).toBeLessThan(evictions.find(({ name }) => name.startsWith('web')).at);
});

test.each([
  ['an image pull', { pullMs: 5000 }],
  ['a running init container', { initMs: 5000 }],
  ['a startupProbe within its threshold', { startupProbeMs: 5000, startMs: 300 }],
])('%s is progress, and outlasts the class 3 timeout', async (_, replacements) => {
  await env.addNodes('b');
  await placeWeb({ replacements });

  const { node, minReady } = await planAndDrain({ flags: ['--surge-timeout', '3s'] });

  expect([node.outcome, minReady.web]).toEqual(['clean', 1]);
});

test('a scale-up for the replacement is progress', async () => {
  await placeWeb({});

  const { node, minReady } = await planAndDrain({
    flags: ['--surge-timeout', '5s'],
    async duringDrain() {
      const replacement = await findPod('a Pending replacement', ({ spec }) => !spec.nodeName);
      await createEvent(replacement, 'TriggeredScaleUp');
      await waitUntil(
        'the timeout to pass',
        () => Date.now() > Date.parse(replacement.metadata.creationTimestamp) + 8000,
      );
      await env.addNodes('b');
    },
  });

  expect([node.outcome, minReady.web]).toEqual(['clean', 1]);
});

test('ContainerCreating is not progress while a mount fails', async () => {
  await env.addNodes('b');
  await placeWeb({ replacements: { pullMs: 600_000 } });

  const { node } = await planAndDrain({
    flags: SHORT_WAIT,
    allowDowntime: ['web'],
    duringDrain: async () =>
      createEvent(await findPod('a replacement', ({ spec }) => spec.nodeName === 'b'), 'FailedMount'),
  });

  expect(node.outcome).toBe('disrupted');
});

test('a replacement that is still making progress does not make the drain miss its timeout', async () => {
  await env.addNodes('b');
  await placeWeb({ replacements: { initMs: 600_000 } });

  const { code, node } = await planAndDrain({
    flags: ['--timeout', '12s'],
    allowDowntime: ['web'],
    compareWithPlan: false,
  });

  expect([code, node.outcome]).toEqual([0, 'disrupted']);
});

test('a replacement that cannot pull its image holds the last replica in class 2', async () => {
  await env.addNodes('b');
  await placeWeb({ replacements: { imagePullError: true } });

  const { node, minReady } = await planAndDrain({ flags: ['--timeout', '8s'], compareWithPlan: false });

  expect([node.outcome, minReady.web]).toEqual(['aborted', 1]);
  expect(node.blockers).toMatchObject([
    { reason: 'ReplacementFailing', class: 2, remedy: expect.stringContaining('--allow-downtime') },
  ]);
});

test('a class 3 wait states when it ends', async () => {
  await placeWeb({});

  const { node } = await planAndDrain({ ...interruptOnEvent(env, 'ReplacementPending'), compareWithPlan: false });

  expect(node.blockers).toMatchObject([{ reason: 'ReplacementPending', class: 3 }]);
  expect(JSON.stringify(node.blockers)).toContain('Spillway stops waiting and evicts the pod');
});

test('a wait for replicas that are pinned to the node is futile, and ends at once', async () => {
  const podSpec = { nodeSelector: { 'kubernetes.io/hostname': 'a' } };
  await env.addNodes('b');
  await env.cluster.placeWorkloads([
    { manifest: buildDeployment('web', { podSpec }), on: { a: 2 } },
    { manifest: buildStatefulSet('db', { podSpec }), on: { a: 3 } },
  ]);

  // Each wait would otherwise outlast the test.
  const { node } = await planAndDrain({
    flags: ['--surge-timeout', '10m'],
    allowDowntime: ['web', 'db'],
    compareWithPlan: false,
  });

  expect(listDisruptions(node)).toEqual(
    expect.arrayContaining(['Downtime Deployment default/web', 'Downtime StatefulSet default/db']),
  );
});

test.each([
  ['with no PDB', []],
  ['under a PDB', [buildPdb('web', { minAvailable: 1 })]],
])('a surge ends when its Deployment is scaled to zero, %s', async (_, pdbs) => {
  await env.addNodes('b');
  await placeWeb({ replacements: { pullMs: 600_000 } }, { a: 1 }, pdbs);

  const { code, node } = await planAndDrain({
    async duringDrain() {
      await findPod('a replacement', ({ spec }) => spec.nodeName === 'b');
      await env.cluster.runKubectl(['scale', 'deployment', 'web', '--replicas', '0']);
    },
  });

  expect([code, node.outcome]).toEqual([0, 'clean']);
});
