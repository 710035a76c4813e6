// The limits on a surge, and its recovery from failures, concurrent changes and crashes.
import { beforeEach, expect, test } from 'vitest';
import { buildDeployment, buildPdb } from '../testenv/kubernetes/manifests.ts';
import { isReady } from '../testenv/kubernetes/pod-state.ts';
import { waitUntil } from '../testenv/processes.ts';
import { getBlockerReasons, useTestEnvironment } from './environment-fixture.ts';
import { interruptOnEvent } from './interrupt-fixture.ts';
import { usePlanFixture } from './plan-fixture.ts';

const env = useTestEnvironment();
const { planAndDrain, waitForEvent } = usePlanFixture(env);
const DEPLOYMENT_PATH = '/apis/apps/v1/namespaces/default/deployments/web';
const buildWebPlacement = (on, options) => ({ manifest: buildDeployment('web', { startMs: 700, ...options }), on });
const MIN_AVAILABLE_PDB = buildPdb('web', { minAvailable: 1 });
const listActivePods = async () =>
  (await env.cluster.listPods({ app: 'web' })).filter(({ metadata }) => !metadata.deletionTimestamp);
const waitForSurge = () =>
  waitUntil(
    'a surge',
    async () =>
      (await listActivePods()).some(({ metadata }) => metadata.annotations['spillway/surged']) &&
      (await listActivePods()).length > 1,
  );
const cordonOtherNodes = () => env.cluster.runKubectl(['cordon', 'b', 'c']);

beforeEach(() => env.addNodes('a', 'b', 'c'));

test('a drain surges exactly maxSurge pods at a time', async () => {
  await env.cluster.placeWorkloads(
    [buildWebPlacement({ a: 5, b: 3 }, { startMs: 1500 })],
    [buildPdb('web', { maxUnavailable: 0 })],
  );

  const { node, minReady, timeline, evictions } = await planAndDrain();

  expect([node.outcome, minReady.web]).toEqual(['clean', 8]);
  expect(
    timeline.pods.filter(({ isPreexisting, createdAt }) => !isPreexisting && createdAt < evictions[0].at),
  ).toHaveLength(2);
});

test('no pod is surged when a Deployment rollout has used up maxSurge, and the failing pod is reported', async () => {
  await env.cluster.placeWorkloads([buildWebPlacement({ a: 1 })], [MIN_AVAILABLE_PDB]);
  await env.cluster.runKubectl(['cordon', 'a']);
  await env.cluster.api.patch(DEPLOYMENT_PATH, {
    spec: { template: { metadata: { annotations: { 'testenv/crash': 'true' } } } },
  });
  await waitUntil('the new pod to crash', async () =>
    (await listActivePods()).some(({ status }) => status.containerStatuses?.[0].state.waiting),
  );

  const { node, surged } = await planAndDrain(interruptOnEvent(env, 'ReplacementFailing'));

  expect([surged, getBlockerReasons(node)]).toEqual([false, ['ReplacementFailing']]);
});

test('the original pod is evicted only after its replacement has been Ready for minReadySeconds', async () => {
  await env.cluster.placeWorkloads(
    [buildWebPlacement({ a: 1 }, { minReadySeconds: 3, startMs: 0 })],
    [buildPdb('web', { maxUnavailable: 1 })],
  );

  const { evictions } = await planAndDrain();

  const [{ status }] = await listActivePods();
  const readyAt = Date.parse(status.conditions.find(({ type }) => type === 'Ready').lastTransitionTime);
  expect(evictions[0].at).toBeGreaterThanOrEqual(readyAt + 3000);
});

test('a surge is reverted when the ReplicaSet cannot create the replacement, and is tried again later', async () => {
  // Spillway does not evaluate this scope, so only the ReplicaFailure condition reveals it.
  const quota = {
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { name: 'web', namespace: 'default' },
    spec: { hard: { pods: '1' }, scopes: ['CrossNamespacePodAffinity'] },
  };
  const podAffinityTerm = { topologyKey: 'kubernetes.io/hostname', namespaces: ['other'] };
  const affinity = {
    podAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, podAffinityTerm }] },
  };
  await env.cluster.placeWorkloads(
    [buildWebPlacement({ a: 1 }, { podSpec: { affinity } })],
    [quota, MIN_AVAILABLE_PDB],
  );

  const { node, surged } = await planAndDrain({
    async duringDrain() {
      expect((await waitForEvent('BudgetNeverAllows')).message).toMatch(/cannot surge because its ReplicaSet/);
      expect((await listActivePods())[0].metadata.labels).toHaveProperty('pod-template-hash');
      await env.cluster.runKubectl(['delete', 'resourcequota', 'web']);
    },
  });

  expect([surged, node.outcome]).toEqual([true, 'clean']);
});

test.for([
  ['NotTerminating', [false, 'disrupted']],
  ['Terminating', [true, 'clean']],
])('a full ResourceQuota with the scope %s prevents a surge only of a pod in that scope', async ([scope, expected]) => {
  const quota = {
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { name: 'web', namespace: 'default' },
    spec: { hard: { pods: scope === 'Terminating' ? '0' : '1' }, scopes: [scope] },
  };
  await env.cluster.placeWorkloads([buildWebPlacement({ a: 1 })], [quota]);

  const { node, surged } = await planAndDrain({ allowDowntime: scope === 'Terminating' ? [] : ['web'] });

  expect([surged, node.outcome]).toEqual(expected);
});

test('a ResourceQuota with room for one extra pod is enough to surge several in sequence', async () => {
  const quota = {
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { name: 'web', namespace: 'default' },
    spec: { hard: { pods: '4' } },
  };
  await env.cluster.placeWorkloads(
    [buildWebPlacement({ a: 3 }, { stopMs: 500 })],
    [quota, buildPdb('web', { maxUnavailable: 0 })],
  );
  const quotaPath = '/api/v1/namespaces/default/resourcequotas/web';
  await waitUntil(
    'the ResourceQuota status to count 3 pods',
    async () => (await env.cluster.api.get(quotaPath)).status.used?.pods === '3',
  );

  const { node, minReady } = await planAndDrain({ flags: ['--timeout', '60s'] });

  expect([node.outcome, minReady.web]).toEqual(['clean', 3]);
});

test('two Deployments surge in sequence under a ResourceQuota with room for one extra pod', async () => {
  const quota = {
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { name: 'shared', namespace: 'default' },
    spec: { hard: { pods: '3' } },
  };
  await env.cluster.placeWorkloads(
    [buildWebPlacement({ a: 1 }), { manifest: buildDeployment('api', { startMs: 700 }), on: { a: 1 } }],
    [quota],
  );

  const { node, minReady } = await planAndDrain();

  expect([node.outcome, minReady]).toEqual(['clean', { web: 1, api: 1 }]);
});

test('workload pods are found when they span too many namespaces to list individually', async () => {
  const tenants = Array.from({ length: 32 }, (_, index) =>
    buildWebPlacement({ a: 1, ...(index > 0 && { b: 1 }) }, { namespace: `tenant-${index}` }),
  );
  await env.cluster.placeWorkloads([...tenants, buildWebPlacement({ b: 1 })]);

  const { node, writes } = await planAndDrain();

  const surgedNamespaces = writes
    .filter(({ resource, verb }) => resource === 'pods' && verb === 'patch')
    .map(({ namespace }) => namespace);
  expect([node.outcome, new Set(surgedNamespaces)]).toEqual(['clean', new Set(['tenant-0'])]);
});

test('a surge that an admission webhook denies is abandoned, and the downtime is reported', async () => {
  await env.cluster.placeWorkloads([buildWebPlacement({ a: 1 })]);
  const rules = [{ apiGroups: [''], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['pods'] }];
  await env.cluster.addValidatingWebhook({ rules, review: () => ({ code: 403, message: 'pods are immutable here' }) });

  const { node } = await planAndDrain({ compareWithPlan: false, allowDowntime: ['web'] });

  expect(node).toMatchObject({
    outcome: 'disrupted',
    lost: [{ reason: 'Downtime', message: expect.stringContaining('rejected the surge patch') }],
  });
});

test('without a PDB, a surge with no other matching node ends at --surge-timeout, and the downtime is reported', async () => {
  await env.cluster.placeWorkloads([buildWebPlacement({ a: 1 })]);
  await cordonOtherNodes();

  const { node, surged } = await planAndDrain({ flags: ['--surge-timeout', '2s'], allowDowntime: ['web'] });

  expect([node.outcome, surged]).toEqual(['disrupted', true]);
  expect(node.lost).toMatchObject([
    { reason: 'Downtime', message: expect.stringContaining('could not be scheduled') },
    { reason: 'Unschedulable' },
  ]);
});

test('a scale-in of the Deployment during a surge is kept, and does not block the drain', async () => {
  await env.cluster.placeWorkloads(
    [buildWebPlacement({ a: 1, b: 2 }, { startMs: 600_000 })],
    [buildPdb('web', { maxUnavailable: 0 })],
  );

  const { node } = await planAndDrain({
    async duringDrain() {
      await waitForSurge();
      await env.cluster.api.patch(`${DEPLOYMENT_PATH}/scale`, { spec: { replicas: 2 } });
    },
  });

  expect(node.outcome).toBe('clean');
  expect((await env.cluster.api.get(DEPLOYMENT_PATH)).spec.replicas).toBe(2);
});

test.each([
  ['can surge by one', { strategy: { rollingUpdate: { maxSurge: 1 } } }, []],
  [
    'can surge by one under a PDB',
    { strategy: { rollingUpdate: { maxSurge: 1 } } },
    [buildPdb('web', { maxUnavailable: 0 })],
  ],
  ['cannot surge', { strategy: { type: 'Recreate' } }, []],
])('two concurrent drains keep a Ready replica of a Deployment that %s, within maxSurge', async (_, options, pdbs) => {
  await env.cluster.placeWorkloads([buildWebPlacement({ a: 1, b: 1 }, options)], pdbs);
  const checkInvariants = await env.watchInvariants('a', 'b');
  // To provoke a race, each node or pod patch is delayed until the other drain sends one too, for at most 300 ms.
  const pendingPatches = new Map();
  let patchCount = 0;
  env.interceptKubernetes(({ method, path }) => {
    if (method !== 'PATCH' || ++patchCount > 12) return;
    const isPodPatch = path.includes('/pods/');
    const releasePendingPatch = pendingPatches.get(isPodPatch);
    pendingPatches.delete(isPodPatch);
    return releasePendingPatch
      ? releasePendingPatch()
      : new Promise((resolve) => pendingPatches.set(isPodPatch, resolve) && setTimeout(resolve, 300));
  });

  const runs = await Promise.all(['a', 'b'].map((name) => env.runCli(['drain', name, '--json', '--timeout', '60s'])));

  const { minReady } = await checkInvariants({ reports: runs.flatMap(({ report }) => report.nodes) });
  expect(runs.map(({ code }) => code)).toEqual([0, 0]);
  expect(minReady.web).toBeGreaterThanOrEqual(1);
});

async function crashDuringSurge(options) {
  await env.cluster.placeWorkloads([buildWebPlacement({ a: 1 }, options)], [MIN_AVAILABLE_PDB]);
  const [originalPod] = await listActivePods();
  const checkInvariants = await env.watchInvariants('a');
  env.interceptKubernetes(({ path }) => (path.endsWith('/eviction') ? 'reset' : undefined));
  const cliRun = env.runCli(['drain', 'a']);
  await waitForSurge();
  cliRun.child.kill('SIGKILL');
  await cliRun;
  env.interceptKubernetes();
  return { checkInvariants, original: originalPod };
}

test('after a crash, uncordon returns a surged pod to its ReplicaSet while the replacement is not Ready', async () => {
  const { checkInvariants, original: originalPod } = await crashDuringSurge({ startMs: 600_000 });

  expect((await env.runCli(['uncordon', 'a'])).code).toBe(0);

  const [pod] = await waitUntil('the ReplicaSet to adopt the pod', async () => {
    const pods = await listActivePods();
    return pods.length === 1 && pods[0].metadata.ownerReferences && pods;
  });
  await checkInvariants();
  const { uid, labels, ownerReferences } = originalPod.metadata;
  expect(pod.metadata).toMatchObject({ uid, labels, ownerReferences });
});

test.each(['uncordon', 'drain'])('after a crash, %s finishes a surge whose replacement is Ready', async (command) => {
  const { checkInvariants, original: originalPod } = await crashDuringSurge({ startMs: 300 });
  await waitUntil(
    'disruptionsAllowed to rise above 0',
    async () => (await env.cluster.api.list('/apis/policy/v1/poddisruptionbudgets'))[0].status.disruptionsAllowed,
  );

  expect((await env.runCli([command, 'a'])).code).toBe(0);

  const { evictions } = await checkInvariants();
  expect(evictions.map(({ uid }) => uid)).toEqual([originalPod.metadata.uid]);
  expect(await listActivePods()).toHaveLength(1);
  expect((await env.cluster.listSpillwayMetadata()).filter((entry) => entry.startsWith('node'))).toEqual([]);
});

test("a surge is reverted when another workload's failing pods keep the shared PDB at 0", async () => {
  const labels = { tier: 'shared' };
  await env.cluster.placeWorkloads(
    [
      buildWebPlacement({ a: 1 }, { labels }),
      { manifest: buildDeployment('api', { labels, crash: true }), on: { b: 2 } },
    ],
    [buildPdb('shared', { selector: { matchLabels: labels }, maxUnavailable: 0 })],
  );

  const { node, minReady } = await planAndDrain({
    async duringDrain({ child }) {
      await waitUntil('a Ready replacement', async () => (await listActivePods()).filter(isReady).length === 2);
      child.kill('SIGINT');
    },
  });

  expect([node.outcome, minReady.web]).toEqual(['aborted', 1]);
});

test('a surged pod is garbage-collected with its Deployment', async () => {
  const { checkInvariants } = await crashDuringSurge({ startMs: 600_000 });

  await env.cluster.api.delete(DEPLOYMENT_PATH);

  await waitUntil('every pod to be deleted', async () => (await env.cluster.listPods({ app: 'web' })).length === 0);
  expect((await checkInvariants()).evictions).toEqual([]);
});

test('when admission rejects new pods, the last replica is held, and the loss of any other replica is a disruption', async () => {
  await env.cluster.placeWorkloads([
    buildWebPlacement({ a: 1 }),
    { manifest: buildDeployment('api'), on: { a: 1, b: 1 } },
  ]);
  const rules = [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }];
  await env.cluster.addValidatingWebhook({ rules, review: () => ({ code: 403, message: 'unsigned image' }) });

  const { node, minReady } = await planAndDrain({
    async duringDrain() {
      await waitUntil('a class 2 wait', async () =>
        (await env.runCli(['status', '--json'])).report.nodes[0]?.blockers.some(
          (blocker) => blocker.reason === 'ReplacementMissing' && blocker.class === 2,
        ),
      );
      await env.cluster.runKubectl(['delete', 'deployment', 'web']);
    },
  });

  expect(node).toMatchObject({
    outcome: 'disrupted',
    disruptions: [
      {
        workload: 'Deployment default/api',
        reason: 'NotRecreated',
        message: expect.stringContaining('unsigned image'),
      },
    ],
  });
  expect(minReady.api).toBe(1);
});
