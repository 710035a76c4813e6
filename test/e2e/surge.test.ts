// When a drain starts a replacement pod before it evicts the original, and when it does not.
import { beforeEach, describe, expect, test } from 'vitest';
import { buildDeployment, buildPdb, buildService, buildVolume } from '../testenv/kubernetes/manifests.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import { interruptOnEvent } from './interrupt-fixture.ts';
import { usePlanFixture } from './plan-fixture.ts';

const env = useTestEnvironment();
const { planAndDrain } = usePlanFixture(env);
const DEPLOYMENT_PATH = '/apis/apps/v1/namespaces/default/deployments/web';
const ZONE_LABEL = 'topology.kubernetes.io/zone';
const WEB_SELECTOR = { matchLabels: { app: 'web' } };
const buildWebPlacement = (on, options) => ({ manifest: buildDeployment('web', { startMs: 700, ...options }), on });
const MIN_AVAILABLE_PDB = buildPdb('web', { minAvailable: 1 });
const buildManifest = (apiVersion, kind, spec) => ({
  apiVersion,
  kind,
  metadata: { name: 'web', namespace: 'default' },
  spec,
});
const buildResourceQuota = (spec) => buildManifest('v1', 'ResourceQuota', spec);
const getPodTemplateHash = async () =>
  (await env.cluster.listPods({ app: 'web' }))[0].metadata.labels['pod-template-hash'];

beforeEach(() => Promise.all(['a', 'b', 'c'].map((name) => env.cluster.addNode(name, { zone: `zone-${name}` }))));

test.each([{ minAvailable: 1 }, { minAvailable: '100%' }, { maxUnavailable: 0 }, { maxUnavailable: 1 }])(
  'a single replica under a PDB with %j is moved with no downtime',
  async (spec) => {
    await env.cluster.placeWorkloads([buildWebPlacement({ a: 1 })], [buildPdb('web', spec), buildService('web')]);
    const { generation } = (await env.cluster.api.get(DEPLOYMENT_PATH)).metadata;

    const { node, minReady, plan } = await planAndDrain();

    expect([node.outcome, node.lost, minReady.web]).toEqual(['clean', [], 1]);
    expect(plan.steps.map(({ action }) => action)).toEqual(['surge', 'evict']);
    expect((await env.cluster.api.get(DEPLOYMENT_PATH)).metadata.generation).toBe(generation);
  },
);

test.each([
  ['can surge', undefined, true],
  ['cannot surge', { type: 'Recreate' }, false],
])(
  'a Deployment that %s keeps a Ready replica when it has no PDB and all replicas are on the node',
  async (_, strategy, expectedSurged) => {
    await env.cluster.placeWorkloads([buildWebPlacement({ a: 3 }, { strategy })]);

    const { node, minReady, surged } = await planAndDrain();

    expect([node.outcome, minReady.web, surged]).toEqual(['clean', 1, expectedSurged]);
  },
);

describe('a surge', () => {
  const getLabelsWithHash = async () => ({ app: 'web', 'pod-template-hash': await getPodTemplateHash() });
  const buildAntiAffinity = (topologyKey) => ({
    affinity: {
      podAntiAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey, labelSelector: WEB_SELECTOR }],
      },
    },
  });

  test.each([
    ['with the Recreate strategy', { strategy: { type: 'Recreate' } }, /allows no additional pod/],
    [
      'with maxSurge 0',
      { strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } },
      /allows no additional pod/,
    ],
    [
      'when the pod opts out',
      { annotations: { 'spillway/surge': 'false' } },
      /has the annotation spillway\/surge: false/,
    ],
    ['with --no-surge', { flags: ['--no-surge'] }, /surge is disabled/],
    [
      'with a ReadWriteOnce volume',
      { pvcNames: ['data'], prerequisites: [buildVolume('data')] },
      /PersistentVolumeClaim data mounts on one node/,
    ],
    [
      'for a pod pinned to the node',
      { podSpec: { nodeSelector: { 'kubernetes.io/hostname': 'a' } } },
      /pinned to this node/,
    ],
    [
      'when a Service selects on pod-template-hash',
      { buildHashSelector: async () => buildService('web', { selector: await getLabelsWithHash() }) },
      /Service web selects on pod-template-hash/,
    ],
    [
      'when a PDB selects on pod-template-hash',
      {
        buildHashSelector: async () =>
          buildPdb('web', { selector: { matchLabels: await getLabelsWithHash() }, maxUnavailable: 1 }),
      },
      /PDB default\/web selects on/,
    ],
    [
      'when a NetworkPolicy selects on pod-template-hash',
      {
        buildHashSelector: async () =>
          buildManifest('networking.k8s.io/v1', 'NetworkPolicy', {
            podSelector: {},
            ingress: [{ from: [{ podSelector: { matchLabels: await getLabelsWithHash() } }] }],
          }),
      },
      /NetworkPolicy web selects on/,
    ],
    [
      'when a ResourceQuota is exhausted',
      { prerequisites: [buildResourceQuota({ hard: { pods: '1' } })] },
      /ResourceQuota web allows no additional pod/,
    ],
    ['with anti-affinity on the zone', { podSpec: buildAntiAffinity(ZONE_LABEL) }, /anti-affinity on topology/],
  ])(
    'is skipped %s, and the downtime is reported',
    async (_, { flags, prerequisites, buildHashSelector, ...options }, expectedMessage) => {
      await env.cluster.placeWorkloads([buildWebPlacement({ a: 1 }, options)], prerequisites);
      if (buildHashSelector) await env.cluster.placeWorkloads([], [await buildHashSelector()]);

      const { node, surged } = await planAndDrain({ flags, allowDowntime: ['web'] });

      expect([node.outcome, surged]).toEqual(['disrupted', false]);
      expect(node.lost[0]).toMatchObject({ reason: 'Downtime', message: expect.stringMatching(expectedMessage) });
    },
  );

  test('that is skipped under a PDB is explained in the blocker', async () => {
    await env.cluster.placeWorkloads(
      [buildWebPlacement({ a: 1 }, { strategy: { type: 'Recreate' } })],
      [MIN_AVAILABLE_PDB],
    );

    const { node } = await planAndDrain(interruptOnEvent(env, 'BudgetNeverAllows'));

    expect(node.blockers).toMatchObject([
      {
        reason: 'BudgetNeverAllows',
        cause: expect.stringContaining("cannot surge because its Deployment's strategy"),
      },
    ]);
  });

  test('is allowed with anti-affinity on the hostname', async () => {
    await env.cluster.placeWorkloads(
      [buildWebPlacement({ a: 1 }, { podSpec: buildAntiAffinity('kubernetes.io/hostname') })],
      [MIN_AVAILABLE_PDB],
    );

    expect(await planAndDrain()).toMatchObject({ code: 0, surged: true });
  });

  test.each([
    [{ maxUnavailable: 1 }, false],
    [{ maxUnavailable: 0 }, true],
  ])('with a DoNotSchedule zone spread and a PDB with %j is used: %s', async (spec, expectedSurged) => {
    const topologySpreadConstraints = [
      { topologyKey: ZONE_LABEL, maxSkew: 5, whenUnsatisfiable: 'DoNotSchedule', labelSelector: WEB_SELECTOR },
    ];
    await env.cluster.placeWorkloads(
      [buildWebPlacement({ a: 2, b: 1 }, { podSpec: { topologySpreadConstraints } })],
      [buildPdb('web', spec)],
    );

    expect(await planAndDrain()).toMatchObject({ code: 0, surged: expectedSurged });
  });
});
