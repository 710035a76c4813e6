import type { Drain, DrainProgress, TimeWindow } from '../../api/drain-state.ts';
import type { WaitReason } from '../../api/reason-codes.ts';
import type { PodRecord } from '../../api/reports.ts';
import { type Attempt, isUnrejectedRemoval, type PodDecision } from '../../eviction/decision.ts';
import { createImpactRecord, mergeForcedRecords, mergeImpactRecords } from '../../eviction/pod-records.ts';
import { createWait, groupPodWaits, type Wait } from '../../eviction/waits.ts';
import type { Node } from '../../model/node.ts';
import { getShortUid } from '../../model/object.ts';
import { getEarliestWindow } from '../queue.ts';
import { recordWaits } from '../transitions.ts';
import { isTerminating } from '../triggers.ts';
import { isRefuted } from './downtime-records.ts';

const isStopping = ({ waitReason }: PodDecision) =>
  waitReason?.code === 'Stopping' || waitReason?.code === 'StopOverdue';

/** The drain's window, shortened by an overlapping trigger or by `shortTimeout`. */
export function getShortenedWindow(drain: Drain, node: Node): TimeWindow {
  const window = isTerminating(drain) ? getEarliestWindow(node, drain.window, drain.id) : drain.window;
  const { shortTimeoutStartedAt: startedAt = Infinity } = drain.progress;
  // The window starts anew, or its halfway point could already have passed.
  const deadline = startedAt + drain.policy.shortTimeoutMs;
  return deadline < window.deadline ? { startedAt, deadline } : window;
}

/** Adds the node's records of the pods whose removal was accepted. */
export function addRemovalRecords(progress: DrainProgress, node: Node | undefined, attempts: Map<string, Attempt>) {
  const removedUids = [...attempts].flatMap(([uid, attempt]) => (isUnrejectedRemoval(attempt) ? uid : []));
  const isRemoved = (record: PodRecord) => removedUids.some((uid) => uid.startsWith(record.uid));
  return {
    forcedPods: mergeForcedRecords(progress.forcedPods, node?.drainState?.forcedPods?.filter(isRemoved)),
    impacts: mergeImpactRecords(progress.impacts, node?.drainState?.impacts?.filter(isRemoved)),
  };
}

/** Summarizes the decisions for the `remaining` pods. `nodeWait` is the wait of a node that has none. */
export function updateProgress(
  drain: Drain,
  { node, availableWorkloads }: { node: Node; availableWorkloads: Set<string> },
  remaining: PodDecision[],
  nodeWait: WaitReason | undefined,
  now: number,
): { progress: DrainProgress; waits: Wait[] } {
  const { progress } = drain;
  const lastProgressAt = remaining.length < (progress.remainingPodCount ?? 0) ? now : progress.lastProgressAt;
  const idleMs = now - lastProgressAt;
  const waits = nodeWait ? [createWait(nodeWait, idleMs)] : groupPodWaits(remaining, idleMs);
  const isStalled = waits.some(({ severity }) => severity !== 'moving');
  // Each pass attempts evictions again, and a stall continues while those requests are in flight.
  const isAttempting = remaining.some(({ waitReason }) => !waitReason || waitReason.code === 'Evicting');
  const runningUids = new Set(remaining.filter((decision) => !isStopping(decision)).map(({ pod }) => getShortUid(pod)));
  // Records are written before the request, so those of pods that are still running do not apply yet.
  const hasOccurred = ({ uid }: PodRecord) => !runningUids.has(uid);
  const { podCount = 0, forcedPods, impacts } = node.drainState ?? {};
  const knownImpacts = progress.impacts.filter((record) => !isRefuted(record, availableWorkloads));
  return {
    waits,
    progress: {
      ...progress,
      ...recordWaits(drain, now, waits),
      totalPodCount: Math.max(progress.totalPodCount, podCount, remaining.length),
      remainingPodCount: remaining.length,
      unconfirmedPods: mergeForcedRecords(
        remaining.filter(isStopping).map(({ pod }) => createImpactRecord(pod, { code: 'Unconfirmed' })),
      ),
      runningPodCount: runningUids.size,
      lastProgressAt,
      stalledAt: isStalled ? (progress.stalledAt ?? now) : isAttempting ? progress.stalledAt : undefined,
      forcedPods: mergeForcedRecords(progress.forcedPods, forcedPods).filter(hasOccurred),
      impacts: mergeImpactRecords(knownImpacts, impacts).filter(hasOccurred),
    },
  };
}
