import { partition } from 'es-toolkit';
import { SECOND_MS } from '../api/duration.ts';
import { SURGE_ANNOTATION } from '../api/pod-annotations.ts';
import type { Policy } from '../api/policy.ts';
import * as text from '../messages/surge-blockers.ts';
import { HOSTNAME_LABEL } from '../model/node.ts';
import { getObjectKey, getShortUid } from '../model/object.ts';
import type { PodDisruptionBudget } from '../model/pdb.ts';
import {
  getDeletionStartTime,
  getDeploymentKey,
  isActive,
  isFinished,
  isReady,
  type Pod,
  TEMPLATE_HASH_LABEL,
} from '../model/pod.ts';
import { matchesSelector, type Selector } from '../model/selector.ts';
import {
  findPvcName,
  getReplicaSet,
  listRequestFailures,
  type Snapshot,
  type SnapshotIndex,
} from '../model/snapshot.ts';
import type { Deployment, ReplicaSet, ResourceQuota } from '../model/workload.ts';
import { isPinnedToNode } from './pinned-pods.ts';
import { explainStartup, getAvailableTime } from './pod-startup.ts';
import { listQuotaUsage } from './quotas.ts';
import { isEvictedAgain } from './returning-pods.ts';

export const selectsOnTemplateHash = (selector: Selector = []) =>
  selector.some(({ key }) => key === TEMPLATE_HASH_LABEL);

/** Whether the decision for this pod can be a surge, and so needs its Deployment and its SurgeConstraints. */
export function isSurgeCandidate(pod: Pod, snapshot: Snapshot, index: SnapshotIndex, now: number): boolean {
  if (pod.deploymentName === undefined || !isActive(pod)) return false;
  if (pod.surged || index.getPdbs(pod).length > 0) return true;
  const replicaSet = getReplicaSet(pod, snapshot);
  return !index
    .getReplicas(pod)
    .some(
      (replica) =>
        replica.nodeName !== pod.nodeName &&
        index.isOnSchedulableNode(replica) &&
        getAvailableTime(replica, replicaSet) <= now,
    );
}

export const fitsQuota = (pod: Pod, quota: ResourceQuota) =>
  listQuotaUsage(pod, quota).every(([name, amount]) => amount <= (quota.remaining[name] ?? Infinity));

/** Why the pod must not be surged. `waitingHelps` is true if it can become evictable without a surge. */
export function getSurgeBlocker(
  pod: Pod,
  snapshot: Snapshot,
  { policy, pdbs, waitingHelps }: { policy: Policy; pdbs: PodDisruptionBudget[]; waitingHelps: boolean },
): string | undefined {
  const deployment = snapshot.deployments.get(getDeploymentKey(pod));
  const replicaSet = getReplicaSet(pod, snapshot);
  if (!policy.surge) return text.SURGE_BLOCKERS.disabled;
  if (pod.omittedFields) return text.describeOmittedFields(pod.omittedFields);
  const failures = listRequestFailures(pod, snapshot);
  if (failures.length > 0) return text.describeRequestFailures(failures.map(({ reason }) => reason));
  if (!deployment || replicaSet?.controller?.uid !== deployment.uid) return text.SURGE_BLOCKERS.deploymentDeleted;
  if (deployment.surgeDisabled || pod.drainAnnotations[SURGE_ANNOTATION] === 'false')
    return text.SURGE_BLOCKERS.optedOut;
  if (isEvictedAgain(pod, snapshot)) return text.SURGE_BLOCKERS.returned;
  if (deployment.maxSurge === 0) return text.SURGE_BLOCKERS.noMaxSurge;
  if (replicaSet.replicaFailure) return text.describeReplicaFailure(replicaSet.replicaFailure);
  if (replicaSet.setsNodeName || isPinnedToNode(pod, snapshot)) return text.SURGE_BLOCKERS.pinned;

  const pvcName = findPvcName(pod, snapshot, 'singleWriter');
  if (pvcName) return text.describeSingleWriterVolume(pvcName);

  const { hashSelectors = [], quotas = [] } = snapshot.surgeConstraints.get(pod.namespace) ?? {};
  const hashPdb = pdbs.find((pdb) => selectsOnTemplateHash(pdb.selector));
  const selectingObject = hashPdb
    ? `PDB ${getObjectKey(hashPdb)}`
    : hashSelectors.find(({ selector }) => matchesSelector(selector, pod.labels))?.object;
  if (selectingObject) return text.describeHashSelector(selectingObject);

  const exhaustedQuota = quotas.find((quota) => !fitsQuota(pod, quota));
  if (exhaustedQuota) return text.describeExhaustedQuota(exhaustedQuota.name);

  const antiAffinityKey = pod.podAntiAffinityTerms.find(
    ({ topologyKey, selector }) => topologyKey !== HOSTNAME_LABEL && selector && matchesSelector(selector, pod.labels),
  )?.topologyKey;
  if (antiAffinityKey) return text.describeAntiAffinity(antiAffinityKey);

  // The surged pod still counts toward the spread, so its replacement would go to another zone permanently.
  const spreadKey = pod.spreadConstraints.find(({ topologyKey }) => topologyKey !== HOSTNAME_LABEL)?.topologyKey;
  return spreadKey && waitingHelps ? text.describeTopologySpread(spreadKey) : undefined;
}

/** A ReplicaSet creates the replacement of a deleted pod within this time. */
const REPLACEMENT_LATENCY_MS = 3 * SECOND_MS;

/** When a terminating pod's replacement exists, if it gets one. Infinity for any other pod. */
export const getReplacementDueTime = (pod: Pod) => getDeletionStartTime(pod) + REPLACEMENT_LATENCY_MS;

/** The number of additional pods that `maxSurge` allows. The caller's own reservations (`isOwnPod`) do not count. */
export function getSurgeCapacity(
  deployment: Deployment,
  replicaSet: ReplicaSet,
  replicas: Pod[],
  now: number,
  isOwnPod: (pod: Pod) => boolean,
): number {
  const [surged, managed] = partition(
    replicas.filter((pod) => !isFinished(pod)),
    (pod) => pod.surged,
  );
  const [sameRevision, otherRevisions] = partition(managed, (pod) => pod.controller?.uid === replicaSet.uid);
  const reserved = managed.filter(
    (pod) => isActive(pod) && !isOwnPod(pod) && now < (pod.surgeReservation?.expiresAt ?? 0),
  );
  // Replacements count before they exist. In another revision, a pod that has just been deleted may get one.
  const managedCount =
    Math.max(sameRevision.filter(isActive).length, replicaSet.replicas) +
    otherRevisions.filter((pod) => now < getReplacementDueTime(pod)).length;
  const expectedCount = Math.max(managedCount, deployment.replicas) + surged.filter(isActive).length + reserved.length;
  return deployment.replicas + deployment.maxSurge - expectedCount;
}

/**
 * The replicas that a surged pod still waits for, or undefined once its replacement is available. A replacement has
 * no reference to the pod that it replaces, so each available replacement releases the pod that was surged first.
 */
export function listAwaitedReplicas(
  pod: Pod,
  replicas: Pod[],
  replicaSet: ReplicaSet | undefined,
  isAvailable: (pod: Pod) => boolean,
): Pod[] | undefined {
  const sameRevision = replicas.filter((replica) => isActive(replica) && replica.templateHash === pod.templateHash);
  const getSurgeTime = (replica: Pod) => replica.surgeReservation?.createdAt ?? 0;
  const [surged, managed] = partition(sameRevision, (replica) => replica.surged);
  surged.sort((a, b) => getSurgeTime(a) - getSurgeTime(b) || a.uid.localeCompare(b.uid));
  const unavailableBefore = surged[0]?.surgeReservation?.unavailablePodUids ?? [];
  const awaited = managed.filter(
    (replica) => !isAvailable(replica) && !unavailableBefore.includes(getShortUid(replica)),
  );
  const missingCount = Math.max(0, (replicaSet?.replicas ?? 0) - managed.length);
  const releasedCount = surged.length - awaited.length - missingCount;
  return surged.findIndex(({ uid }) => uid === pod.uid) < releasedCount ? undefined : awaited;
}

/** Whether a PDB lacks so many healthy pods that it refuses the eviction even after the replacement is Ready. */
const isBlockedDespiteSurge = (pod: Pod, index: SnapshotIndex, now: number) =>
  index.getPdbs(pod).some((pdb) => {
    const isReadyOrStarting = (other: Pod) =>
      isActive(other) && explainStartup(other, now).code === 'ReplacementStarting';
    return pdb.syncFailure || index.getSelectedPods(pdb).filter(isReadyOrStarting).length <= pdb.desiredHealthy;
  });

/**
 * How to end a surge whose drain has ended. Once the replacement is Ready, restoring the label would make the
 * ReplicaSet delete an unrelated replica, so the pod is evicted if its PDB can allow that. A last Ready replica
 * is never evicted, and is kept as it is if its ReplicaSet would delete it.
 */
export function chooseSurgeCleanup(
  pod: Pod,
  snapshot: Snapshot,
  index: SnapshotIndex,
  now: number,
): 'unsurge' | 'evict' | 'keep' {
  const replicas = index.getReplicas(pod);
  const replicaSet = getReplicaSet(pod, snapshot);
  const deployment = snapshot.deployments.get(getDeploymentKey(pod));
  if (replicaSet && deployment?.replicas === 0) return 'unsurge';
  const isLastReady = isReady(pod) && !replicas.some((other) => !other.surged && isReady(other));
  const isOwnerUnread = (!deployment || !replicaSet) && listRequestFailures(pod, snapshot).length > 0;
  if (isLastReady && (deployment?.replicas || isOwnerUnread)) return replicaSet?.replicas ? 'unsurge' : 'keep';
  if (!replicaSet) return 'evict';
  if (replicaSet.replicas > 0 && isBlockedDespiteSurge(pod, index, now)) return 'unsurge';
  return listAwaitedReplicas(pod, replicas, replicaSet, isReady) ? 'unsurge' : 'evict';
}

export const listUnavailablePodUids = (replicas: Pod[]) =>
  replicas.filter((pod) => isActive(pod) && !isReady(pod)).map(getShortUid);
