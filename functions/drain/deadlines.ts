import { type Drain, isDraining } from '../api/drain-state.ts';
import { MINUTE_MS } from '../api/duration.ts';
import { MAX_TIMEOUT_MS } from '../api/options.ts';
import type { Policy } from '../api/policy.ts';
import type { Approval } from '../api/tags.ts';
import { type EvictionDeadlines, getEvictionDeadlines } from '../eviction/deadlines.ts';
import { type DeadlineAction, describeDeadlineAction } from '../messages/blockers.ts';
import { getNodeAction, getTriggerBehavior, isLaunchGate, isTerminating } from './triggers.ts';

const RESTORE_TIMEOUT_MS = MINUTE_MS;

/** Every time at which a drain, or its current state, ends. */
export interface Deadlines extends EvictionDeadlines {
  /** When CheckDeadline ends the current state. */
  stateEndsAt: number;
  /** When CheckDeadline must run next: at `stateEndsAt`, or in time to record a heartbeat. */
  nextCheckAt: number;
}

export function getAwaitedApproval(drain: Drain): Approval | undefined {
  if (drain.nextState === 'CheckApproval') return 'approve-drain';
  return drain.nextState === 'RunNodeAction' && getNodeAction(drain) === 'wait-for-approval'
    ? 'approve-return'
    : undefined;
}

function getStateEnd(drain: Drain, { evictionEndsAt }: EvictionDeadlines): number {
  if (isDraining(drain) || isLaunchGate(drain)) return evictionEndsAt;
  if (getAwaitedApproval(drain)) return drain.stateEnteredAt + MAX_TIMEOUT_MS;
  const { nextState, stateEnteredAt, eventEndsAt, nodeActionFailedAt = stateEnteredAt, policy } = drain;
  if (nextState === 'RestoreNode') return stateEnteredAt + RESTORE_TIMEOUT_MS;
  if (nextState !== 'RunNodeAction') return stateEnteredAt + policy.joinTimeoutMs;
  if (eventEndsAt !== undefined) return Math.max(eventEndsAt, stateEnteredAt) + MAX_TIMEOUT_MS;
  // The state is entered again after each failure, which must not restart its timeout.
  return nodeActionFailedAt + policy.joinTimeoutMs;
}

/** An unreachable node may recover with its pods running, so what holds them holds for `shortTimeout` more. */
export function getUnreachableDeadlines(
  drainOrLease: { trigger: string },
  unreachableAt: number | undefined,
  { shortTimeoutMs }: Policy,
): Partial<EvictionDeadlines> {
  if (getTriggerBehavior(drainOrLease).poweredDown) return { annotationsEndAt: 0 };
  if (unreachableAt === undefined) return {};
  const holdEndsAt = unreachableAt + shortTimeoutMs;
  return isTerminating(drainOrLease) ? { latestForceDeleteAt: holdEndsAt } : { annotationsEndAt: holdEndsAt };
}

function getHeartbeatTime({ hook }: Drain, deadline: number, now: number): number {
  if (!hook || hook.expiresAt >= deadline) return Infinity;
  const heartbeatAt = hook.expiresAt - hook.heartbeatTimeoutMs / 4;
  // An overdue heartbeat means that the call is failing, so it is retried with a delay.
  return heartbeatAt > now ? heartbeatAt : now + hook.heartbeatTimeoutMs / 16;
}

export function getDeadlines(drain: Drain, now: number): Deadlines {
  const { shortenedWindow } = drain.progress;
  const window = shortenedWindow && shortenedWindow.deadline < drain.window.deadline ? shortenedWindow : drain.window;
  const deadlines = getEvictionDeadlines(window);
  const stateEndsAt = getStateEnd(drain, deadlines);
  return {
    ...deadlines,
    ...getUnreachableDeadlines(drain, drain.extended ? undefined : drain.progress.unreachableAt, drain.policy),
    stateEndsAt,
    nextCheckAt: Math.min(stateEndsAt, getHeartbeatTime(drain, window.deadline, now)),
  };
}

function getDeadlineAction(drain: Drain): DeadlineAction {
  if (isLaunchGate(drain)) return 'abandonInstance';
  if (isTerminating(drain)) return 'terminateInstance';
  return isDraining(drain) && drain.policy.onDeadline === 'abort' ? 'abortDrain' : 'stopWaiting';
}

/** Says what happens, and when, if the current state does not finish. */
export function describeDeadline(drain: Drain, now: number): string {
  const { deadline, stateEndsAt } = getDeadlines(drain, now);
  return describeDeadlineAction(getDeadlineAction(drain), isDraining(drain) ? deadline : stateEndsAt, now);
}
