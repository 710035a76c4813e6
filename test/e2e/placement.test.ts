// The placement forecast in plans and drains.
import { expect, test } from 'vitest';
import { buildDeployment, buildPdb, buildStatefulSet, requestMemory } from '../testenv/kubernetes/manifests.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import { interruptOnEvent } from './interrupt-fixture.ts';
import { usePlanFixture } from './plan-fixture.ts';
import { createRoleFlags, omitRules } from './role-fixture.ts';

const env = useTestEnvironment();
const { planAndDrain, runPlan } = usePlanFixture(env);
const ZONE = 'topology.kubernetes.io/zone';
const HOSTNAME = 'kubernetes.io/hostname';

const createTerm = (app, topologyKey, fields?) => ({ labelSelector: { matchLabels: { app } }, topologyKey, ...fields });
const requireAffinity = (kind, term) => ({
  affinity: { [kind]: { requiredDuringSchedulingIgnoredDuringExecution: [term] } },
});
const requireSpread = (fields?) => ({
  topologySpreadConstraints: [createTerm('web', ZONE, { maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule', ...fields })],
});

const addNodesInTwoZones = () =>
  Promise.all([env.cluster.addNode('a', { zone: 'us-east-1a' }), env.cluster.addNode('b', { zone: 'us-east-1b' })]);

async function deploySpreadWorkload(fields?) {
  await addNodesInTwoZones();
  await env.cluster.placeWorkloads(
    [{ manifest: buildDeployment('web', { podSpec: requireSpread(fields) }), on: { a: 2, b: 2 } }],
    [buildPdb('web', { maxUnavailable: 1 })],
  );
}

test('under a PDB, plan and drain both name a topology spread that still counts the cordoned node', async () => {
  await deploySpreadWorkload();

  const { node, plan } = await planAndDrain(interruptOnEvent(env, 'ReplacementPending'));

  const remedy = `topology spread on ${ZONE} with maxSkew 1 still counts the cordoned node; set nodeTaintsPolicy: Honor, or add a node in us-east-1a`;
  expect(plan).toMatchObject({ outcome: 'blocked', blockers: [{ reason: 'ReplacementPending', remedy }] });
  expect(node.blockers).toMatchObject([{ reason: 'ReplacementPending', remedy }]);
});

test.for([
  ['nodeTaintsPolicy: Honor', () => deploySpreadWorkload({ nodeTaintsPolicy: 'Honor' })],
  [
    'a node in the same zone',
    () => deploySpreadWorkload().then(() => env.cluster.addNode('c', { zone: 'us-east-1a' })),
  ],
])('the remedy of %s makes that drain clean', async ([, deploy]) => {
  await deploy();

  expect((await planAndDrain()).node.outcome).toBe('clean');
});

test('a last replica that lacks capacity is not held if its replacement preempts another pod', async () => {
  await env.addNodes('a', 'b');
  await env.cluster.apply({
    apiVersion: 'scheduling.k8s.io/v1',
    kind: 'PriorityClass',
    metadata: { name: 'high' },
    value: 1000,
  });
  await env.cluster.placeWorkloads([
    {
      manifest: buildStatefulSet('db', { podSpec: { ...requestMemory('200Gi'), priorityClassName: 'high' } }),
      on: { a: 1 },
    },
    { manifest: buildDeployment('batch', { podSpec: requestMemory('200Gi') }), on: { b: 1 } },
  ]);

  const { plan, code } = await planAndDrain();

  expect([code, plan.homeless, plan.blockers]).toEqual([0, [], []]);
});

test('plan names the zone and size of the missing node', async () => {
  await Promise.all([
    env.cluster.addNode('a'),
    env.cluster.addNode('b', { zone: 'us-east-1b', capacity: { memory: '3Gi' } }),
  ]);
  await env.cluster.placeWorkloads([
    { manifest: buildDeployment('web', { podSpec: requestMemory('2Gi') }), on: { a: 1, b: 1 } },
  ]);

  expect((await runPlan('a')).stdout).toContain('fix: add a node in us-east-1b with 2Gi of free memory');
});

test('plan reports the placement of a pod with a custom scheduler as unknown, and not as unschedulable', async () => {
  await env.addNodes('a', 'b');
  const podSpec = { ...requestMemory('200Gi'), schedulerName: 'volcano' };
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web', { podSpec }), on: { a: 1, b: 1 } }]);

  const [{ report }, { stdout }] = [await runPlan('a', '--json'), await runPlan('a')];

  expect(report.nodes).toMatchObject([
    { homeless: [], unknownPlacements: [{ message: 'it uses the scheduler volcano' }] },
  ]);
  expect(stdout).toMatch(/default\/web-\S+ {2}placement unknown: it uses the scheduler volcano/);
});

test('a namespaceSelector is evaluated, or is unknown if the role cannot list namespaces', async () => {
  await env.addNodes('a', 'b');
  await env.cluster.apply({
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name: 'billing', labels: { team: 'red' } },
  });
  const podSpec = requireAffinity(
    'podAntiAffinity',
    createTerm('db', HOSTNAME, { namespaceSelector: { matchLabels: { team: 'red' } } }),
  );
  await env.cluster.placeWorkloads([
    { manifest: buildDeployment('web', { podSpec }), on: { a: 1 } },
    { manifest: buildDeployment('db', { namespace: 'billing' }), on: { b: 1 } },
  ]);

  expect((await runPlan('a', '--json')).report.nodes[0].homeless).toMatchObject([
    { message: '0/1 nodes fit: 1 violating pod anti-affinity' },
  ]);
  const roleFlags = await createRoleFlags(env, 'without-namespaces', omitRules('list namespaces'));
  expect((await env.runCli(['plan', 'a', '--json', ...roleFlags])).report.nodes).toMatchObject([
    { homeless: [], unknownPlacements: [{ message: expect.stringContaining('may not list namespaces') }] },
  ]);
});

test('a plan of several targets does not call a pod unschedulable that follows a pod of a later target', async () => {
  await Promise.all([env.addNodes('a', 'b'), env.cluster.addNode('c', { zone: 'us-east-1c' })]);
  await env.cluster.placeWorkloads([
    {
      manifest: buildDeployment('web', { podSpec: requireAffinity('podAffinity', createTerm('db', ZONE)) }),
      on: { a: 1 },
    },
    { manifest: buildDeployment('db'), on: { b: 1 } },
  ]);

  expect((await runPlan('a', 'b', '--json')).report.nodes[0]).toMatchObject({
    homeless: [],
    unknownPlacements: [{ message: 'it has affinity to pods on b, which is drained too' }],
  });
});

test('a forecast that RBAC forbids is unknown, and holds no pod', async () => {
  await env.addNodes('a', 'b');
  await env.cluster.placeWorkloads([{ manifest: buildStatefulSet('db'), on: { a: 1 } }]);
  env.interceptKubernetes(({ path }) =>
    decodeURIComponent(path).includes('status.phase!=') ? { status: 403 } : undefined,
  );

  const planned = await env.runCli(['plan', 'a', '--json']);
  const drained = await env.runCli(['drain', 'a', '--json', '--timeout', '60s']);

  expect(planned.report.nodes).toMatchObject([
    { blockers: [], unknownPlacements: [{ message: 'Spillway may not list pods' }] },
  ]);
  expect(drained.report.nodes).toMatchObject([{ outcome: 'disrupted', blockers: [] }]);
});
