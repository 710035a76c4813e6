import { SECOND_MS } from '../api/duration.ts';
import { CORDON_TAINT } from '../model/node.ts';
import { formatKey, getShortUid } from '../model/object.ts';
import { getWorkloadName, type Pod, toleratesTaint } from '../model/pod.ts';
import { getReplicaSet, type Snapshot } from '../model/snapshot.ts';

/** The scheduler may bind a pod this long after a cordon, from a stale cache. */
export const MAX_BIND_DELAY_MS = 15 * SECOND_MS;

export const toleratesCordon = (pod: Pod) => toleratesTaint(pod, CORDON_TAINT);

/** Whether the pod's replacement can be placed on the cordoned node. */
export const canReturnToNode = (pod: Pod, snapshot: Snapshot) =>
  pod.ownerReferences.length > 0 && (toleratesCordon(pod) || getReplicaSet(pod, snapshot)?.setsNodeName === true);

/** A pod that was created long after the cordon has a controller that sets `nodeName`. */
const bypassesCordon = (pod: Pod, snapshot: Snapshot) =>
  canReturnToNode(pod, snapshot) ||
  (pod.ownerReferences.length > 0 &&
    pod.createdAt > (snapshot.node.drainState?.cordonedAt ?? Infinity) + 2 * MAX_BIND_DELAY_MS);

export const listInitialPodUids = (snapshot: Snapshot) =>
  snapshot.pods.filter((pod) => bypassesCordon(pod, snapshot)).map(getShortUid);

/** The pod's workload, or else its first owner. */
export function getOwnerName(pod: Pod): string {
  const owner = pod.controller ?? pod.ownerReferences[0];
  return getWorkloadName(pod) ?? `${owner?.kind} ${formatKey(pod.namespace, owner?.name ?? '')}`;
}

/** Whether the pod returned to the node, and is now evicted once more before a destructive step. */
export const isEvictedAgain = (pod: Pod, { node }: Snapshot) =>
  node.drainState?.returnedPods?.some(({ uid }) => uid === getShortUid(pod)) === true;

export const hasOwnerReturnedBefore = (pod: Pod, { node }: Snapshot) =>
  node.drainState?.returnedPods?.some(({ owner }) => owner === getOwnerName(pod)) === true;

/** Whether the pod arrived after eviction started. Evicting such pods would loop forever. */
export const hasReturnedToNode = (pod: Pod, snapshot: Snapshot) =>
  !pod.surged &&
  bypassesCordon(pod, snapshot) &&
  !isEvictedAgain(pod, snapshot) &&
  snapshot.node.drainState?.initialPodUids?.includes(getShortUid(pod)) === false;
