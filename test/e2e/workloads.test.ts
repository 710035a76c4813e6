// Availability and pacing for controllers other than Deployments, and the PDBs of operators.
import { beforeEach, expect, test } from 'vitest';
import {
  buildBarePod,
  buildJob,
  buildPdb,
  buildReplicaSet,
  buildReplicationController,
  buildRollout,
  buildStatefulSet,
  requestMemory,
} from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import { interruptOnEvent } from './interrupt-fixture.ts';
import { usePlanFixture } from './plan-fixture.ts';

const env = useTestEnvironment();
const { runPlan, planAndDrain, waitForEvent } = usePlanFixture(env);
const PDB_PATH = '/apis/policy/v1/namespaces/default/poddisruptionbudgets/db';
const place = (manifest, on, extraManifests = []) => env.cluster.placeWorkloads([{ manifest, on }], extraManifests);

beforeEach(() => env.addNodes('a', 'b'));

test.each([
  ['a ReplicaSet that a custom resource owns', buildRollout],
  ['a bare ReplicaSet', buildReplicaSet],
  ['a ReplicationController', buildReplicationController],
])('two replicas of %s are evicted one at a time', async (_, buildController) => {
  await place(buildController('web', { startMs: 1000 }), { a: 2 });

  const { node, minReady } = await planAndDrain();

  expect([node.outcome, minReady.web]).toEqual(['clean', 1]);
});

test('two pods that a custom resource owns directly are evicted one at a time', async () => {
  await place(buildRollout('owner', { replicas: 1 }), { b: 1 });
  const [{ apiVersion, kind, metadata }] = await env.cluster.api.list('/apis/argoproj.io/v1alpha1/rollouts');
  const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true }];
  const buildMember = (name, node) =>
    buildBarePod(name, { node, ownerReferences, labels: { app: 'member' }, replacements: { startMs: 500 } });
  await env.cluster.placeWorkloads([], [buildMember('member-1', 'a'), buildMember('member-2', 'a')]);
  await env.cluster.runKubectl(['scale', 'replicaset', '--all', '--replicas', '0']);
  await waitUntil('the other replica to go', async () => (await env.cluster.listPods({ app: 'owner' })).length === 0);

  const { node, minReady } = await planAndDrain({
    // The operator creates the replacement well after the first pod has gone.
    async duringDrain() {
      await waitUntil('a pod to stop', async () => (await env.cluster.listPods({ app: 'member' })).length < 2);
      await waitForEvent('ReplacementMissing');
      await env.cluster.apply(buildMember('member-3', 'b'));
    },
  });

  expect([node.outcome, minReady.member]).toEqual(['clean', 1]);
});

test("a disruption names the custom resource, and an unschedulable replacement of its ReplicaSet's pod is one", async () => {
  await env.cluster.addNode('large', { capacity: { memory: '4Ti' } });
  await env.cluster.runKubectl(['cordon', 'large']);
  await place(buildRollout('web', { podSpec: { ...requestMemory('3Ti') } }), { a: 1, large: 1 });

  const { node } = await planAndDrain();

  expect(node.disruptions).toMatchObject([{ reason: 'Unschedulable', workload: 'Rollout default/web' }]);
});

test('a replica that --pod-selector leaves on the node keeps its workload available', async () => {
  await place(buildStatefulSet('db'), { a: 2 });

  const { node, minReady } = await planAndDrain({
    flags: ['--pod-selector', 'statefulset.kubernetes.io/pod-name=db-1'],
  });

  expect([node.outcome, minReady.db]).toEqual(['clean', 1]);
});

test('without a PDB, a StatefulSet loses one pod at a time', async () => {
  await place(buildStatefulSet('db', { startMs: 700 }), { a: 3, b: 1 });

  const { node, minReady } = await planAndDrain();

  expect([node.outcome, minReady.db]).toEqual(['clean', 3]);
});

test('when its replacements are never Ready, the other pods go together after one timeout, as a disruption', async () => {
  const options = { replacements: { neverReady: true }, spec: { podManagementPolicy: 'Parallel' } };
  await place(buildStatefulSet('db', options), { a: 3, b: 1 });

  const { node, evictions, timeline } = await planAndDrain({
    flags: ['--surge-timeout', '2s'],
    compareWithPlan: false,
  });

  expect(node.summary).toContain('several pods down at once in StatefulSet default/db');
  expect(node.outcome).toBe('disrupted');
  expect(new Set(node.disruptions.map(({ reason }) => reason))).toEqual(new Set(['PacingExceeded']));
  const [, secondReplacement] = timeline.pods.filter(({ isPreexisting }) => !isPreexisting);
  expect(evictions[2].at).toBeLessThan(secondReplacement.createdAt);
});

test('pacing does not wait for a pod that a scale-in of the StatefulSet has removed', async () => {
  const options = { replacements: { pullMs: 600_000 }, spec: { podManagementPolicy: 'Parallel' } };
  await place(buildStatefulSet('db', options), { a: 2 });

  const { code, node } = await planAndDrain({
    async duringDrain() {
      const { metadata } = await waitUntil('a replacement', async () =>
        (await env.cluster.listPods({ app: 'db' })).find(({ spec }) => spec.nodeName === 'b'),
      );
      const start = metadata.name === 'db-0' ? 1 : 0;
      await env.cluster.api.patch('/apis/apps/v1/namespaces/default/statefulsets/db', {
        spec: { replicas: 1, ordinals: { start } },
      });
    },
  });

  expect([code, node.disruptions.map(({ reason }) => reason)]).toEqual([0, ['Downtime']]);
});

test('a PDB that an operator owns has its own reason, and the wait ends when the operator reopens it', async () => {
  await place(buildRollout('search'), { b: 1 });
  const [{ apiVersion, kind, metadata }] = await env.cluster.api.list('/apis/argoproj.io/v1alpha1/rollouts');
  const pdb = buildPdb('db', { minAvailable: 2 });
  pdb.metadata.ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true }];
  await place(buildStatefulSet('db'), { a: 1, b: 1 }, [pdb]);
  const expectedBlocker = {
    reason: 'BudgetOwnedByOperator',
    pace: 'stalled',
    class: 1,
    cause: expect.stringContaining('Rollout default/search'),
  };

  const { code: planCode, report } = await runPlan('a', '--json');
  const { node } = await planAndDrain({
    async duringDrain() {
      expect((await waitForEvent('BudgetOwnedByOperator')).message).not.toContain('waiting cannot help');
      await env.cluster.api.patch(PDB_PATH, { spec: { minAvailable: 1 } });
    },
  });

  expect([planCode, report.nodes[0], node.outcome]).toMatchObject([0, { blockers: [expectedBlocker] }, 'clean']);
});

test("the pod that prevents a PDB's status is named with its controller, and the wait ends when it is deleted", async () => {
  const migration = buildJob('migration', { labels: { app: 'db' } });
  await env.cluster.placeWorkloads(
    [
      { manifest: buildStatefulSet('db'), on: { a: 1, b: 1 } },
      { manifest: migration, on: { b: 1 } },
    ],
    [buildPdb('db', { maxUnavailable: 1 })],
  );

  const { node, plan } = await planAndDrain({
    async duringDrain() {
      expect((await waitForEvent('BudgetSyncFailed')).message).not.toContain('waiting cannot help');
      await env.cluster.runKubectl(['delete', 'job', 'migration']);
    },
  });

  expect(plan.blockers).toMatchObject([
    {
      pace: 'stalled',
      cause: expect.stringMatching(/pod default\/migration-\w+, whose controller Job default\/migration/),
    },
  ]);
  expect(node.outcome).toBe('clean');
});

test.each([
  [
    { maxUnavailable: 0 },
    'change the PDB to maxUnavailable: 1',
    () => env.cluster.api.patch(PDB_PATH, { spec: { maxUnavailable: 1 } }),
  ],
  [
    { minAvailable: '70%' },
    'scale to 4 replicas',
    () => env.cluster.runKubectl(['scale', 'statefulset', 'db', '--replicas', '4']),
  ],
])('the remedy for a PDB with %j works', async (spec, remedy, applyRemedy) => {
  await place(buildStatefulSet('db'), { a: 1, b: 1 }, [buildPdb('db', spec)]);

  const { node, plan } = await planAndDrain({
    async duringDrain() {
      await waitForEvent('BudgetNeverAllows');
      await applyRemedy();
    },
  });

  expect([plan.blockers[0].remedy.slice(0, remedy.length), node.outcome]).toEqual([remedy, 'clean']);
});

test('plan does not expect a pod that has been running without readiness to become Ready', async () => {
  await place(buildStatefulSet('db', { neverReady: true }), { a: 1 }, [buildPdb('db', { maxUnavailable: 1 })]);

  const { plan } = await planAndDrain(interruptOnEvent(env, 'UnhealthyPodProtected'));

  expect(plan).toMatchObject({ outcome: 'blocked', blockers: [{ reason: 'UnhealthyPodProtected' }] });
});

test('pods with a long grace period that move in time under their PDB are not forced', async () => {
  const options = { gracePeriodSeconds: 4800, startMs: 4500 };
  await place(buildStatefulSet('db', options), { a: 5 }, [buildPdb('db', { maxUnavailable: 1 })]);

  const { node, forcedDeletes, minReady } = await planAndDrain({
    flags: ['--timeout', '30s', '--on-deadline', 'force'],
  });

  expect([node.outcome, forcedDeletes, minReady.db]).toEqual(['clean', [], 4]);
});
