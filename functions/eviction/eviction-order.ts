import type { WaitReason } from '../api/reason-codes.ts';
import { WAIT_DETAILS } from '../messages/wait-reasons.ts';
import { isActive, isDaemonSetPod, isFinished, type Pod } from '../model/pod.ts';
import type { Snapshot, SnapshotIndex } from '../model/snapshot.ts';
import { listAffinityAnchors } from '../scheduling/affinity-terms.ts';
import { hasReadyReplicaElsewhere } from '../workloads/downtime.ts';
import { canReturnToNode } from '../workloads/returning-pods.ts';
import { isLastWebhookBackend } from '../workloads/webhook-backends.ts';

/** By eviction group, why its pods wait for the earlier groups. */
const GROUP_DETAILS = [
  undefined,
  WAIT_DETAILS.mayReturn,
  WAIT_DETAILS.systemCritical,
  WAIT_DETAILS.systemCriticalMayReturn,
  WAIT_DETAILS.webhookBackend,
  WAIT_DETAILS.daemonSetPod,
];
export const WEBHOOK_BACKEND_GROUP = 4;
const DAEMON_SET_GROUP = 5;

function getEvictionGroup(pod: Pod, snapshot: Snapshot, index: SnapshotIndex): number {
  if (isFinished(pod) || snapshot.node.unreachable) return 0;
  if (isDaemonSetPod(pod)) return DAEMON_SET_GROUP;
  if (isLastWebhookBackend(pod, snapshot, index)) return WEBHOOK_BACKEND_GROUP;
  return (pod.systemCritical ? 2 : 0) + (canReturnToNode(pod, snapshot) ? 1 : 0);
}

export const explainGroupWait = (evictionGroup: number): WaitReason => ({
  code: 'EarlierWave',
  details: GROUP_DETAILS[evictionGroup],
});

/**
 * Within a group, PDB-covered pods come first: their evictions are serialized and dominate the drain time. Surged pods
 * follow them, because evicting a surged pod starts no replacement.
 */
function getPriority(pod: Pod, index: SnapshotIndex): number {
  if (pod.surged) return 1;
  return pod.deletionTimestamp === undefined && index.getPdbs(pod).length > 0 ? 0 : 2;
}

/** A pod that the required pod affinity of another selects goes no later than that one, whose replacement needs it. */
function getEvictionGroups(snapshot: Snapshot, index: SnapshotIndex): Map<Pod, number> {
  const groups = new Map(snapshot.pods.map((pod) => [pod, getEvictionGroup(pod, snapshot, index)]));
  const dependents = snapshot.pods.filter((pod) => isActive(pod) && pod.podAffinityTerms.length > 0);
  // The array grows with each anchor that changes its group, so a chain of affinities is followed.
  for (const dependent of dependents) {
    const group = groups.get(dependent) ?? 0;
    for (const anchor of listAffinityAnchors(dependent, snapshot.pods)) {
      if ((groups.get(anchor) ?? 0) <= group || isDaemonSetPod(anchor) || hasReadyReplicaElsewhere(anchor, index))
        continue;
      groups.set(anchor, group);
      dependents.push(anchor);
    }
  }
  return groups;
}

export const sortForEviction = (snapshot: Snapshot, index: SnapshotIndex) =>
  [...getEvictionGroups(snapshot, index)]
    .map(([pod, evictionGroup]) => ({ pod, evictionGroup, priority: getPriority(pod, index) }))
    .sort((a, b) => a.evictionGroup - b.evictionGroup || a.priority - b.priority || (a.pod.uid < b.pod.uid ? -1 : 1));
