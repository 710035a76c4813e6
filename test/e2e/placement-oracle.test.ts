// Compares the forecast with the real kube-scheduler. For a long run: PLACEMENT_SEED=1000 PLACEMENT_ROUNDS=50.
import { readFileSync } from 'node:fs';
import { countBy, range } from 'es-toolkit';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { createPendingPod } from '../../functions/eviction/replacement-forecast.ts';
import { openConnection } from '../../functions/kubernetes/client.ts';
import {
  readClusterContents,
  readNamespaceLabels,
  readVolumeTopologies,
} from '../../functions/kubernetes/cluster-state-reader.ts';
import { parseKubeconfig } from '../../functions/kubernetes/connection/kubeconfig.ts';
import { convertPod } from '../../functions/kubernetes/converters.ts';
import { ClusterState } from '../../functions/scheduling/cluster-state.ts';
import { createNodeCheck } from '../../functions/scheduling/filters.ts';
import { forecastPlacement } from '../../functions/scheduling/forecast.ts';
import { getPodPath } from '../testenv/kubernetes/api.ts';
import { startCluster } from '../testenv/kubernetes/cluster.ts';
import { buildBarePod } from '../testenv/kubernetes/manifests.ts';
import { getCondition } from '../testenv/kubernetes/pod-state.ts';
import { waitUntil } from '../testenv/processes.ts';
import { createSnapshot } from '../unit/factories.ts';
import { generatePlacementScenario, SHARED_MANIFESTS } from './placement-generator.ts';

const { PLACEMENT_SEED = '1', PLACEMENT_ROUNDS = '4' } = process.env;
const SEEDS = range(Number(PLACEMENT_SEED), Number(PLACEMENT_SEED) + Number(PLACEMENT_ROUNDS));
const PENDING_POD_COUNT = 25;
const REQUEUE_TIMEOUT_MS = 3000;
const PROBE_LABELS = { probe: 'true' };
const POLL_OPTIONS = { intervalMs: 10 };

/** Maps the reasons in the scheduler's message to the results of `listReasons`. */
const SCHEDULER_REASONS = {
  'were unschedulable': 'NodeUnschedulable',
  'untolerated taint': 'TaintToleration',
  "Pod's node affinity/selector": 'NodeAffinity',
  'free ports': 'NodePorts',
  'Too many pods': 'Insufficient pods',
  "PersistentVolume's node affinity": 'VolumeBinding',
  'no available volume zone': 'VolumeZone',
  'missing required label': 'PodTopologySpread missingLabel',
  'topology spread constraints': 'PodTopologySpread',
  'existing pods anti-affinity': 'InterPodAffinity existingAntiAffinity',
  'pod anti-affinity rules': 'InterPodAffinity antiAffinity',
  'pod affinity rules': 'InterPodAffinity affinity',
};

function listReasons({ filter, resources, rule }) {
  if (resources) return resources.map((resource) => `Insufficient ${resource}`);
  return filter === 'InterPodAffinity' || rule === 'missingLabel' ? `${filter} ${rule}` : filter;
}

/** The number of nodes by reason. Undefined if `matchFields` excluded nodes before any filter ran. */
function parseSchedulerMessage(message) {
  if (/didn't satisfy plugin|terms conflict/.test(message)) return undefined;
  const [, reasons] = /nodes are available: (.*?)\.(?: no new claims| preemption|$)/.exec(message);
  const nodeReasons = reasons.split(', ').flatMap((entry) => {
    const [, count, text] = /^(\d+) (.*)/.exec(entry);
    const [, reason = text] = Object.entries(SCHEDULER_REASONS).find(([fragment]) => text.includes(fragment)) ?? [];
    return Array(Number(count)).fill(reason);
  });
  return countBy(nodeReasons, String);
}

let cluster;
let connection;
const totals = {};
const incrementTotal = (key) => {
  totals[key] = (totals[key] ?? 0) + 1;
};

beforeAll(async () => {
  cluster = await startCluster();
  connection = openConnection(parseKubeconfig(readFileSync(cluster.adminKubeconfig, 'utf8')), { pageSize: 10 });
  await cluster.apply(SHARED_MANIFESTS);
});
afterEach(() => cluster.reset());
afterAll(async () => {
  console.log(
    Object.entries(totals)
      .map(([key, count]) => `${key}: ${count}`)
      .sort()
      .join('\n'),
  );
  await connection?.close();
  await cluster?.stop();
});

const createPod = (manifest) => cluster.api.post(`/api/v1/namespaces/${manifest.metadata.namespace}/pods`, manifest);
const deletePod = (pod) => cluster.api.delete(getPodPath(pod));

function waitForPod(description, pod, predicate) {
  const probe = async () => [await cluster.api.get(getPodPath(pod))].find(predicate);
  return waitUntil(`${pod.metadata.name} ${description}`, probe, POLL_OPTIONS);
}

const waitForAttempt = (pod) => waitForPod('to be attempted', pod, (current) => getCondition(current, 'PodScheduled'));

/**
 * After some preemptions, kube-scheduler 1.34 tries the nominated pod again only when it flushes its queue, five minutes
 * later. A new pod with the same spec shows at once whether it fits without the victims.
 */
async function waitForPreemption(pod, manifest) {
  const requeueAt = Date.now() + REQUEUE_TIMEOUT_MS;
  const current = await waitForPod('to be bound', pod, ({ spec }) => spec.nodeName || Date.now() > requeueAt);
  if (current.spec.nodeName) return current;
  await deletePod(pod);
  return waitForPod('to be bound', await createPod(manifest), ({ spec }) => spec.nodeName);
}

/** Creates the pod, and leaves it in the cluster only if it gets a node. */
async function observeScheduler(manifest) {
  const { length: earlierPodCount } = await cluster.listPods();
  const created = await createPod(manifest);
  const attempted = await waitForAttempt(created);
  const { spec } = attempted.status.nominatedNodeName ? await waitForPreemption(created, manifest) : attempted;
  if (!spec.nodeName) {
    await deletePod(created);
    return { created, result: 'unschedulable', message: getCondition(attempted, 'PodScheduled').message };
  }
  // A nomination can end between two polls, but its victims are missing.
  const hasVictims = (await cluster.listPods()).length <= earlierPodCount;
  return hasVictims ? { created, result: 'preempts' } : { created, result: 'fits', nodeName: spec.nodeName };
}

/** Excludes each pod with `PROBE_LABELS` from every node, by the last rule of the last filter. */
function buildProbeExcluder(node) {
  const term = { labelSelector: { matchLabels: PROBE_LABELS }, namespaceSelector: {}, topologyKey: 'kubernetes.io/os' };
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
  return buildBarePod('probe-excluder', { node, podSpec: { priorityClassName: 'high', affinity } });
}

/** A copy that fits nowhere. The scheduler's message for it shows how many nodes each filter rejects for the pod. */
const buildProbe = ({ metadata, ...manifest }) => ({
  ...manifest,
  metadata: { ...metadata, name: `probe-${metadata.name}`, labels: { ...metadata.labels, ...PROBE_LABELS } },
});

async function createScenario({ nodes, volumes, existingPods }) {
  await cluster.placeWorkloads([], volumes);
  await Promise.all(nodes.map(({ name, ...options }) => cluster.addNode(name, options)));
  await createPod(buildProbeExcluder(nodes[0].name));
  for (const { manifest, isTerminating } of existingPods) {
    const pod = await createPod(manifest);
    if (!isTerminating) continue;
    await waitForPod('to run', pod, ({ status }) => status.phase === 'Running');
    await deletePod(pod);
  }
  // Only the message of a pod that fits nowhere shows whether the scheduler has seen every node and claim.
  const pvcNames = volumes.filter(({ kind }) => kind === 'PersistentVolumeClaim').map(({ metadata }) => metadata.name);
  const probe = buildBarePod('probe', { namespace: 'shop', pvcNames, podSpec: { nodeSelector: { absent: 'true' } } });
  const expectedMessage = new RegExp(`^0/${nodes.length} nodes are available: \\d+ node`);
  await waitUntil('the scheduler to see the cluster', async () =>
    expectedMessage.test((await observeScheduler(probe)).message),
  );
}

/** Returns what the forecast and the scheduler say about the pod, in the same form. */
async function comparePlacement(manifest) {
  const client = connection.createClient();
  const state = new ClusterState({
    ...(await readClusterContents(client)),
    namespaceLabels: await readNamespaceLabels(client),
  });
  const observed = await observeScheduler(manifest);
  const pod = convertPod(observed.created);
  const snapshot = createSnapshot([]);
  const topologies = await readVolumeTopologies(client, [pod], snapshot);
  const pendingPod = createPendingPod(pod, snapshot, { topologies });
  const { result, victimUids, failures } = forecastPlacement([pendingPod], state).placements.get(pod.uid);
  const checkNode = createNodeCheck(pendingPod, state);

  const chosenNode = state.nodeInfos.find(({ node }) => node.name === observed.nodeName);
  const reasons = observed.message && parseSchedulerMessage(observed.message);
  return {
    actual: {
      result: victimUids?.length > 0 ? 'preempts' : result,
      reasons: reasons && failures && countBy([...failures.values()].flatMap(listReasons), String),
      chosenNodeFailure: chosenNode && checkNode(chosenNode, []),
    },
    expected: { result: observed.result, reasons, chosenNodeFailure: undefined },
  };
}

test.for(SEEDS)('the forecast agrees with kube-scheduler on the cluster of seed %i', async (seed) => {
  const scenario = generatePlacementScenario(seed, PENDING_POD_COUNT);
  await createScenario(scenario);

  for (const manifest of scenario.pendingPods) {
    const probe = await comparePlacement(buildProbe(manifest));
    if (probe.expected.reasons) incrementTotal('probes with failure counts');
    expect.soft(probe.actual, `probe of ${JSON.stringify(manifest)}`).toEqual(probe.expected);

    const { actual, expected } = await comparePlacement(manifest);
    incrementTotal(`scheduler ${expected.result}, forecast ${actual.result}`);
    if (expected.reasons) incrementTotal('with failure counts');
    for (const reason of Object.keys(expected.reasons ?? {})) incrementTotal(`with reason ${reason}`);
    expect.soft(actual, JSON.stringify(manifest)).toEqual(expected);
  }
});
