import type { Drain } from '../../api/drain-state.ts';
import { SECOND_MS } from '../../api/duration.ts';
import { getSeverity, type ReasonCode, type WaitReason } from '../../api/reason-codes.ts';
import { POD_STARTUP_TIMEOUT_MS } from '../../workloads/pod-startup.ts';
import { getBackoffMs, getMinIterationMs } from '../requeue-delay.ts';

// Whether a pass keeps watching, or leaves the waiting to a Wait state.

/** Controllers react to a change within this time, so a stall that lasts longer is real. */
export const CONTROLLER_LATENCY_MS = SECOND_MS;
/** A shorter wait is not worth the state transitions of a requeue. */
export const MIN_REQUEUE_MS = 2 * SECOND_MS;
/** A stalled pass with a missing permission or a surge blocker ends after this time, because no watch shows a change. */
export const REREAD_INTERVAL_MS = 15 * SECOND_MS;

/** These turn into other reasons when they take too long. */
const SELF_LIMITING_CODES: ReasonCode[] = ['ReplacementStarting', 'WebhookStarting', 'BudgetUpdating'];
/** These wait for a timer or for other pods, so they cause no watch events of their own. */
const PASSIVE_CODES: ReasonCode[] = ['LoadBalancerDelay', 'EarlierWave', 'SurgeQueued', 'Evicting'];

/** Whether a watch event is likely to end the wait soon enough to justify a running function. */
export const expectsWatchEvent = (reason: WaitReason | undefined, idleMs: number) =>
  reason !== undefined &&
  getSeverity(reason) === 'moving' &&
  !PASSIVE_CODES.includes(reason.code) &&
  (idleMs < POD_STARTUP_TIMEOUT_MS || SELF_LIMITING_CODES.includes(reason.code));

/** Batches a burst of watch events into one decision, whose cost grows with the number of pods. */
export const getDebounceMs = (podCount: number) => 4 + podCount / 4;

/** A pass that reached its time limit while pods were moving is followed by the next without a backoff. */
export function getRequeueDelayMs(
  { startedAt, progress }: Drain,
  passStartedAt: number,
  isStalled: boolean,
  now: number,
) {
  if (!isStalled) return getMinIterationMs(now - startedAt) - (now - passStartedAt);
  return getBackoffMs(now - Math.max(progress.lastProgressAt, progress.stalledAt ?? 0), now - startedAt);
}
