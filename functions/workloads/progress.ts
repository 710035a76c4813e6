import type { Policy } from '../api/policy.ts';
import { getWorkloadName, isActive, isReady, isStatefulSetPod, type Pod } from '../model/pod.ts';
import type { AvailabilityContext } from './context.ts';
import { getAvailableTime, getLastStageTime, getStartupMs } from './pod-startup.ts';

// A class 3 wait ends when its workload has made no progress for the class 3 timeout.

/** The time of a replica's last progress. It is `now` or later while a stage is under way. */
function getReplicaProgressTime(replica: Pod, context: AvailabilityContext): number {
  const { snapshot, index, policy, pending, progressRecords, now } = context;
  if (replica.deletionTimestamp !== undefined) return replica.deletionTimestamp;
  if (pending.isBeingRemoved(replica))
    return progressRecords.timedOutWorkloads.has(getWorkloadName(replica) ?? '') ? 0 : now;
  if (isReady(replica)) return getAvailableTime(replica, index.getWorkload(replica));

  const { unschedulableMessage, startup } = replica;
  const { scaleUpAt, isSetupFailing } = snapshot.startupEvents?.get(replica.uid) ?? {};
  if (startup?.isInitializing && !isSetupFailing) return now;
  const scaleUpEndsAt = unschedulableMessage && scaleUpAt ? scaleUpAt + policy.joinTimeoutMs : 0;
  return Math.max(scaleUpEndsAt, getLastStageTime(replica));
}

/** Only a StatefulSet waits for a pod to stop before it creates the replacement. */
function selectRelevantReplicas(replicas: Pod[]): Pod[] {
  const hasReplacement = replicas.some((replica) => isActive(replica) && !isReady(replica));
  return replicas.filter((replica) => !hasReplacement || isActive(replica) || isStatefulSetPod(replica));
}

export const getClass3TimeoutMs = ({ timeoutMs, surgeTimeoutMs }: Policy, startupMs = 0) =>
  Math.min(timeoutMs / 3, Math.max(surgeTimeoutMs, 2 * startupMs));

export const getEvictionStartTime = ({ snapshot, now }: AvailabilityContext) =>
  snapshot.node.drainState?.evictionStartedAt ?? now;

/** Whether a replica of the pod's workload has been seen stopping or starting during this drain. */
export const hasRecordedProgress = (pod: Pod, { progressRecords }: AvailabilityContext) =>
  Object.hasOwn(progressRecords.times, getWorkloadName(pod) ?? '');

/**
 * When a class 3 wait of `pod` for the `awaited` replicas ends, unless one of them makes progress. The timeout starts
 * no earlier than `startedAt`. The wait never makes the pod miss the deadline.
 */
export function getPrecautionEndTime(pod: Pod, awaited: Pod[], startedAt: number, context: AvailabilityContext) {
  const { progressRecords, timers, now } = context;
  const workload = getWorkloadName(pod);
  const times = selectRelevantReplicas(awaited).map((replica) => getReplicaProgressTime(replica, context));
  const observedAt = Math.min(now, Math.max(0, ...times));
  // The end of a stage, such as a startupProbe or a pod's termination, leaves no timestamp in the cluster.
  if (workload && observedAt === now) progressRecords.times[workload] = now;
  const progressAt = Math.max(startedAt, observedAt, progressRecords.times[workload ?? ''] ?? 0);
  const endsAt = Math.ceil(
    Math.min(progressAt + getClass3TimeoutMs(context.policy, getStartupMs(pod)), context.getLatestEvictionTime(pod)),
  );
  timers.addRequired(endsAt);
  return endsAt;
}
