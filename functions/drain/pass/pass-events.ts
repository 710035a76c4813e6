import type { Clock } from '../../api/clock.ts';
import type { Drain } from '../../api/drain-state.ts';
import type { Outcome } from '../../api/reports.ts';
import type { PodDecision } from '../../eviction/decision.ts';
import { listForcedRecords } from '../../eviction/pod-records.ts';
import { formatWait, type Wait } from '../../eviction/waits.ts';
import type { Client } from '../../kubernetes/client.ts';
import { createEventRecorder } from '../../kubernetes/events.ts';
import { formatBlocker } from '../../messages/blockers.ts';
import { describeDrainEnd, describeDrainStart, describeForcedPod } from '../../messages/kubernetes-events.ts';
import { describeDeadline } from '../deadlines.ts';
import { isAutomatic } from '../triggers.ts';
import { CONTROLLER_LATENCY_MS } from './pass-timing.ts';

/** The Kubernetes Events of one pass, on the node and on the affected pods. */
export function createPassEvents(client: Client, clock: Clock, { node, window, progress, trigger, action }: Drain) {
  const { recordEvent, flushEvents } = createEventRecorder(client, clock, window.startedAt, progress.recordedEventKeys);
  const subject = { name: node.name ?? '', uid: node.uid ?? '' };
  let firstSeenAt = new Map<string, number>();

  function recordWarning(reason: string, message: string, decision?: PodDecision) {
    recordEvent({ subject, reason, message, warning: true });
    if (decision) recordEvent({ subject: decision.pod, reason, message, warning: true });
  }

  return {
    flushEvents,
    recordStart: () =>
      recordEvent({
        subject,
        reason: 'Draining',
        message: describeDrainStart(isAutomatic({ trigger }) ? trigger : action),
      }),
    recordEnd: (outcome: Outcome, podCount: number) =>
      recordEvent({
        subject,
        reason: 'Drained',
        message: describeDrainEnd(outcome, podCount),
        warning: outcome !== 'clean',
      }),

    recordRemoval(decision: PodDecision) {
      for (const record of listForcedRecords(decision)) recordWarning('Forced', describeForcedPod(record), decision);
    },

    /** Controllers lag while pods move, so a wait is recorded only once it has persisted or the pass is idle. */
    recordWaits(drain: Drain, waits: Wait[], isIdle: boolean, now: number) {
      const previouslySeenAt = firstSeenAt;
      firstSeenAt = new Map();
      for (const wait of waits.filter(({ severity }) => severity !== 'moving')) {
        const blocker = formatWait(wait, now, describeDeadline(drain, now), drain.policy.gracePeriodSeconds);
        // The count of similar pods changes as they are evicted, and must not cause a new Event.
        const message = formatBlocker({ ...blocker, similarPodCount: undefined });
        const seenAt = previouslySeenAt.get(message) ?? now;
        firstSeenAt.set(message, seenAt);
        if (isIdle || now - seenAt >= CONTROLLER_LATENCY_MS) recordWarning(wait.reason.code, message, wait.decision);
      }
    },
  };
}
