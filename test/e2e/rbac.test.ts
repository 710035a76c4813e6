// The requests that the ClusterRole and the admission policies of `spillway rbac` allow, on a real API server.
import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { applyRbac } from '../testenv/environment.ts';
import { createApiClient } from '../testenv/kubernetes/api.ts';
import { startCluster } from '../testenv/kubernetes/cluster.ts';
import { buildDeployment } from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';

const NODE_PATH = '/api/v1/nodes/a';
const FOREIGN_TAINT = { key: 'example.com/special', effect: 'NoSchedule' };
const OUT_OF_SERVICE = 'node.kubernetes.io/out-of-service';
let spillwayClient;
let cluster;
const pods = {};

/** A dry run passes through authorization and admission, and changes nothing for the next case. */
const patchDryRun = (path, patch) => spillwayClient.patch(`${path}?dryRun=All`, patch);
const getDecision = (request) =>
  request.then(
    () => 'allowed',
    ({ status, message }) => (/Spillway may/.test(message) ? 'denied' : status === 403 ? 'forbidden' : message),
  );
const buildSurgePatch = ({ hash, deploymentRef }) => ({
  labels: { 'pod-template-hash': null },
  annotations: { 'spillway/surged': hash },
  ownerReferences: [deploymentRef],
});
const buildSurgeRevertPatch = ({ hash }) => ({
  labels: { 'pod-template-hash': hash },
  annotations: { 'spillway/surged': null },
  ownerReferences: null,
});

beforeAll(async () => {
  // That plugin would reject some of the patches before Spillway's own policies do.
  cluster = await startCluster({ enforcesOwnerReferences: false });
  const { token } = parse(readFileSync(await applyRbac(cluster), 'utf8')).users[0].user;
  spillwayClient = createApiClient({ endpoint: cluster.endpoint, ca: Buffer.from(cluster.caData, 'base64'), token });
  await cluster.addNode('a', { taints: [FOREIGN_TAINT], labels: { team: 'x' } });
  await cluster.placeWorkloads(['plain', 'surged'].map((name) => ({ manifest: buildDeployment(name), on: { a: 1 } })));
  for (const app of ['plain', 'surged']) {
    const [{ metadata }] = await cluster.listPods({ app });
    const replicaSet = await cluster.api.get(
      `/apis/apps/v1/namespaces/default/replicasets/${metadata.ownerReferences[0].name}`,
    );
    const path = `/api/v1/namespaces/default/pods/${metadata.name}`;
    pods[app] = {
      ...metadata,
      path,
      hash: metadata.labels['pod-template-hash'],
      deploymentRef: replicaSet.metadata.ownerReferences[0],
    };
  }
  await cluster.api.patch(pods.surged.path, { metadata: buildSurgePatch(pods.surged) });
  // The API server reloads policies once a second, so its last reload may have included only some of them.
  const foreignLabel = { metadata: { labels: { a: 'b' } } };
  const probes = {
    nodes: () => patchDryRun(NODE_PATH, foreignLabel),
    pods: () => patchDryRun(pods.plain.path, foreignLabel),
    removals: () => spillwayClient.delete(pods.plain.path, { dryRun: ['All'] }),
  };
  for (const [name, sendProbe] of Object.entries(probes))
    await waitUntil(`the policy on ${name} to load`, async () => (await getDecision(sendProbe())) === 'denied');
  return () => Promise.all([spillwayClient.close(), cluster.stop()]);
});

const buildTaintsPatch = (...addedTaints) => ({ spec: { taints: [FOREIGN_TAINT, ...addedTaints] } });

test.each([
  ['cordon', { spec: { unschedulable: true } }, 'allowed'],
  [
    'set the spillway/ label and annotation',
    { metadata: { labels: { 'spillway/marked': 'true' }, annotations: { 'spillway/marks': '{}' } } },
    'allowed',
  ],
  [
    'set the load balancer exclusion label',
    { metadata: { labels: { 'node.kubernetes.io/exclude-from-external-load-balancers': 'true' } } },
    'allowed',
  ],
  [
    'add the spillway/leaving taint',
    buildTaintsPatch({ key: 'spillway/leaving', effect: 'PreferNoSchedule' }),
    'allowed',
  ],
  [
    'add its own out-of-service taint',
    buildTaintsPatch({ key: OUT_OF_SERVICE, value: 'spillway', effect: 'NoSchedule' }),
    'allowed',
  ],
  ['add a NoExecute taint', buildTaintsPatch({ key: 'spillway/leaving', effect: 'NoExecute' }), 'denied'],
  [
    'add an out-of-service taint with a foreign value',
    buildTaintsPatch({ key: OUT_OF_SERVICE, value: 'nodeshutdown', effect: 'NoSchedule' }),
    'denied',
  ],
  ['add a foreign taint', buildTaintsPatch({ key: 'other', effect: 'NoSchedule' }), 'denied'],
  ['remove a foreign taint', { spec: { taints: null } }, 'denied'],
  ['add a foreign label', { metadata: { labels: { 'node-role.kubernetes.io/control-plane': '' } } }, 'denied'],
  ['change a foreign label', { metadata: { labels: { team: 'y' } } }, 'denied'],
  ['remove a foreign label', { metadata: { labels: { team: null } } }, 'denied'],
  ['add a foreign annotation', { metadata: { annotations: { note: 'x' } } }, 'denied'],
  ['add a finalizer', { metadata: { finalizers: ['example.com/keep'] } }, 'denied'],
  [
    'add an ownerReference',
    { metadata: { ownerReferences: [{ apiVersion: 'v1', kind: 'Namespace', name: 'x', uid: 'x' }] } },
    'denied',
  ],
  ['set the pod CIDR', { spec: { podCIDR: '10.0.0.0/24', podCIDRs: ['10.0.0.0/24'] } }, 'denied'],
])('a node patch to %s is $2', async (_, patch, expectedDecision) => {
  expect(await getDecision(patchDryRun(NODE_PATH, patch))).toBe(expectedDecision);
});

test.each([
  ['reserve a surge', 'plain', () => ({ metadata: { annotations: { 'spillway/surge-claim': '{}' } } }), 'allowed'],
  ['surge', 'plain', (pod) => ({ metadata: buildSurgePatch(pod) }), 'allowed'],
  ['revert a surge', 'surged', (pod) => ({ metadata: buildSurgeRevertPatch(pod) }), 'allowed'],
  ['change the image', 'plain', () => ({ spec: { containers: [{ name: 'main', image: 'other' }] } }), 'denied'],
  [
    'change the image together with a surge',
    'plain',
    (pod) => ({ metadata: buildSurgePatch(pod), spec: { containers: [{ name: 'main', image: 'other' }] } }),
    'denied',
  ],
  ['change a label', 'plain', () => ({ metadata: { labels: { app: 'other' } } }), 'denied'],
  [
    'remove pod-template-hash without spillway/surged',
    'plain',
    () => ({ metadata: { labels: { 'pod-template-hash': null } } }),
    'denied',
  ],
  [
    'record a different hash in spillway/surged',
    'plain',
    (pod) => ({ metadata: buildSurgePatch({ ...pod, hash: 'other' }) }),
    'denied',
  ],
  [
    'surge to another Deployment',
    'plain',
    (pod) => ({ metadata: buildSurgePatch({ ...pod, deploymentRef: pods.surged.deploymentRef }) }),
    'denied',
  ],
  [
    'revert a surge to a different hash',
    'surged',
    () => ({ metadata: buildSurgeRevertPatch({ hash: 'other' }) }),
    'denied',
  ],
  ['change spillway/surged', 'surged', () => ({ metadata: { annotations: { 'spillway/surged': 'other' } } }), 'denied'],
  ['remove the ownerReferences', 'plain', () => ({ metadata: { ownerReferences: null } }), 'denied'],
  ['add an annotation', 'plain', () => ({ metadata: { annotations: { 'spillway/drain': 'skip' } } }), 'denied'],
  ['add a finalizer', 'plain', () => ({ metadata: { finalizers: ['example.com/keep'] } }), 'denied'],
])('a pod patch to %s is $3', async (_, app, buildPatch, expectedDecision) => {
  expect(await getDecision(patchDryRun(pods[app].path, buildPatch(pods[app])))).toBe(expectedDecision);
});

test.each([
  ['with a UID precondition', ({ uid }) => ({ preconditions: { uid } }), 'allowed'],
  ['with a shorter grace period', ({ uid }) => ({ preconditions: { uid }, gracePeriodSeconds: 1 }), 'allowed'],
  ['without a UID precondition', () => ({}), 'denied'],
  ['with a grace period of 0', ({ uid }) => ({ preconditions: { uid }, gracePeriodSeconds: 0 }), 'denied'],
])('an eviction or a deletion %s is $2', async (_, buildDeleteOptions, expectedDecision) => {
  const { path, name } = pods.plain;
  const deleteOptions = { ...buildDeleteOptions(pods.plain), dryRun: ['All'] };
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name }, deleteOptions };
  expect([
    await getDecision(spillwayClient.post(`${path}/eviction`, eviction)),
    await getDecision(spillwayClient.delete(path, deleteOptions)),
  ]).toEqual([expectedDecision, expectedDecision]);
});

test.each([
  ['read secrets', () => spillwayClient.get('/api/v1/secrets')],
  ["patch a pod's status", () => patchDryRun(`${pods.plain.path}/status`, {})],
  ['patch a Deployment', () => patchDryRun('/apis/apps/v1/namespaces/default/deployments/plain', {})],
  ['delete a PDB', () => spillwayClient.delete('/apis/policy/v1/namespaces/default/poddisruptionbudgets/any')],
  ['delete a node', () => spillwayClient.delete(NODE_PATH)],
  ['create a pod', () => spillwayClient.post('/api/v1/namespaces/default/pods', {})],
])('the ClusterRole forbids the request to %s', async (_, request) => {
  expect(await getDecision(request())).toBe('forbidden');
});

test('the admission policies do not apply to other users', async () => {
  expect(await getDecision(cluster.api.patch(`${NODE_PATH}?dryRun=All`, { metadata: { labels: { team: 'y' } } }))).toBe(
    'allowed',
  );
});
