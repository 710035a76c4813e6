import type { Policy } from '../api/policy.ts';
import type { WaitReason } from '../api/reason-codes.ts';
import { isFinished, isReady, type Pod } from '../model/pod.ts';
import type { PlacementFailure, Snapshot, SnapshotIndex } from '../model/snapshot.ts';
import { getAvailableTime } from './pod-startup.ts';
import { hasReturnedToNode } from './returning-pods.ts';

/** The requests that are in flight, or were decided earlier in the same iteration. */
export interface PendingRequests {
  /** The pod's removal was sent in this pass, or decided in this iteration. */
  isBeingRemoved(pod: Pod): boolean;
  /** The pod's removal was decided in this iteration. */
  hasReservedRemoval(pod: Pod): boolean;
  /** The pod's surge was sent or decided, and the snapshot does not show it yet. */
  hasPendingSurge(pod: Pod): boolean;
  /** The surges of the pod's Deployment that the snapshot does not show yet. */
  countPendingSurges(pod: Pod): number;
}

export interface ProgressRecords {
  /** By workload name, when a replica was last seen stopping or starting. */
  times: Record<string, number>;
  /** The workloads whose pacing has timed out in this iteration. Their further evictions are not progress. */
  timedOutWorkloads: Set<string>;
}

export interface AvailabilityContext {
  snapshot: Snapshot;
  index: SnapshotIndex;
  /** The UIDs of `snapshot.pods`. */
  nodePodUids: ReadonlySet<string>;
  policy: Policy;
  /** The instance is leaving service whatever the drain does. */
  isTerminating?: boolean;
  now: number;
  /** Where `progress.ts` records what the snapshot will no longer show. */
  progressRecords: ProgressRecords;
  failedSurgeKeys: string[];
  pending: PendingRequests;
  /** Receives each time at which the result may change although the cluster does not. */
  timers: { addRequired(timestamp: number): void };
  /** The last time at which an eviction still lets the pod stop by the deadline. */
  getLatestEvictionTime(pod: Pod): number;
  /** Reads the snapshot's forecast, and records that the decision depends on one. */
  getPlacementFailure(pod: Pod): PlacementFailure | undefined;
}

/** With an `action`, the pod must not be evicted now. */
export interface Protection {
  action?: 'wait' | 'surge' | 'unsurge';
  waitReason?: WaitReason;
  /** Why a last replica is evicted without a replacement. */
  downtimeCause?: string;
  surgeBlocker?: string;
  /** The pod that has not recovered from its eviction, although this one is evicted too. */
  unrecoveredPodName?: string;
}

export const isServing = (pod: Pod, { pending }: AvailabilityContext) => isReady(pod) && !pending.isBeingRemoved(pod);

/** Whether `replica` has been Ready for the `minReadySeconds` of the workload of `pod`. */
export function isAvailable(replica: Pod, pod: Pod, { index, now, timers }: AvailabilityContext): boolean {
  const availableAt = getAvailableTime(replica, index.getWorkload(pod));
  timers.addRequired(availableAt);
  return availableAt <= now;
}

/** A replica that returned to the drained node stays until the other pods have gone, so it counts too. */
export const outlivesDrain = (pod: Pod, { index, nodePodUids, snapshot }: AvailabilityContext) =>
  index.isOnSchedulableNode(pod) || (nodePodUids.has(pod.uid) && hasReturnedToNode(pod, snapshot));

export const hasAvailableReplica = (pod: Pod, context: AvailabilityContext) =>
  context.index
    .getReplicas(pod)
    .some((replica) => outlivesDrain(replica, context) && isAvailable(replica, pod, context));

export const listOtherReplicas = (pod: Pod, { index }: AvailabilityContext) =>
  index.getReplicas(pod).filter((replica) => replica.uid !== pod.uid && !isFinished(replica));
