// Replays the cluster's history, and checks PDBs, last replicas and maxSurge at every change. It counts pods itself
// instead of reading any controller's status.
import { getAppLabel, getNamespacedName, isFinished, isReady, isTerminating, matchesSelector } from './pod-state.ts';

const resolveCount = (value, total) =>
  typeof value === 'string' ? Math.ceil((Number.parseInt(value, 10) * total) / 100) : value;

/** `isUnforcedRemoval(uid)` is true if the observed user removed that pod before its force-delete time. */
export function replayAvailability(history, { isUnforcedRemoval, allowDowntime }) {
  const state = { pods: new Map(), pdbs: new Map(), workloads: new Map() };
  const violations = [];
  const readyCounts = new Map();
  const minReady = {};

  // The topmost controller. A surged pod names its Deployment directly.
  function findWorkload(object) {
    const owner = state.workloads.get(object.metadata.ownerReferences?.find((item) => item.controller)?.uid);
    return owner && (findWorkload(owner) ?? owner);
  }
  const filterPods = (predicate) => state.pods.values().filter(predicate).toArray();

  function getDesiredHealthy({ spec: { minAvailable, maxUnavailable } }, pods) {
    const workloads = new Set(pods.map(findWorkload).filter(Boolean));
    const expectedPods = workloads.values().reduce((sum, workload) => sum + workload.spec.replicas, 0);
    if (maxUnavailable === undefined) return resolveCount(minAvailable ?? 0, expectedPods);
    return expectedPods - resolveCount(maxUnavailable, expectedPods);
  }

  function checkPdbs(removed) {
    // The controller deletes such a pod itself, and the Eviction API accepts any request for a terminating pod.
    if (findWorkload(removed)?.spec.replicas === 0) return;
    for (const pdb of state.pdbs.values().filter((item) => matchesSelector(item, removed))) {
      const covered = filterPods((pod) => matchesSelector(pdb, pod));
      const currentHealthy = covered.filter(isReady).length;
      const desiredHealthy = getDesiredHealthy(pdb, [removed, ...covered]);
      if (currentHealthy >= desiredHealthy) continue;
      violations.push(
        `PDB-safe: removing ${getNamespacedName(removed)} left PDB ${getNamespacedName(pdb)} with ${currentHealthy} of ${desiredHealthy} pods`,
      );
    }
  }

  function checkLastReplica(removed) {
    const workload = findWorkload(removed);
    // Only a Deployment can start a replacement before it loses a pod.
    if (!workload || workload.spec.replicas < (workload.kind === 'Deployment' ? 1 : 2)) return;
    if (allowDowntime.includes(workload.metadata.name)) return;
    if (filterPods((pod) => isReady(pod) && findWorkload(pod) === workload).length > 0) return;
    violations.push(
      `Available: removing ${getNamespacedName(removed)} left ${workload.kind} ${getNamespacedName(workload)} with no Ready pod`,
    );
  }

  // Checked only when a pod is created, since a scale-down also exceeds the limit briefly.
  function checkSurge(added) {
    const workload = findWorkload(added);
    if (workload?.kind !== 'Deployment') return;
    const { replicas, strategy } = workload.spec;
    const limit = replicas + resolveCount(strategy.rollingUpdate?.maxSurge ?? 0, replicas);
    const count = filterPods((pod) => !isTerminating(pod) && !isFinished(pod) && findWorkload(pod) === workload).length;
    if (count > limit)
      violations.push(
        `maxSurge: Deployment ${getNamespacedName(workload)} had ${count} pods where maxSurge allows ${limit}`,
      );
  }

  function countReady(app, change, isBaseline) {
    if (app === undefined) return;
    readyCounts.set(app, (readyCounts.get(app) ?? 0) + change);
    minReady[app] = isBaseline ? readyCounts.get(app) : Math.min(minReady[app] ?? 0, readyCounts.get(app));
  }

  for (const { collection, type, object } of history) {
    const objects = state[collection];
    if (!objects) continue;
    const { uid } = object.metadata;
    const previous = objects.get(uid);
    if (type === 'DELETED') objects.delete(uid);
    else objects.set(uid, object);
    if (collection !== 'pods') continue;

    const wasReady = previous !== undefined && isReady(previous);
    const isNowReady = type !== 'DELETED' && isReady(object);
    countReady(getAppLabel(object), Number(isNowReady) - Number(wasReady), type === 'FOUND');
    if (type === 'ADDED') checkSurge(object);
    if (wasReady && (type === 'DELETED' || isTerminating(object)) && isUnforcedRemoval(uid)) {
      checkPdbs(object);
      checkLastReplica(object);
    }
  }
  return { violations, minReady };
}
