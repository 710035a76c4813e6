// Changes to the node, the cluster or the lease that happen after a manual action has passed its checks.
import { expect, test } from 'vitest';
import { buildBarePod, buildDeployment, buildStatefulSet, buildVolume } from '../testenv/kubernetes/manifests.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import {
  captureStderr,
  getAwsCalls,
  getOutcomes,
  listCordonedNodes,
  placePdbBlockedPod,
} from './manual-drain-fixture.ts';

const env = useTestEnvironment({ aws: {} });

/** Starts a command whose drain of node a is blocked until `relaxPdb`. */
async function startBlockedRun(...args) {
  await env.createGroup('workers', ['a', 'b', 'c'], { reconcile: false });
  const relaxPdb = await placePdbBlockedPod(env, 'a');
  const checkInvariants = await env.watchInvariants('a', 'b');
  const run = env.runCli([...args, '--json']);
  const { waitForText } = captureStderr(run);
  await waitForText('a  blocked');
  return { run, relaxPdb, waitForText, checkInvariants };
}

test('a pod without an owner that arrives during the drain is not evicted', async () => {
  const { run, relaxPdb, waitForText, checkInvariants } = await startBlockedRun('replace', 'a');

  await env.cluster.apply([buildBarePod('late', { node: 'a' })]);
  await relaxPdb();
  await waitForText('arrived during the drain');
  run.child.kill('SIGINT');
  const { report } = await run;

  await checkInvariants();
  expect(getOutcomes(report)).toEqual(['a aborted']);
  expect(await env.cluster.listPods({ app: 'late' })).toHaveLength(1);
});

test('a local PersistentVolume that is bound during the drain prevents the termination', async () => {
  const { run, relaxPdb, checkInvariants } = await startBlockedRun('replace', 'a');

  await env.cluster.placeWorkloads([], [buildVolume('late', { localNode: 'a' })]);
  await expect
    .poll(async () => (await env.cluster.api.get('/api/v1/persistentvolumes/late')).status.phase)
    .toBe('Bound');
  await relaxPdb();
  const { report } = await run;

  await checkInvariants();
  expect(report.nodes).toMatchObject([
    { outcome: 'failed', summary: expect.stringContaining('local PersistentVolume late') },
  ]);
  expect([getAwsCalls(env, 'TerminateInstanceInAutoScalingGroup'), await listCordonedNodes(env)]).toEqual([[], []]);
});

test('a rollout stops at a target that another run has taken over', async () => {
  const { run, relaxPdb, checkInvariants } = await startBlockedRun('maintain', 'a', 'b', '--exec', 'true');

  await env.runCli(['uncordon', 'b', '--take-over']);
  await relaxPdb();
  const { report } = await run;

  await checkInvariants();
  expect(getOutcomes(report)).toEqual(['a disrupted', 'b aborted']);
});

test('restart restores the node when AWS denies the reboot', async () => {
  await env.createGroup('workers', ['a', 'b'], { reconcile: false });
  env.aws.intercept(({ action }) =>
    action === 'RebootInstances'
      ? { status: 403, code: 'UnauthorizedOperation', message: 'no ec2:RebootInstances' }
      : undefined,
  );

  const { report } = await env.runCli(['restart', 'a', '--json']);

  expect(report.nodes).toMatchObject([
    { outcome: 'failed', summary: expect.stringContaining('no ec2:RebootInstances') },
  ]);
  expect(await listCordonedNodes(env)).toEqual([]);
});

test('a replacement that an exceeded ResourceQuota rejects is a disruption, as planned', async () => {
  await env.addNodes('a', 'b');
  const quota = {
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { name: 'pods', namespace: 'default' },
    spec: { hard: { pods: '1' } },
  };
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1, b: 1 } }]);
  await env.cluster.apply([quota]);
  await expect
    .poll(async () => (await env.cluster.api.get('/api/v1/namespaces/default/resourcequotas/pods')).status.used)
    .toEqual({ pods: '2' });
  const planned = await env.runCli(['plan', 'a', '--json']);
  const checkInvariants = await env.watchInvariants('a');

  const { report } = await env.runCli(['drain', 'a', '--json']);

  await checkInvariants();
  for (const { nodes } of [planned.report, report])
    expect(nodes[0].disruptions).toMatchObject([{ workload: 'Deployment default/web', reason: 'NotRecreated' }]);
});

test('a last replica is not held for capacity that a placeholder pod reserves', async () => {
  await Promise.all(['a', 'b'].map((name) => env.cluster.addNode(name, { capacity: { cpu: '1' } })));
  const containers = [{ name: 'main', image: 'simulated', resources: { requests: { cpu: '1' } } }];
  await env.cluster.apply([
    { apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', metadata: { name: 'placeholder' }, value: -1 },
  ]);
  await env.cluster.placeWorkloads([
    { manifest: buildStatefulSet('db', { podSpec: { containers } }), on: { a: 1 } },
    {
      manifest: buildDeployment('reserve', { podSpec: { containers, priorityClassName: 'placeholder' } }),
      on: { b: 1 },
    },
  ]);
  const checkInvariants = await env.watchInvariants('a');

  const { report } = await env.runCli(['drain', 'a', '--json']);

  await checkInvariants();
  expect(report.nodes[0].disruptions).toMatchObject([{ workload: 'StatefulSet default/db', reason: 'Downtime' }]);
  await expect.poll(async () => (await env.cluster.listPods({ app: 'db' }))[0]?.spec.nodeName).toBe('b');
});
