// Which VolumeAttachments a drain waits for, and for how long.
import { beforeEach, expect, test } from 'vitest';
import { buildStatefulSet, buildVolume } from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import { captureStderr, EXECUTORS } from './manual-drain-fixture.ts';

const env = useTestEnvironment({ stack: {} });
const ATTACHMENTS = '/apis/storage.k8s.io/v1/volumeattachments';
const NEVER_MS = 3_600_000;

const listAttachedVolumes = async () =>
  (await env.cluster.api.list(ATTACHMENTS))
    .filter(({ spec }) => spec.nodeName === 'a')
    .map(({ spec }) => spec.source.persistentVolumeName);
const placeDatabase = (detachMs) =>
  env.cluster.placeWorkloads(
    [{ manifest: buildStatefulSet('db', { pvcNames: ['data'] }), on: { a: 1 } }],
    [buildVolume('data', { detachMs })],
  );

async function drainNode(...flags) {
  const checkInvariants = await env.watchInvariants('a');
  const { code, stderr, report } = await env.runCli(['drain', 'a', '--json', ...flags]);
  await checkInvariants();
  expect(code, stderr).toBe(0);
  return report.nodes[0];
}

beforeEach(() => env.createGroup('workers', ['a', 'b'], { reconcile: false }));

test('a VolumeAttachment that no evicted pod used does not hold the node', async () => {
  await placeDatabase(1000);
  await env.cluster.apply([
    buildVolume('orphan', { detachMs: NEVER_MS }),
    {
      apiVersion: 'storage.k8s.io/v1',
      kind: 'VolumeAttachment',
      metadata: { name: 'orphan' },
      spec: { attacher: 'csi.testenv.example', nodeName: 'a', source: { persistentVolumeName: 'orphan' } },
    },
  ]);

  const { lost } = await drainNode('--timeout', '30s');

  expect(lost.map(({ reason }) => reason)).toEqual(['Downtime']);
  expect(await listAttachedVolumes()).toEqual(['orphan']);
});

test.for(EXECUTORS)('a detach that never ends is reported after the class 3 timeout, $executor', async (executor) => {
  await placeDatabase(NEVER_MS);

  const { lost } = await drainNode('--timeout', '60s', '--surge-timeout', '4s', ...executor.executorFlags);

  expect(lost).toMatchObject([
    { reason: 'Downtime' },
    { pod: 'default/db-0', reason: 'VolumeAttached', message: expect.stringContaining('PersistentVolume data') },
  ]);
});

test('the wait for a detach ends before the deadline, so that it cannot abort the drain', async () => {
  await env.cluster.placeWorkloads(
    [{ manifest: buildStatefulSet('db', { pvcNames: ['data'], stopMs: 9000 }), on: { a: 1 } }],
    [buildVolume('data', { detachMs: NEVER_MS })],
  );

  const { lost } = await drainNode('--timeout', '13s');

  expect(lost.map(({ reason }) => reason)).toContain('VolumeAttached');
});

test('a run that continues a killed drain waits for the volumes of the pods that it evicted', async () => {
  await placeDatabase(8000);
  const killedRun = env.runCli(['drain', 'a']);
  await captureStderr(killedRun).waitForText('waiting for PersistentVolume data to detach');
  killedRun.child.kill('SIGKILL');
  await killedRun;
  await waitUntil('node a to be empty', async () => (await env.cluster.listPods({ node: 'a' })).length === 0);

  const { code, stderr } = await env.runCli(['drain', 'a']);

  expect([code, await listAttachedVolumes()], stderr).toEqual([0, []]);
});
