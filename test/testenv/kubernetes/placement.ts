// Puts the first pods of workloads on chosen nodes. A mutating webhook names the node on each pod, so the templates
// stay free of affinity and the real scheduler places every replacement.
import pMap from 'p-map';
import { waitUntil } from '../processes.ts';
import { getCondition, isFinished, isReady, isTerminating, matchesSelector } from './pod-state.ts';
import { applyRollout, buildRolloutReplicaSet } from './rollouts.ts';

const REPLICATED_KINDS = ['Deployment', 'ReplicaSet', 'ReplicationController', 'Rollout', 'StatefulSet'];
const WORKLOAD_KINDS = [...REPLICATED_KINDS, 'DaemonSet', 'Job', 'Pod'];
const SIZE_FIELDS = { ...Object.fromEntries(REPLICATED_KINDS.map((kind) => [kind, 'replicas'])), Job: 'parallelism' };
const POLL_OPTIONS = { timeoutMs: 120_000, intervalMs: 25 };

function planPlacement({ manifest, on = {} }) {
  const nodes = Object.entries(on).flatMap(([node, count]) => Array(count).fill(node));
  const sizedManifest = structuredClone(manifest);
  sizedManifest.metadata.namespace ??= 'default';
  const field = SIZE_FIELDS[manifest.kind];
  if (field) sizedManifest.spec[field] ??= nodes.length || 1;
  const size = field ? sizedManifest.spec[field] : 1;
  if (nodes.length > size || (manifest.kind === 'DaemonSet' && nodes.length > 0)) {
    throw new Error(`Cannot place ${nodes.length} pods of ${manifest.kind} ${manifest.metadata.name}`);
  }
  // `podOwner` is the object whose pods and status show that the workload is stable.
  const podOwner = manifest.kind === 'Rollout' ? buildRolloutReplicaSet(sizedManifest) : sizedManifest;
  return { manifest: sizedManifest, podOwner, nodes, size, placedCount: 0 };
}

function isWorkloadPod({ kind, metadata }, pod) {
  if (metadata.namespace !== pod.metadata.namespace) return false;
  if (kind === 'Pod') return pod.metadata.name === metadata.name;
  const hash = kind === 'Deployment' ? `-${pod.metadata.labels?.['pod-template-hash']}` : '';
  return pod.metadata.ownerReferences?.[0]?.name === metadata.name + hash;
}

function buildPlacementPatch(plans, pod) {
  const plan = plans.find(({ podOwner }) => isWorkloadPod(podOwner, pod));
  if (!plan) return [];
  const node = plan.nodes[plan.placedCount];
  const annotations = { ...pod.metadata.annotations, 'testenv/placed': String(plan.placedCount) };
  plan.placedCount += 1;
  return [
    { op: 'add', path: '/metadata/annotations', value: annotations },
    ...(node ? [{ op: 'add', path: '/spec/nodeName', value: node }] : []),
  ];
}

// A placed pod skips the startup stages, so the first status that its kubelet reports is a lasting one.
const isPodStable = (pod) =>
  isFinished(pod) || pod.status.containerStatuses || getCondition(pod, 'PodScheduled')?.status === 'False';

export function createPlacement({ api, admission, pods }) {
  const getCurrent = async (manifest) => api.get(await api.getPath(manifest));
  const applyWorkload = (manifest) => (manifest.kind === 'Rollout' ? applyRollout(api, manifest) : api.apply(manifest));

  async function isWorkloadStable({ podOwner: manifest, size }) {
    const workloadPods = pods.list().filter((pod) => isWorkloadPod(manifest, pod) && !isTerminating(pod));
    if (!workloadPods.every(isPodStable) || (manifest.kind !== 'DaemonSet' && workloadPods.length < size)) return false;
    if (manifest.kind === 'Pod' || manifest.kind === 'Job') return true;

    const { metadata, status } = await getCurrent(manifest);
    const total = status.desiredNumberScheduled ?? status.replicas ?? 0;
    const available = status.numberAvailable ?? status.availableReplicas ?? 0;
    return (
      status.observedGeneration === metadata.generation &&
      total === workloadPods.length &&
      available === workloadPods.filter(isReady).length
    );
  }

  function isPdbSynced(pdb) {
    if (getCondition(pdb, 'DisruptionAllowed')?.reason === 'SyncFailed') return true;
    const healthy = pods.list().filter((pod) => matchesSelector(pdb, pod) && isReady(pod));
    const { observedGeneration, currentHealthy } = pdb.status;
    return observedGeneration === pdb.metadata.generation && currentHealthy === healthy.length;
  }

  // Admission rejects pods under a ResourceQuota with no status yet, and a kubelet cannot mount an unbound PVC.
  async function isPrerequisiteReady(manifest) {
    if (manifest.kind === 'ResourceQuota') return (await getCurrent(manifest)).status.used;
    if (manifest.kind !== 'PersistentVolumeClaim' || !manifest.spec.volumeName) return true;
    return (await getCurrent(manifest)).status.phase === 'Bound';
  }

  const waitUntilStable = ({ kind, metadata }, probe) =>
    waitUntil(`${kind} ${metadata.name} to be stable`, probe, POLL_OPTIONS);

  /**
   * A workload with no replica count gets as many pods as `on` lists. The scheduler places those of `extraManifests`.
   */
  return async function placeWorkloads(placements, extraManifests = []) {
    const {
      workloads = [],
      pdbs = [],
      prerequisites = [],
    } = Object.groupBy([extraManifests].flat(Infinity), ({ kind }) => {
      if (kind === 'PodDisruptionBudget') return 'pdbs';
      return WORKLOAD_KINDS.includes(kind) ? 'workloads' : 'prerequisites';
    });
    const plans = [...placements, ...workloads.map((manifest) => ({ manifest }))].map(planPlacement);

    await api.apply(prerequisites);
    for (const manifest of prerequisites) await waitUntilStable(manifest, () => isPrerequisiteReady(manifest));

    const unregister = await admission.mutatePods(`place-${crypto.randomUUID()}.testenv.example`, (pod) =>
      buildPlacementPatch(plans, pod),
    );
    try {
      await pMap(plans, ({ manifest }) => applyWorkload(manifest), { concurrency: 8 });
      for (const plan of plans) await waitUntilStable(plan.manifest, () => isWorkloadStable(plan));
    } finally {
      await unregister();
    }

    await api.apply(pdbs);
    const listPdbs = () => api.list('/apis/policy/v1/poddisruptionbudgets');
    await waitUntil(
      'the status of every PDB to be current',
      async () => (await listPdbs()).every(isPdbSynced),
      POLL_OPTIONS,
    );
  };
}
