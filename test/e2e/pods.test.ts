// How each kind of pod is drained, and what a drain changes on its node.
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeEach, expect, test } from 'vitest';
import {
  buildBarePod,
  buildDaemonSet,
  buildDeployment,
  buildJob,
  buildService,
  buildStatefulSet,
  buildVolume,
} from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';
import { getAppLabels, getBlockerReasons, getPodNames, useTestEnvironment } from './environment-fixture.ts';
import { interruptOnEvent } from './interrupt-fixture.ts';
import { captureStderr } from './manual-drain-fixture.ts';
import { usePlanFixture } from './plan-fixture.ts';

const env = useTestEnvironment();
const { planAndDrain, runPlan, waitForEvent } = usePlanFixture(env);
const EXCLUDE_LABEL = 'node.kubernetes.io/exclude-from-external-load-balancers';
const findPodOnNodeA = (timeline, app) => timeline.pods.find((pod) => pod.app === app && pod.node === 'a');

beforeEach(() => env.addNodes('a', 'b'));

test('a pod that requests `memory: 1.125G` is drained', async () => {
  const resources = { requests: { memory: '1.125G', cpu: '1e-1' }, limits: { memory: '+1.5e9' } };
  const podSpec = { containers: [{ name: 'main', image: 'simulated', resources }] };
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web', { podSpec }), on: { a: 1 } }]);
  const [pod] = await env.cluster.listPods({ node: 'a' });
  expect(pod.spec.containers[0].resources.requests.memory, 'the stored form').toBe('1.125G');

  const { node, evictions } = await planAndDrain();

  expect([node.outcome, evictions.length]).toEqual(['clean', 1]);
});

test('a pod that tolerates every taint is evicted last and only once, and its return is reported', async () => {
  const affinity = {
    nodeAffinity: {
      preferredDuringSchedulingIgnoredDuringExecution: [
        { weight: 100, preference: { matchFields: [{ key: 'metadata.name', operator: 'In', values: ['a'] }] } },
      ],
    },
  };
  await env.cluster.placeWorkloads([
    {
      manifest: buildDeployment('tolerant', {
        stopMs: 1000,
        podSpec: { tolerations: [{ operator: 'Exists' }], affinity },
      }),
      on: { a: 1, b: 1 },
    },
    { manifest: buildDeployment('web', { stopMs: 600 }), on: { a: 1, b: 1 } },
  ]);

  const { node, evictions, timeline } = await planAndDrain();

  expect(node).toMatchObject({ outcome: 'clean', lost: [{ reason: 'Returned' }] });
  expect(evictions.map(({ name }) => name.split('-')[0])).toEqual(['web', 'tolerant']);
  expect(findPodOnNodeA(timeline, 'tolerant').deletionStartedAt).toBeGreaterThanOrEqual(
    findPodOnNodeA(timeline, 'web').deletedAt,
  );
  expect(getAppLabels(await env.cluster.listPods({ node: 'a' }))).toEqual(['tolerant']);
});

test('a system-cluster-critical pod is evicted after the pods that depend on it', async () => {
  await env.cluster.placeWorkloads([
    {
      manifest: buildDeployment('storage', { podSpec: { priorityClassName: 'system-cluster-critical' } }),
      on: { a: 1, b: 1 },
    },
    { manifest: buildDeployment('web', { dependsOnApp: 'storage', stopMs: 600 }), on: { a: 2, b: 1 } },
  ]);

  const { node, evictions, plan } = await planAndDrain();

  expect(node.outcome).toBe('clean');
  expect(evictions.map(({ name }) => name.split('-')[0])).toEqual(['web', 'web', 'storage']);
  expect(plan.steps.at(-1).pod).toContain('storage');
});

test('--evict-daemon-sets evicts DaemonSet pods last, and only once', async () => {
  await env.cluster.placeWorkloads(
    [{ manifest: buildDeployment('web', { dependsOnApp: 'logs' }), on: { a: 1, b: 1 } }],
    [buildDaemonSet('logs')],
  );

  const { node, evictions } = await planAndDrain({ flags: ['--evict-daemon-sets'] });

  expect(node).toMatchObject({ outcome: 'clean', lost: [] });
  expect(evictions.map(({ name }) => name.split('-')[0])).toEqual(['web', 'logs']);
});

test('a Job with karpenter.sh/do-not-disrupt runs to completion while the other pods are evicted', async () => {
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1, b: 1 } }]);
  await env.cluster.placeWorkloads([
    { manifest: buildJob('report', { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } }), on: { a: 1 } },
  ]);

  const { node, plan, timeline } = await planAndDrain({
    async duringDrain() {
      await waitForEvent('JobRunning');
      await waitUntil(
        'the other pods to be evicted',
        async () => getAppLabels(await env.cluster.listPods({ node: 'a' })).join() === 'report',
      );
      const [name] = getPodNames(await env.cluster.listPods({ app: 'report' }));
      await env.cluster.api.patch(`/api/v1/namespaces/default/pods/${name}/status`, {
        status: { phase: 'Succeeded' },
      });
    },
  });

  expect(getBlockerReasons(plan)).toEqual(['JobRunning']);
  expect(node).toMatchObject({ outcome: 'clean', lost: [] });
  expect(timeline.pods.filter(({ app }) => app === 'report')).toHaveLength(1);
});

test('Cluster Autoscaler and Cluster API opt-outs block or skip a pod, unless --no-honor-opt-outs is set', async () => {
  const buildPlacement = (name, options) => ({ manifest: buildDeployment(name, options), on: { a: 1, b: 1 } });
  await env.cluster.placeWorkloads([
    buildPlacement('autoscaler', {
      annotations: { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'On-Completion' },
    }),
    buildPlacement('capi-skip', { labels: { 'cluster.x-k8s.io/drain': 'skip' } }),
    buildPlacement('capi-wait', { labels: { 'cluster.x-k8s.io/drain': 'wait-completed' } }),
    buildPlacement('own-skip', { annotations: { 'spillway/drain': 'skip' } }),
  ]);

  const withOptOuts = await planAndDrain(interruptOnEvent(env, 'OptedOut'));
  const withoutOptOuts = await planAndDrain({ flags: ['--no-honor-opt-outs'] });

  expect([withOptOuts.evictions, getBlockerReasons(withOptOuts.node)]).toEqual([[], ['OptedOut', 'OptedOut']]);
  expect(withoutOptOuts.node.outcome).toBe('clean');
  expect(getAppLabels(await env.cluster.listPods({ node: 'a' }))).toEqual(['own-skip']);
});

test('a drain does not wait for an unreachable kubelet, and does not taint its node out-of-service', async () => {
  await env.cluster.placeWorkloads(
    [
      { manifest: buildDeployment('web'), on: { a: 1 } },
      { manifest: buildStatefulSet('db', { pvcNames: ['data'] }), on: { a: 1 } },
    ],
    [buildVolume('data')],
  );
  await env.cluster.killKubelet('a');

  const { node, evictions } = await planAndDrain({ flags: ['--timeout', '20s'] });

  expect(node).toMatchObject({ outcome: 'forced', forced: [{ reason: 'Unconfirmed' }, { reason: 'Unconfirmed' }] });
  expect(evictions).toHaveLength(2);
  expect((await env.cluster.getNode('a')).spec.taints.map(({ key }) => key)).not.toContain(
    'node.kubernetes.io/out-of-service',
  );
});

test('a drain waits for the volume of an evicted pod to detach, and not for that of a DaemonSet pod', async () => {
  await env.cluster.placeWorkloads(
    [{ manifest: buildStatefulSet('db', { pvcNames: ['data'] }), on: { a: 1 } }],
    [
      buildVolume('data', { detachMs: 10_000 }),
      buildVolume('logs', { accessMode: 'ReadWriteMany' }),
      buildDaemonSet('logs', { pvcNames: ['logs'] }),
    ],
  );

  const { node, stderr } = await planAndDrain();

  expect(node.outcome).toBe('disrupted');
  expect(stderr).toContain('waiting for PersistentVolume data to detach');
  const attachments = await env.cluster.api.list('/apis/storage.k8s.io/v1/volumeattachments');
  expect(
    attachments.filter(({ spec }) => spec.nodeName === 'a').map(({ spec }) => spec.source.persistentVolumeName),
  ).toEqual(['logs']);
});

test('plan and the report list the pods that a local or zonal PersistentVolume makes unschedulable', async () => {
  await env.cluster.runKubectl(['label', '--overwrite', 'node', 'a', 'topology.kubernetes.io/zone=isolated']);
  const buildPlacementWithPvc = (name) => ({ manifest: buildStatefulSet(name, { pvcNames: [name] }), on: { a: 1 } });
  await env.cluster.placeWorkloads(
    [buildPlacementWithPvc('local'), buildPlacementWithPvc('zonal'), buildPlacementWithPvc('free')],
    [buildVolume('local', { localNode: 'a' }), buildVolume('zonal', { zone: 'isolated' }), buildVolume('free')],
  );

  const clusterPlan = (await runPlan('--json')).report.nodes;
  const { node, plan } = await planAndDrain();

  for (const { lost } of [node, plan, clusterPlan.find(({ name }) => name === 'a')])
    expect(lost.map(({ pod, reason }) => `${pod} ${reason}`).sort()).toEqual([
      'default/free-0 Downtime',
      ...['local', 'zonal'].flatMap((name) =>
        ['Downtime', 'NowhereToGo', 'Unschedulable'].map((reason) => `default/${name}-0 ${reason}`),
      ),
    ]);
});

test('a pod with any ownerReference is evicted, and a pod with none requires --force', async () => {
  const [owner] = await env.cluster.apply([
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'operated', namespace: 'default' } },
  ]);
  const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'operated', uid: owner.metadata.uid }];
  await env.cluster.placeWorkloads([
    { manifest: buildBarePod('operated', { ownerReferences }), on: { a: 1 } },
    { manifest: buildBarePod('unowned'), on: { a: 1 } },
  ]);

  const withoutForce = await planAndDrain();
  const withForce = await planAndDrain({ flags: ['--force'] });

  expect([withoutForce.code, withoutForce.writes, withoutForce.plan.outcome]).toEqual([1, [], 'refused']);
  expect(withoutForce.stderr).toContain(
    'pods with no owner would not be recreated: default/unowned. Fix: delete them yourself, or pass --force',
  );
  expect(withForce.node).toMatchObject({
    outcome: 'clean',
    moved: 2,
  });
  expect(withForce.node.lost.map(({ pod, reason }) => `${pod} ${reason}`).sort()).toEqual([
    'default/operated NoController',
    'default/unowned NoOwner',
  ]);
});

test('a pod that the scheduler binds after the cordon is evicted', async () => {
  // No scheduler has this name, so the test controls when each pod is bound.
  const unscheduledDeployment = buildDeployment('late', { replicas: 3, podSpec: { schedulerName: 'slow' } });
  await env.cluster.apply([unscheduledDeployment]);
  const podNames = await waitUntil('three unscheduled pods', async () => {
    const pods = await env.cluster.listPods({ app: 'late' });
    return pods.length === 3 && getPodNames(pods);
  });
  const bindPod = (name, node) =>
    env.cluster.api.post(`/api/v1/namespaces/default/pods/${name}/binding`, {
      metadata: { name },
      target: { name: node },
    });

  const { node, evictions } = await planAndDrain({
    async duringDrain(cliRun) {
      await captureStderr(cliRun).waitForText('waiting for the scheduler');
      await bindPod(podNames[0], 'b');
      await waitUntil(
        'one replica to be Running',
        async () => (await env.cluster.listPods({ node: 'b' }))[0].status.phase === 'Running',
      );
      await Promise.all(podNames.slice(1).map((name) => bindPod(name, 'a')));
    },
  });

  expect([node.outcome, evictions.length]).toEqual(['clean', 2]);
  expect(await env.cluster.listPods({ node: 'a' })).toEqual([]);
});

test('a Deployment that kube-scheduler is binding during the cordon leaves no pod on the node', async () => {
  const createDeployment = () => env.cluster.apply([buildDeployment('burst', { replicas: 60, stopMs: 0 })]);
  let burst;
  env.interceptKubernetes(async ({ method }) => {
    if (method !== 'PATCH') return;
    burst ??= createDeployment().then(() =>
      waitUntil('the first pod to be bound to a', async () => (await env.cluster.listPods({ node: 'a' })).length > 0),
    );
    await burst;
  });

  const { node } = await planAndDrain({ compareWithPlan: false });

  await waitUntil(
    'all 60 pods to be bound to b',
    async () => (await env.cluster.listPods({ node: 'b' })).length === 60,
  );
  expect([node.outcome, await env.cluster.listPods({ node: 'a' })]).toEqual(['clean', []]);
});

test('a finalizer on a terminated pod is reported and not removed', async () => {
  await env.cluster.placeWorkloads([
    { manifest: buildBarePod('held', { finalizers: ['example.com/backup'] }), on: { a: 1 } },
  ]);

  const { node } = await planAndDrain({ flags: ['--force'], compareWithPlan: false });

  expect(node.outcome).toBe('clean');
  expect(node.lost.find(({ reason }) => reason === 'Finalizers').message).toContain('example.com/backup');
  expect((await env.cluster.listPods({ node: 'a' }))[0].metadata.finalizers).toEqual(['example.com/backup']);
});

test('--leave-load-balancers sets the exclusion label, and waits for --load-balancer-delay', async () => {
  await env.cluster.placeWorkloads(
    [{ manifest: buildDeployment('web'), on: { a: 1, b: 1 } }],
    [buildService('web', { type: 'LoadBalancer' })],
  );

  const { stderr } = await planAndDrain({ flags: ['--leave-load-balancers', '--load-balancer-delay', '6s'] });

  expect(stderr).toContain('waiting for the load balancer of Service default/web');
  expect((await env.cluster.getNode('a')).metadata.labels[EXCLUDE_LABEL]).toBe('true');
  await env.runCli(['uncordon', 'a']);
  expect((await env.cluster.getNode('a')).metadata.labels).not.toHaveProperty([EXCLUDE_LABEL]);
  expect(await env.cluster.listSpillwayMetadata()).toEqual([]);
});

test('--load-balancer-delay also applies when Services cannot be listed', async () => {
  env.interceptKubernetes(({ path }) => (path.includes('/services') ? { status: 500, body: 'no' } : undefined));

  const { stderr } = await planAndDrain({ flags: ['--leave-load-balancers', '--load-balancer-delay', '6s'] });

  expect(stderr).toContain('waiting for the load balancer of any Service');
});

test('an aborted drain keeps a pre-existing exclusion label and taint', async () => {
  await env.cluster.runKubectl(['label', 'node', 'a', `${EXCLUDE_LABEL}=mine`]);
  await env.cluster.runKubectl(['taint', 'node', 'a', 'example.com/special:PreferNoSchedule']);
  await env.cluster.placeWorkloads([
    { manifest: buildDeployment('web', { annotations: { 'spillway/drain': 'wait' } }), on: { a: 1 } },
  ]);

  const { node } = await planAndDrain({ ...interruptOnEvent(env, 'OptedOut'), flags: ['--leave-load-balancers'] });

  const { metadata, spec } = await env.cluster.getNode('a');
  expect([node.outcome, metadata.labels[EXCLUDE_LABEL]]).toEqual(['aborted', 'mine']);
  expect(spec.taints).toContainEqual({ key: 'example.com/special', effect: 'PreferNoSchedule' });
});

test('a default drain leaves only the cordon, so kubectl uncordon fully restores the node', async () => {
  await env.cluster.placeWorkloads(
    [{ manifest: buildDeployment('web'), on: { a: 1, b: 1 } }],
    [buildService('web', { type: 'LoadBalancer' })],
  );
  const originalMetadata = (await env.cluster.getNode('a')).metadata;

  await planAndDrain();

  const { metadata, spec } = await env.cluster.getNode('a');
  expect([metadata.labels, metadata.annotations, spec.unschedulable]).toEqual([
    originalMetadata.labels,
    originalMetadata.annotations,
    true,
  ]);
});

test('at most batchSize evictions are in flight, over one connection', async () => {
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 12, b: 1 } }]);
  let [inFlight, maxInFlight] = [0, 0];
  env.interceptKubernetes(async ({ path }) => {
    if (!path.endsWith('/eviction')) return;
    maxInFlight = Math.max(maxInFlight, ++inFlight);
    await waitUntil('a full batch of evictions', () => maxInFlight >= 3);
    // Gives an eviction beyond the limit time to arrive.
    await sleep(150);
    inFlight -= 1;
  });
  const { connectionCount } = env.proxy;

  const { node } = await planAndDrain({ flags: ['--batch-size', '3'] });

  expect([node.moved, maxInFlight, env.proxy.connectionCount - connectionCount]).toEqual([12, 3, 1]);
});

test('kubectl uncordon aborts a manual drain', async () => {
  await env.cluster.placeWorkloads([
    { manifest: buildDeployment('web', { annotations: { 'spillway/drain': 'wait' } }), on: { a: 1 } },
  ]);

  const { node } = await planAndDrain({
    duringDrain: () => waitForEvent('OptedOut').then(() => env.cluster.runKubectl(['uncordon', 'a'])),
  });

  expect(node).toMatchObject({ outcome: 'aborted', summary: expect.stringContaining('the node was uncordoned') });
});
