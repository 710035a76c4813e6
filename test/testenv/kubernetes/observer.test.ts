// In each test the admin user violates an invariant, and the observer must report it.
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { waitUntil } from '../processes.ts';
import { getPodPath } from './api.ts';
import { startCluster } from './cluster.ts';
import { buildDeployment, buildPdb, buildStatefulSet, buildVolume } from './manifests.ts';
import { isReady } from './pod-state.ts';

let cluster;
beforeAll(async () => {
  cluster = await startCluster();
});
afterAll(() => cluster?.stop());
beforeEach(async () => {
  await cluster.reset();
  await Promise.all([cluster.addNode('a', { unschedulable: true }), cluster.addNode('b')]);
});

const startObserver = (nodes = ['a']) => cluster.startObserver({ user: 'admin', nodes });
const getViolations = async (observer, options?) => (await observer.finish(options)).violations;
const matchAll = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));
const waitForReadyPods = (node, count) =>
  waitUntil(
    `${count} Ready on ${node}`,
    async () => (await cluster.listPods({ node })).filter(isReady).length === count,
  );

const evictPod = (pod, deleteOptions?) =>
  cluster.api.post(`${getPodPath(pod)}/eviction`, {
    apiVersion: 'policy/v1',
    kind: 'Eviction',
    metadata: { name: pod.metadata.name },
    deleteOptions,
  });

async function surgePod(pod) {
  const { name } = pod.metadata.ownerReferences[0];
  const { ownerReferences } = (await cluster.api.get(`/apis/apps/v1/namespaces/default/replicasets/${name}`)).metadata;
  await cluster.api.patch(getPodPath(pod), { metadata: { labels: { 'pod-template-hash': null }, ownerReferences } });
}

test('a cordon and an eviction that the PDB allows cause no violation', async () => {
  await cluster.api.patch('/api/v1/nodes/a', { spec: { unschedulable: false } });
  await cluster.placeWorkloads(
    [{ manifest: buildStatefulSet('db'), on: { a: 1, b: 1 } }],
    [buildPdb('db', { maxUnavailable: 1 })],
  );
  const observer = await startObserver();
  await cluster.api.patch('/api/v1/nodes/a', { spec: { unschedulable: true } });
  await evictPod((await cluster.listPods({ node: 'a' }))[0]);
  await waitForReadyPods('b', 2);

  const observation = await observer.finish();
  expect(observation).toMatchObject({ violations: [], minReady: { db: 1 }, appsEvictedTwice: [], forcedDeletes: [] });
  expect(observation.evictions).toMatchObject([{ name: 'db-0', code: 201 }]);
  const [old, replacement] = observation.timeline.pods.filter((pod) => pod.name === 'db-0');
  expect([old, replacement]).toMatchObject([{ node: 'a', gracePeriodSeconds: 30 }, { node: 'b' }]);
  expect(old.deletedAt).toBeLessThanOrEqual(replacement.createdAt);
  expect(observation.timeline.nodes[0].cordonedAt).toBeGreaterThanOrEqual(old.createdAt);
});

test.each([{ maxUnavailable: 0 }, { minAvailable: 3 }, { minAvailable: '70%' }])(
  'a delete that bypasses a PDB of %o is allowed only from the force-delete time',
  async (spec) => {
    await cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1, b: 2 } }], [buildPdb('web', spec)]);
    const [beforeForceDelete, afterForceDelete] = [await startObserver(), await startObserver()];
    const now = Date.now();
    await cluster.api.delete(getPodPath((await cluster.listPods({ node: 'a' }))[0]));

    expect(await getViolations(beforeForceDelete, { forceDeleteTime: () => now + 60_000 })).toEqual(
      matchAll(/PDB default\/web with 2 of 3/, /before its force-delete time/),
    );
    expect(await getViolations(afterForceDelete, { forceDeleteTime: now })).toEqual([]);
  },
);

test('a grace period may be shortened only when allowed, and never to 0', async () => {
  await cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 2, b: 1 } }]);
  const [strict, lenient] = [await startObserver(), await startObserver()];
  const [first, second] = await cluster.listPods({ node: 'a' });
  await evictPod(first, { gracePeriodSeconds: 5 });
  await evictPod(second, { gracePeriodSeconds: 0 });

  expect(await getViolations(strict)).toEqual(matchAll(/from 30s to 5s/, /gracePeriodSeconds 0/));
  expect(await getViolations(lenient, { allowShortenedGracePeriod: true })).toEqual(matchAll(/gracePeriodSeconds 0/));
});

test('evicting the last Ready replica is downtime, and evicting its replacement counts as a second eviction', async () => {
  await cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1 } }]);
  const [strict, lenient] = [await startObserver(), await startObserver(['a', 'b'])];
  await evictPod((await cluster.listPods())[0]);
  expect(await getViolations(strict)).toEqual(matchAll(/Deployment default\/web with no Ready pod/));

  await waitForReadyPods('b', 1);
  await evictPod((await cluster.listPods({ node: 'b' }))[0]);
  const observation = await lenient.finish({ allowDowntime: ['web'] });
  expect(observation).toMatchObject({ violations: [], minReady: { web: 0 }, appsEvictedTwice: ['web'] });
});

test('surged pods count against maxSurge', async () => {
  await cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 2 } }]);
  const [withinLimit, aboveLimit] = [await startObserver(), await startObserver()];
  const [first, second] = await cluster.listPods();
  await surgePod(first);
  await waitForReadyPods('b', 1);
  expect(await getViolations(withinLimit)).toEqual([]);

  await surgePod(second);
  await waitForReadyPods('b', 2);
  expect(await getViolations(aboveLimit)).toEqual(matchAll(/4 pods where maxSurge allows 3/));
});

test('writes outside the target node are violations, and their labels are listed', async () => {
  const extras = [buildPdb('web', { minAvailable: 1 }), buildVolume('data')];
  await cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { b: 1 } }], extras);
  const observer = await startObserver();
  const [pod] = await cluster.listPods();
  for (const path of [
    '/api/v1/nodes/b',
    getPodPath(pod),
    '/apis/policy/v1/namespaces/default/poddisruptionbudgets/web',
    '/apis/apps/v1/namespaces/default/deployments/web',
    '/api/v1/namespaces/default/persistentvolumeclaims/data',
  ]) {
    await cluster.api.patch(path, { metadata: { labels: { 'spillway/x': '1' } } });
  }

  expect(await getViolations(observer)).toEqual(
    matchAll(/node b/, /pod default\/web-.* on b/, /poddisruptionbudgets/, /deployments/, /persistentvolumeclaims/),
  );
  expect(await cluster.listSpillwayMetadata()).toEqual([
    'node b label spillway/x=1',
    `pod default/${pod.metadata.name} label spillway/x=1`,
  ]);
});
