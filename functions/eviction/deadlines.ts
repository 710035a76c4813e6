import type { TimeWindow } from '../api/drain-state.ts';
import { MINUTE_MS, SECOND_MS } from '../api/duration.ts';

/** The times that follow from a drain's window, in epoch milliseconds. */
export interface EvictionDeadlines extends TimeWindow {
  /** No pod is force-deleted before this time, and no drain queues after it. */
  halfwayAt: number;
  /** Force-deleted pods are scheduled to have stopped by this time. */
  podsStoppedAt: number;
  /** Eviction ends at this time, so that the lifecycle action is completed by `deadline`. */
  evictionEndsAt: number;
  /** From this time any stall is notified, early enough to act before `halfwayAt`. */
  notifyAt: number;
  /** Before `notifyAt`, a stall is notified once it has lasted this long. */
  maxSilentStallMs: number;
  /** On an unreachable node, do-not-evict annotations are ignored from this time. */
  annotationsEndAt?: number;
  /** On an unreachable node that is terminating, every pod is force-deleted by this time. */
  latestForceDeleteAt?: number;
}

export function getEvictionDeadlines({ startedAt, deadline }: TimeWindow): EvictionDeadlines {
  const durationMs = deadline - startedAt;
  const marginMs = Math.min(20 * SECOND_MS, durationMs / 10);
  return {
    startedAt,
    deadline,
    halfwayAt: startedAt + durationMs / 2,
    podsStoppedAt: deadline - marginMs,
    evictionEndsAt: deadline - Math.min(3 * SECOND_MS, marginMs / 2),
    notifyAt: startedAt + durationMs / 4,
    maxSilentStallMs: Math.min(5 * MINUTE_MS, durationMs / 4),
  };
}

/** The pods of one PDB are force-deleted one at a time. `laterPodCount` is the number that come after this pod. */
export function getForceDeleteTime(
  deadlines: EvictionDeadlines,
  gracePeriodSeconds: number,
  laterPodCount = 0,
): number {
  const { startedAt, deadline, halfwayAt, podsStoppedAt, latestForceDeleteAt = Infinity } = deadlines;
  const staggerMs = (laterPodCount * (deadline - startedAt)) / 30;
  const scheduledAt = Math.max(halfwayAt, podsStoppedAt - gracePeriodSeconds * SECOND_MS - staggerMs);
  return Math.ceil(Math.min(scheduledAt, latestForceDeleteAt));
}
