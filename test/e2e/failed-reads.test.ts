// A read that always fails, or an object that cannot be converted, does not stop a drain.
import { expect, test } from 'vitest';
import { buildDeployment, buildService, buildVolume } from '../testenv/kubernetes/manifests.ts';
import { getAppLabels, useTestEnvironment } from './environment-fixture.ts';
import { getOutcomes } from './manual-drain-fixture.ts';

const env = useTestEnvironment();
const SERVER_ERROR = { status: 500, body: 'injected' };
const LOAD_BALANCER_FLAGS = ['--leave-load-balancers', '--load-balancer-delay', '1s'];

const runDrain = (...flags) => env.runCli(['drain', 'a', '--json', '--timeout', '60s', ...flags]);

/** Responds with a 500 to each request whose decoded path matches one of `patterns`. Returns those that never did. */
function failRequests(...patterns) {
  const unmatched = new Set(patterns);
  env.interceptKubernetes(({ path }) => {
    const pattern = patterns.find((each) => each.test(decodeURIComponent(path.replaceAll('+', ' '))));
    unmatched.delete(pattern);
    return pattern && SERVER_ERROR;
  });
  return unmatched;
}

test.each([
  [
    'Events, access reviews, VolumeAttachments, Ingresses and unscheduled pods',
    [/events/, /selfsubjectaccessreviews/, /volumeattachments/, /ingresses/, /spec\.nodeName=&/],
    [],
  ],
  ['Services, watches and the list of nodes', [/services/, /watch=true/, /nodes\?/], []],
  ['replacement pods', [/pods\?labelSelector=pod-template-hash in/], ['Unverified']],
])('a drain finishes although every request for %s fails', async (_, patterns, expectedImpacts) => {
  await env.addNodes('a', 'b');
  await env.cluster.placeWorkloads(
    [{ manifest: buildDeployment('api', { stopMs: 300, pvcNames: ['data'] }), on: { a: 1, b: 1 } }],
    [buildService('api', { type: 'NodePort' }), ...buildVolume('data', { accessMode: 'ReadWriteMany' })],
  );
  const checkInvariants = await env.watchInvariants('a');
  const unmatchedPatterns = failRequests(...patterns);

  const { report, stderr } = await runDrain(...LOAD_BALANCER_FLAGS);

  await checkInvariants();
  expect(getOutcomes(report), stderr).toEqual(['a clean']);
  expect(report.nodes[0].lost.map(({ reason }) => reason)).toEqual(expectedImpacts);
  expect([...unmatchedPatterns]).toEqual([]);
});

test("a failing read in one namespace holds only that namespace's last replica, until it succeeds", async () => {
  await env.addNodes('a', 'b');
  await env.cluster.apply([{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'failing' } }]);
  await env.cluster.placeWorkloads([
    { manifest: buildDeployment('web'), on: { a: 1 } },
    { manifest: buildDeployment('held', { namespace: 'failing' }), on: { a: 1 } },
  ]);
  const checkInvariants = await env.watchInvariants('a');
  failRequests(/namespaces\/failing\/networkpolicies/);

  const running = runDrain();
  const listApps = async () => getAppLabels(await env.cluster.listPods({ node: 'a' }));
  await expect.poll(listApps, { timeout: 30_000 }).toEqual(['held']);
  env.interceptKubernetes();
  const { report } = await running;

  await checkInvariants();
  expect(getOutcomes(report)).toEqual(['a clean']);
});

test('a last replica whose reads never succeed is evicted after the class 3 timeout, and reported', async () => {
  await env.addNodes('a', 'b');
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1 } }]);
  const checkInvariants = await env.watchInvariants('a');
  failRequests(/replicasets/, /services/);

  const { code, report, stderr } = await runDrain('--surge-timeout', '1s');

  await checkInvariants({ allowDowntime: ['web'] });
  expect([code, getOutcomes(report)], stderr).toEqual([0, ['a disrupted']]);
});

test('a pod whose volumes cannot be converted needs consent, and is then evicted and waited for', async () => {
  await env.addNodes('a', 'b');
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('api', { stopMs: 1500 }), on: { a: 1, b: 1 } }]);
  // Without watches, Spillway sees the pod only in the corrupted lists.
  env.interceptKubernetes(async ({ method, path }) => {
    if (method !== 'GET' || !path.includes('/pods?')) return undefined;
    if (path.includes('watch=true')) return SERVER_ERROR;
    const body = await env.cluster.api.get(path);
    for (const { spec } of body.items) if (spec.nodeName === 'a') spec.volumes = 7;
    return { status: 200, body };
  });

  const refused = await runDrain();
  expect([refused.code, refused.stderr]).toEqual([1, expect.stringContaining('--delete-emptydir-data')]);

  const { report, stderr } = await runDrain('--delete-emptydir-data');
  expect(report.nodes, stderr).toMatchObject([{ outcome: 'clean', moved: 1 }]);
  expect(await env.cluster.listPods({ node: 'a' })).toEqual([]);
});
