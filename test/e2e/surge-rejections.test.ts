// Surges in clusters whose admission control rejects or restricts the patch.
import { beforeEach, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { buildDeployment } from '../testenv/kubernetes/manifests.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import { EXECUTORS } from './manual-drain-fixture.ts';
import { readFixture } from './upgrade-fixture.ts';

const env = useTestEnvironment({ stack: {} });
const ABANDONED_SURGE = {
  outcome: 'disrupted',
  lost: [{ reason: 'Downtime', message: expect.stringContaining('rejected the surge patch') }],
};

const mutatePodUpdates = (patch) => env.cluster.addMutatingWebhook('injector.testenv.example', () => patch, 'UPDATE');

async function drainNode(flags, invariantOptions?) {
  const checkInvariants = await env.watchInvariants('a');
  const { report } = await env.runCli(['drain', 'a', '--json', '--timeout', '40s', ...flags]);
  const { writes, minReady } = await checkInvariants(invariantOptions);
  const patches = writes.filter(({ resource, verb }) => resource === 'pods' && verb === 'patch');
  return { node: report.nodes[0], patchCodes: patches.map(({ code }) => code), minReady };
}

beforeEach(async () => {
  await env.createGroup('workers', ['a', 'b'], { reconcile: false });
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1 } }]);
});

test('a surge patch that a mutating webhook makes invalid is sent once, and the pod is evicted', async () => {
  await mutatePodUpdates([{ op: 'add', path: '/spec/containers/-', value: { name: 'sidecar', image: 'simulated' } }]);

  const { node, patchCodes } = await drainNode([], { allowDowntime: ['web'] });

  expect(node).toMatchObject(ABANDONED_SURGE);
  expect(patchCodes).toEqual([422]);
});

test.for(EXECUTORS)('a surge patch that keeps failing with 500 is abandoned, $executor', async ({ executorFlags }) => {
  await mutatePodUpdates([{ op: 'remove', path: '/spec/missingField' }]);

  const { node, patchCodes } = await drainNode(['--surge-timeout', '4s', ...executorFlags], { allowDowntime: ['web'] });

  expect(node).toMatchObject(ABANDONED_SURGE);
  expect(patchCodes.slice(0, 2)).toEqual([500, 500]);
});

test('a surge patch that fails with 500 once is repeated', async () => {
  const patches = [[{ op: 'remove', path: '/spec/missingField' }]];
  await env.cluster.addMutatingWebhook('injector.testenv.example', () => patches.pop() ?? [], 'UPDATE');

  const { node, patchCodes, minReady } = await drainNode([]);

  expect([node.outcome, patchCodes, minReady.web]).toEqual(['clean', [500, 200], 1]);
});

// The control plane of the tests enables OwnerReferencesPermissionEnforcement, as OpenShift does.
test('OwnerReferencesPermissionEnforcement and the admission policies of release 0.1.0 accept the surge patch', async () => {
  const policies = parseAllDocuments(readFixture('rbac.yaml'))
    .map((document) => document.toJS())
    .filter(({ kind }) => kind.startsWith('ValidatingAdmissionPolicy'));
  expect(policies).not.toEqual([]);
  await env.cluster.apply(policies);

  const { node, patchCodes, minReady } = await drainNode([]);

  expect([node.outcome, patchCodes, minReady.web]).toEqual(['clean', [200], 1]);
});
