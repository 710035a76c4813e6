// Eviction order delays only evictions, and cannot deadlock.
import { beforeEach, expect, test } from 'vitest';
import { buildWebhookRules } from '../testenv/kubernetes/admission.ts';
import { buildDeployment, buildPdb, buildService, buildStatefulSet } from '../testenv/kubernetes/manifests.ts';
import { isReady } from '../testenv/kubernetes/pod-state.ts';
import { waitUntil } from '../testenv/processes.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import { usePlanFixture } from './plan-fixture.ts';

const env = useTestEnvironment();
const { planAndDrain } = usePlanFixture(env);
const CRITICAL = { priorityClassName: 'system-cluster-critical' };
const STORAGE_PDB_PATH = '/apis/policy/v1/namespaces/default/poddisruptionbudgets/storage';
const placeOnA = (manifests, extraManifests?) =>
  env.cluster.placeWorkloads(
    manifests.map((manifest) => ({ manifest, on: { a: manifest.spec.replicas ?? 1 } })),
    extraManifests,
  );
const waitUntilGone = (app) =>
  waitUntil(`${app} to leave node a`, async () =>
    (await env.cluster.listPods({ app })).every(({ spec }) => spec.nodeName !== 'a'),
  );

beforeEach(() => env.addNodes('a', 'b'));

test('a blocked pod does not hold a later group whose eviction would unblock it', async () => {
  await placeOnA(
    [buildStatefulSet('storage'), buildStatefulSet('monitor', { podSpec: CRITICAL })],
    [buildPdb('storage', { minAvailable: 1 })],
  );

  const { code, evictions } = await planAndDrain({
    flags: ['--surge-timeout', '2s'],
    async duringDrain() {
      await waitUntilGone('monitor');
      await env.cluster.api.delete(STORAGE_PDB_PATH);
    },
  });

  expect([code, evictions.map(({ name }) => name)]).toEqual([0, ['monitor-0', 'storage-0']]);
});

test('a group that keeps moving holds the next one for longer than the class 3 timeout', async () => {
  await placeOnA(
    [buildStatefulSet('storage', { replicas: 4, startMs: 1200 }), buildStatefulSet('monitor', { podSpec: CRITICAL })],
    [buildPdb('storage', { maxUnavailable: 1 })],
  );

  const { evictions } = await planAndDrain({ flags: ['--surge-timeout', '3s'] });

  expect(evictions.map(({ name }) => name.slice(0, -2))).toEqual([...Array(4).fill('storage'), 'monitor']);
});

test('a system-critical singleton beside a PDB-blocked pod stays Ready under --on-deadline force', async () => {
  await placeOnA(
    [buildStatefulSet('storage'), buildDeployment('dns', { startMs: 1000, podSpec: CRITICAL })],
    [buildPdb('storage', { minAvailable: 1 })],
  );

  const { node, minReady } = await planAndDrain({
    flags: ['--timeout', '12s', '--on-deadline', 'force'],
    forceDeleteTime: Date.now() + 6000,
    compareWithPlan: false,
  });

  expect([node.outcome, minReady.dns]).toEqual(['forced', 1]);
});

test.each([
  ['a Deployment', buildDeployment, 'clean'],
  ['a StatefulSet', buildStatefulSet, 'disrupted'],
])('a singleton with pod affinity to a system-critical pod of %s follows it', async (_, buildAnchor, outcome) => {
  const term = { labelSelector: { matchLabels: { app: 'anchor' } }, topologyKey: 'kubernetes.io/hostname' };
  const affinity = { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
  await placeOnA([
    buildAnchor('anchor', { startMs: 500, podSpec: CRITICAL }),
    buildDeployment('web', { startMs: 500, podSpec: { affinity } }),
  ]);

  // A timeout would outlast the test.
  const { node, minReady } = await planAndDrain({ flags: ['--surge-timeout', '10m'] });

  expect([node.outcome, minReady.web]).toEqual([outcome, 1]);
});

/** The rule matches no pod, because the API server could not reach the Service. */
const buildInjectorWebhook = () => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'MutatingWebhookConfiguration',
  metadata: { name: 'injector' },
  webhooks: [
    {
      name: 'injector.mesh.example',
      clientConfig: { service: { namespace: 'default', name: 'injector' } },
      rules: buildWebhookRules('pods'),
      objectSelector: { matchLabels: { inject: 'true' } },
      failurePolicy: 'Ignore',
      sideEffects: 'None',
      admissionReviewVersions: ['v1'],
    },
  ],
});

/** The apps of the pods that were created while no injector pod was Ready. */
function listUninjectedApps(history) {
  const readyUids = new Set();
  const apps = [];
  for (const { type, object: pod } of history.filter(({ collection }) => collection === 'pods')) {
    const { uid, labels } = pod.metadata;
    if (labels.app === 'injector') readyUids[type !== 'DELETED' && isReady(pod) ? 'add' : 'delete'](uid);
    else if (type === 'ADDED' && readyUids.size === 0) apps.push(labels.app);
  }
  return apps;
}

async function placeWithInjector(injector, clients, pdbs = []) {
  await placeOnA([injector, ...clients], [buildService('injector'), ...pdbs]);
  const [webhook] = await env.cluster.apply(buildInjectorWebhook());
  return { [Symbol.asyncDispose]: async () => env.cluster.api.delete(await env.cluster.api.getPath(webhook)) };
}

test.each([
  ['can be surged', {}],
  ['cannot be surged', { strategy: { type: 'Recreate' } }],
])("a mutating webhook's only backend that %s is Ready whenever a client is recreated", async (_, options) => {
  await using _webhook = await placeWithInjector(buildDeployment('injector', { startMs: 2000, ...options }), [
    buildStatefulSet('db', { stopMs: 500 }),
    buildDeployment('web', { replicas: 2, startMs: 300 }),
    buildStatefulSet('monitor', { podSpec: CRITICAL }),
  ]);

  const { code, history } = await planAndDrain({ allowDowntime: ['injector'] });

  expect([code, listUninjectedApps(history)]).toEqual([0, []]);
});

test("a client that its PDB releases while the webhook's backend restarts waits for the backend", async () => {
  await using _webhook = await placeWithInjector(
    buildStatefulSet('injector', { replacements: { pullMs: 3000 } }),
    [buildStatefulSet('storage')],
    [buildPdb('storage', { minAvailable: 1 })],
  );

  const { code, history } = await planAndDrain({
    flags: ['--surge-timeout', '3s'],
    async duringDrain() {
      await waitUntilGone('injector');
      await env.cluster.api.delete(STORAGE_PDB_PATH);
    },
  });

  expect([code, listUninjectedApps(history)]).toEqual([0, []]);
});
