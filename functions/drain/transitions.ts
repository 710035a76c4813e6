import {
  type Drain,
  type DrainProgress,
  type DrainStateName,
  getNodeLabel,
  type RestoreMode,
} from '../api/drain-state.ts';
import { formatProblem, type Problem } from '../api/errors.ts';
import type { WaitReason } from '../api/reason-codes.ts';
import { listDisruptions, type Outcome } from '../api/reports.ts';
import { createWait, formatWait, type Wait } from '../eviction/waits.ts';
import { describeHeldNode } from '../messages/drain-results.ts';
import { ACTIONS } from './actions.ts';
import { describeDeadline, getDeadlines } from './deadlines.ts';
import { getBackoffMs, getWaitSeconds } from './requeue-delay.ts';
import { getNodeAction, TRIGGERS } from './triggers.ts';

// The transitions of the drain state machine. Each task returns the result of one of them.

export const enterState = (drain: Drain, nextState: DrainStateName, now: number): Drain => ({
  ...drain,
  nextState,
  stateEnteredAt: now,
  waiting: false,
});

/** Repeats the current state after a Wait state and CheckDeadline. The wait ends by `wakeAt`. */
export function requeue(drain: Drain, now: number, delayMs: number, wakeAt = Infinity): Drain {
  const { nextCheckAt } = getDeadlines(drain, now);
  return { ...drain, waiting: true, waitSeconds: getWaitSeconds(delayMs, now, Math.min(wakeAt, nextCheckAt)) };
}

/** The fields of `progress` that record `waits`, which must be sorted by severity. */
export function recordWaits(drain: Drain, now: number, waits: Wait[]): Pick<DrainProgress, 'currentWait' | 'blockers'> {
  const deadlineAction = describeDeadline(drain, now);
  const [first] = waits;
  return {
    currentWait: first && { code: first.reason.code, severity: first.severity },
    blockers: waits.map((wait) => formatWait(wait, now, deadlineAction, drain.policy.gracePeriodSeconds)),
  };
}

export const clearWaits = (drain: Drain): Drain => ({
  ...drain,
  progress: { ...drain.progress, currentWait: undefined, blockers: [], stalledAt: undefined },
});

/** Requeues with one wait reason for the whole node. The delay grows with the time since the last progress. */
export function waitFor(drain: Drain, now: number, reason: WaitReason, { minDelayMs = 0, maxDelayMs = Infinity } = {}) {
  const idleMs = now - Math.max(drain.stateEnteredAt, drain.progress.lastProgressAt);
  const wait = createWait(reason, idleMs);
  const stalledAt = wait.severity === 'moving' ? undefined : (drain.progress.stalledAt ?? now);
  const progress = { ...drain.progress, ...recordWaits(drain, now, [wait]), stalledAt };
  const backoffMs = getBackoffMs(Math.min(2 * maxDelayMs, idleMs), now - drain.startedAt);
  return requeue({ ...drain, progress }, now, Math.max(minDelayMs, backoffMs));
}

interface DrainResult {
  outcome: Outcome;
  detail?: string;
  /** How RestoreNode leaves the node. Without it, the node is left as it is. */
  restoreMode?: RestoreMode;
}

export function finishDrain(drain: Drain, now: number, { outcome, detail, restoreMode }: DrainResult): Drain {
  // A Cordon task that crashed may have patched the node, so only a drain that never reached it skips RestoreNode.
  const needsRestore =
    TRIGGERS[drain.trigger].restoresNode && restoreMode !== undefined && drain.nextState !== 'CheckApproval';
  const nextState = needsRestore ? 'RestoreNode' : 'CompleteLifecycleAction';
  return enterState({ ...drain, outcome, detail, restoreMode }, nextState, now);
}

export const failDrain = (drain: Drain, now: number, problem: Problem, restoreMode?: RestoreMode) =>
  finishDrain(drain, now, { outcome: 'failed', detail: formatProblem(problem), restoreMode });

/** Whether the destructive step has started, or a request that starts it may have been sent. */
export function hasStartedStep(drain: Drain): boolean {
  if (drain.nextState === 'WaitForNodeReady' || drain.nodeActionFailedAt !== undefined) return true;
  if (drain.node.tookOverStep) return true;
  if (drain.nextState !== 'RunNodeAction') return false;
  // The other steps start outside Spillway, as soon as the node is drained.
  const isRequestedHere = getNodeAction(drain) === 'reboot' || getNodeAction(drain) === 'terminate';
  return !isRequestedHere || drain.progress.currentWait !== undefined;
}

/** Ends a drain early. The node is restored, unless a destructive step may be running. */
export function abortDrain(drain: Drain, now: number, detail: string, outcome: Outcome = 'aborted'): Drain {
  if (!hasStartedStep(drain))
    return finishDrain(drain, now, {
      outcome,
      detail,
      restoreMode: drain.policy.keepCordon ? 'keep-cordon' : 'restore',
    });
  const mayReturn =
    ACTIONS[drain.action].returnsToService || drain.node.tookOverStep || drain.nodeActionFailedAt !== undefined;
  const restoreNotes = mayReturn ? [describeHeldNode(getNodeLabel(drain))] : undefined;
  return finishDrain({ ...drain, restoreNotes }, now, { outcome, detail, restoreMode: 'hold' });
}

export function getDrainedOutcome({ outcome, progress }: Drain): Outcome {
  if (outcome) return outcome;
  if (progress.forcedPods.length > 0) return 'forced';
  return listDisruptions(progress.impacts).length > 0 ? 'disrupted' : 'clean';
}

export const hasNodeAction = (drain: Drain) => getNodeAction(drain) !== undefined;

/** Continues after the node's pods have stopped. */
export function finishEviction(drain: Drain, now: number, outcome = getDrainedOutcome(drain), detail?: string): Drain {
  return hasNodeAction(drain)
    ? enterState({ ...drain, outcome, detail }, 'RunNodeAction', now)
    : finishDrain(drain, now, { outcome, detail, restoreMode: 'hold' });
}
