// Tests of simulator behavior whose failure would look like a product bug in the end-to-end tests.
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { runCommand, waitUntil } from '../processes.ts';
import { getPodPath } from './api.ts';
import { startCluster } from './cluster.ts';
import {
  buildBarePod,
  buildDaemonSet,
  buildDeployment,
  buildJob,
  buildMirrorPod,
  buildReplicationController,
  buildRollout,
  buildService,
  buildStatefulSet,
  buildVolume,
} from './manifests.ts';
import { getCondition, isReady } from './pod-state.ts';

let cluster;
beforeAll(async () => {
  cluster = await startCluster({
    authenticate: async (token) => (token === 'foreign' ? { username: 'visitor', groups: [] } : undefined),
  });
});
afterAll(() => cluster?.stop());
beforeEach(async () => {
  await cluster.reset();
  await Promise.all([cluster.addNode('a'), cluster.addNode('b')]);
});

const runKubectl = (kubeconfig, ...args) => runCommand('kubectl', ['--kubeconfig', kubeconfig, ...args]);
const drainNode = () => cluster.runKubectl(['drain', 'a', '--ignore-daemonsets', '--force', '--timeout=120s']);

test('users authenticate by token, certificate or webhook, and start with no permissions', async () => {
  const getListError = async (...args) => (await runKubectl(...args, 'get', '--raw', '/api/v1/nodes')).stderr;
  expect(await getListError(cluster.createKubeconfig())).toContain('User "spillway" cannot list');
  expect(await getListError(cluster.createKubeconfig({ user: 'eve', certificate: true }))).toContain(
    'User "eve" cannot list',
  );
  expect(await getListError(cluster.createKubeconfig(), '--token=foreign')).toContain('User "visitor" cannot list');
  expect(await getListError(cluster.createKubeconfig(), '--token=wrong')).toContain('must be logged in');
});

test('every kind of pod is placed, and a volume reattaches only after its detach time', async () => {
  await cluster.placeWorkloads(
    [
      { manifest: buildDeployment('web', { startMs: 60_000, minReadySeconds: 60 }), on: { a: 1, b: 2 } },
      { manifest: buildDeployment('broken', { crash: true, namespace: 'other' }), on: { a: 1 } },
      { manifest: buildStatefulSet('db', { pvcNames: ['data'] }), on: { a: 1 } },
      { manifest: buildJob('batch', { runMs: 100 }), on: { a: 1 } },
      { manifest: buildBarePod('bare'), on: { a: 1 } },
    ],
    [
      buildDaemonSet('agent'),
      buildMirrorPod('static', 'a'),
      buildService('web'),
      buildVolume('data', { detachMs: 1500 }),
    ],
  );
  expect(await cluster.listPods({ node: 'a' })).toHaveLength(7);
  expect((await cluster.getNode('a')).status.volumesInUse).toHaveLength(1);
  const slices = '/apis/discovery.k8s.io/v1/endpointslices?labelSelector=kubernetes.io/service-name=web';
  await waitUntil('three endpoints', async () => (await cluster.api.list(slices))[0].endpoints.length === 3);

  const observer = await cluster.startObserver();
  expect(await drainNode()).toMatchObject({ code: 0 });
  await waitUntil('db to move', async () => (await cluster.listPods({ app: 'db', node: 'b' })).some(isReady));
  const [old, replacement] = (await observer.finish()).timeline.pods.filter((pod) => pod.app === 'db');
  expect(replacement.readyAt - old.stoppedAt).toBeGreaterThan(1500);
  expect((await cluster.getNode('a')).status.volumesInUse).toBeUndefined();
});

test('a Rollout owns a ReplicaSet and has a scale subresource, and a reset removes both', async () => {
  await cluster.placeWorkloads([
    { manifest: buildRollout('canary'), on: { a: 1, b: 1 } },
    { manifest: buildReplicationController('legacy'), on: { a: 1 } },
  ]);
  const rollouts = '/apis/argoproj.io/v1alpha1/namespaces/default/rollouts';
  const [replicaSet] = await cluster.api.list('/apis/apps/v1/replicasets');
  expect(replicaSet.metadata.ownerReferences).toMatchObject([{ kind: 'Rollout', name: 'canary' }]);
  expect((await cluster.api.get(`${rollouts}/canary/scale`)).spec.replicas).toBe(2);
  expect((await cluster.listPods({ node: 'a' })).map(isReady)).toEqual([true, true]);

  await cluster.reset();
  expect([await cluster.api.list(rollouts), await cluster.listPods()]).toEqual([[], []]);
});

test('only the lease holder is Ready, and the lease passes on when it has stopped', async () => {
  const manifest = buildDeployment('operator', { leaderElected: true, stopMs: 1000 });
  await cluster.placeWorkloads([{ manifest, on: { a: 1, b: 1 } }]);
  const listReadyNodes = async () => (await cluster.listPods()).filter(isReady).map((pod) => pod.spec.nodeName);
  expect(await listReadyNodes()).toEqual(['a']);

  const observer = await cluster.startObserver();
  await drainNode();
  await expect.poll(listReadyNodes).toEqual(['b']);
  const { pods } = (await observer.finish()).timeline;
  const successor = pods.find((pod) => pod.node === 'b' && pod.readyAt);
  expect(successor.readyAt).toBeGreaterThanOrEqual(pods.find((pod) => pod.node === 'a').stoppedAt);
});

test.for([
  [{ pullMs: 200, initMs: 200, startupProbeMs: 200 }, ['ContainerCreating', 'PodInitializing', 'starting', 'ready']],
  [{ imagePullError: true }, ['ImagePullBackOff']],
  [{ crash: true }, ['CrashLoopBackOff']],
  [{ neverReady: true }, ['started']],
])('a Ready pod has a replacement with the behavior %j', async ([replacements, expectedStates]) => {
  await cluster.placeWorkloads([{ manifest: buildDeployment('web', { replacements }), on: { a: 1 } }]);
  expect((await cluster.listPods()).map(isReady)).toEqual([true]);
  function getContainerState(pod) {
    const [{ state, ready, started }] = pod.status.containerStatuses;
    if (ready) return 'ready';
    return state.waiting?.reason ?? (started ? 'started' : 'starting');
  }

  const observer = await cluster.startObserver();
  await drainNode();
  await waitUntil(
    'the last state',
    async () => getContainerState((await cluster.listPods({ node: 'b' }))[0]) === expectedStates.at(-1),
  );

  const pods = (await observer.finish()).history.map(({ object }) => object);
  const reported = pods.filter((pod) => pod.spec.nodeName === 'b' && pod.status.containerStatuses);
  expect(reported.map(getContainerState)).toEqual(expectedStates);
});

test('a pod stops when its shortened grace period ends, but only while its dependency runs', async () => {
  await cluster.placeWorkloads(
    [],
    [
      buildBarePod('slow', { node: 'a', stopMs: 600_000, gracePeriodSeconds: 600 }),
      buildBarePod('user', { node: 'a', dependsOnApp: 'csi' }),
    ],
  );
  const [slow, user] = await cluster.listPods();
  await Promise.all([cluster.api.delete(getPodPath(slow)), cluster.api.delete(getPodPath(user))]);
  await cluster.api.delete(getPodPath(slow), { gracePeriodSeconds: 1 });
  await waitUntil('pod slow to be deleted', async () => (await cluster.listPods({ app: 'slow' })).length === 0);
  expect(await cluster.listPods({ app: 'user' })).toHaveLength(1);

  await cluster.apply(buildBarePod('csi', { node: 'a' }));
  await waitUntil('pod user to be deleted', async () => (await cluster.listPods({ app: 'user' })).length === 0);
});

test('a node becomes unreachable, reboots with a new boot ID, and is deleted with its pods', async () => {
  await cluster.placeWorkloads([{ manifest: buildBarePod('bare'), on: { a: 1 } }]);
  const { bootID } = (await cluster.getNode('a')).status.nodeInfo;
  await cluster.killKubelet('a');
  expect(getCondition(await cluster.getNode('a'), 'Ready').status).toBe('Unknown');
  expect((await cluster.listPods()).some(isReady)).toBe(false);

  await cluster.rebootNode('a', { downMs: 0 });
  expect((await cluster.getNode('a')).status.nodeInfo.bootID).not.toBe(bootID);
  await waitUntil('the pod to be Ready', async () => (await cluster.listPods()).some(isReady));

  await cluster.removeNode('a');
  expect([await cluster.getNode('a'), await cluster.listPods()]).toEqual([undefined, []]);
});

test('a running kubelet restores the Ready condition that the node lifecycle controller cleared', async () => {
  await cluster.placeWorkloads([{ manifest: buildBarePod('bare'), on: { a: 1 } }]);
  const [pod] = await cluster.listPods();

  const patchedPod = await cluster.api.strategicPatch(`${getPodPath(pod)}/status`, {
    status: { conditions: [{ type: 'Ready', status: 'False' }] },
  });

  expect(isReady(patchedPod)).toBe(false);
  await expect.poll(async () => (await cluster.listPods()).map(isReady)).toEqual([true]);
});

test('a webhook denies evictions with its own message', async () => {
  await cluster.placeWorkloads([{ manifest: buildBarePod('bare'), on: { a: 1 } }]);
  const webhook = await cluster.addValidatingWebhook({ review: () => ({ code: 500, message: 'not the primary' }) });
  expect((await drainNode()).stderr).toContain('not the primary');
  await webhook.remove();
  expect(await drainNode()).toMatchObject({ code: 0 });
});

test('the proxy forwards, rejects, drops and repeats requests, and can be stopped', async () => {
  const proxy = await cluster.startProxy();
  const kubeconfig = cluster.createKubeconfig({ groups: ['system:masters'], server: proxy.endpoint });
  const path = '/api/v1/namespaces/default/configmaps';
  async function createConfigMap(fault) {
    await cluster.api.delete(path);
    proxy.intercept(({ method }) => (method === 'POST' ? fault : undefined));
    const input = JSON.stringify({ metadata: { generateName: 'sent-' } });
    const { code } = await runCommand('kubectl', ['--kubeconfig', kubeconfig, 'create', '--raw', path, '-f', '-'], {
      input,
    });
    return { code, created: (await cluster.api.list(path)).length };
  }
  expect(await createConfigMap(undefined)).toEqual({ code: 0, created: 1 });
  expect(await createConfigMap({ status: 503, body: 'later' })).toEqual({ code: 1, created: 0 });
  expect(await createConfigMap('reset')).toEqual({ code: 1, created: 0 });
  expect(await createConfigMap('lose-response')).toEqual({ code: 1, created: 1 });
  expect(await createConfigMap('repeat')).toEqual({ code: 0, created: 2 });

  const watch = runKubectl(kubeconfig, 'get', '--raw', '/api/v1/nodes?watch=true');
  await new Promise((resolve) => watch.child.stdout.once('data', resolve));
  proxy.stop();
  await watch;
  expect(await createConfigMap(undefined)).toEqual({ code: 1, created: 0 });
  await proxy.start();
  expect(await createConfigMap(undefined)).toEqual({ code: 0, created: 1 });
});
