import { minBy } from 'es-toolkit';
import { getSeverity, type ReasonCode, type Severity, type WaitReason } from '../api/reason-codes.ts';
import type { Blocker } from '../api/reports.ts';
import { createBlocker, describeDeadlineAction, describeForceDelete } from '../messages/blockers.ts';
import { getObjectKey } from '../model/object.ts';
import { POD_STARTUP_TIMEOUT_MS } from '../workloads/pod-startup.ts';
import type { PodDecision } from './decision.ts';

const MAX_WAIT_COUNT = 10;
const SEVERITY_ORDER: Severity[] = ['stuck', 'stalled', 'moving'];
/** These usually end within seconds, but no timeout turns them into another reason. */
const UNBOUNDED_CODES: ReasonCode[] = ['Throttled', 'Conflict', 'NamespaceTerminating'];

/** One wait of a drain: of the whole node, or of the pods that share a reason code and an object. */
export interface Wait {
  reason: WaitReason;
  severity: Severity;
  /** The decision for the pod with the earliest force-delete time. */
  decision?: PodDecision;
  similarPodCount?: number;
}

/** `idleMs` is the time since the drain last made progress. */
export const createWait = (reason: WaitReason, idleMs = 0): Wait => ({
  reason,
  severity: idleMs >= POD_STARTUP_TIMEOUT_MS && UNBOUNDED_CODES.includes(reason.code) ? 'stalled' : getSeverity(reason),
});

/** Groups the waiting pods by reason code and object, most severe first. */
export function groupPodWaits(decisions: PodDecision[], idleMs = 0): Wait[] {
  const waiting = decisions.filter(({ action, waitReason }) => waitReason && action !== 'skip');
  const groups = Map.groupBy(waiting, ({ waitReason }) => `${waitReason?.code} ${waitReason?.object}`);
  const getRank = ({ reason }: Wait) => SEVERITY_ORDER.indexOf(getSeverity(reason));
  return [...groups.values()]
    .flatMap((group): Wait[] => {
      const decision = minBy(group, ({ forceDeleteAt = 0 }) => forceDeleteAt);
      if (!decision?.waitReason) return [];
      return [{ ...createWait(decision.waitReason, idleMs), decision, similarPodCount: group.length - 1 || undefined }];
    })
    .sort((a, b) => getRank(a) - getRank(b))
    .slice(0, MAX_WAIT_COUNT);
}

/** Formats a wait. `deadlineAction` applies unless the pod has a force-delete time or is terminating. */
export function formatWait(wait: Wait, now: number, deadlineAction: string, gracePeriodSeconds?: number): Blocker {
  const { reason, severity, decision, similarPodCount } = wait;
  if (!decision) return { ...createBlocker(reason, deadlineAction), severity };
  const { pod, forceDeleteAt } = decision;
  let podAction = deadlineAction;
  if (forceDeleteAt !== undefined && reason.code !== 'ConsentRequired')
    podAction = describeForceDelete(forceDeleteAt, now, gracePeriodSeconds ?? pod.terminationGracePeriodSeconds);
  if (reason.endsAt !== undefined) podAction = describeDeadlineAction('endPrecaution', reason.endsAt, now);
  if (reason.code === 'Stopping' && pod.deletionTimestamp)
    podAction = describeDeadlineAction('endGracePeriod', pod.deletionTimestamp, now);
  return { ...createBlocker(reason, podAction), severity, pod: getObjectKey(pod), similarPodCount };
}
