import { type Drain, getNodeLabel, isDraining } from '../../api/drain-state.ts';
import { SECOND_MS } from '../../api/duration.ts';
import { formatProblem, getErrorMessage } from '../../api/errors.ts';
import { mergeForcedRecords } from '../../eviction/pod-records.ts';
import { createWait } from '../../eviction/waits.ts';
import { describeCaughtError, RESULT_DETAILS } from '../../messages/drain-results.ts';
import { drainProblems } from '../../messages/problems/drain.ts';
import { isPoweredDown } from '../../model/instance.ts';
import type { ControlContext, InstanceStatus } from '../context.ts';
import { getDeadlines } from '../deadlines.ts';
import { getBackoffMs } from '../requeue-delay.ts';
import { STACK_CHECKS } from '../stack-checks.ts';
import { abortDrain, finishDrain, finishEviction, recordWaits } from '../transitions.ts';
import { TRIGGERS } from '../triggers.ts';

function recordCaughtError({ error, ...drain }: Drain, now: number): Drain {
  if (!error) return drain;
  const waits = recordWaits(drain, now, [createWait({ code: 'TaskFailed', details: describeCaughtError(error) })]);
  const nodeActionFailedAt = drain.nodeActionFailedAt ?? (drain.nextState === 'RunNodeAction' ? now : undefined);
  return {
    ...drain,
    nodeActionFailedAt,
    progress: { ...drain.progress, ...waits, stalledAt: drain.progress.stalledAt ?? now },
  };
}

/** `extend` and `expire` change the deadline in the tag of the window that they apply to. */
function applyInstanceStatus(drain: Drain, { window, powerState }: InstanceStatus, now: number): Drain {
  const updated = { ...drain, instanceStopped: powerState === 'stopped', needsFinalPass: undefined };
  if (window?.startedAt !== drain.window.startedAt || window.deadline === drain.window.deadline) return updated;
  if (window.deadline > drain.window.deadline)
    return { ...updated, window, extended: true, progress: { ...drain.progress, shortenedWindow: undefined } };
  const needsFinalPass = window.deadline <= now && drain.policy.onDeadline === 'force' && isDraining(drain);
  return { ...updated, window, needsFinalPass: needsFinalPass || undefined };
}

/** Ends the drain if an operator command or the instance's power state requires it. */
function handleExternalEnd(drain: Drain, { command, powerState }: InstanceStatus, now: number): Drain | undefined {
  if (drain.nextState === 'RestoreNode') return undefined;
  if (command === 'release') return finishDrain(drain, now, { outcome: 'released', detail: RESULT_DETAILS.released });
  const { restoresNode } = TRIGGERS[drain.trigger];
  if (command === 'cancel' && restoresNode) return abortDrain(drain, now, RESULT_DETAILS.cancelled);
  if (TRIGGERS[drain.trigger].poweredDown)
    return powerState === 'running'
      ? finishDrain(drain, now, { outcome: 'released', detail: RESULT_DETAILS.instanceRunning })
      : undefined;
  return isPoweredDown(powerState) && !restoresNode
    ? finishDrain(drain, now, { outcome: 'instance-gone', detail: RESULT_DETAILS.instanceStopped })
    : undefined;
}

function handleStateTimeout(drain: Drain, now: number): Drain {
  if (drain.nextState === 'RestoreNode') {
    const restoreFailure = formatProblem(drainProblems.RestoreFailed(getNodeLabel(drain)));
    return finishDrain(drain, now, {
      outcome: 'failed',
      detail: [drain.detail, restoreFailure].filter(Boolean).join('; '),
    });
  }
  if (drain.nextState === 'CheckApproval')
    return finishDrain(drain, now, { outcome: 'aborted', detail: RESULT_DETAILS.approvalTimeout });
  if (!isDraining(drain)) return abortDrain(drain, now, RESULT_DETAILS.stateTimeout, 'failed');
  if (drain.policy.onDeadline === 'abort') return abortDrain(drain, now, RESULT_DETAILS.drainTimeout);
  if (drain.progress.runningPodCount !== 0) return abortDrain(drain, now, RESULT_DETAILS.podsNotDeleted, 'failed');
  const forcedPods = mergeForcedRecords(drain.progress.forcedPods, drain.progress.unconfirmedPods);
  return finishEviction(
    { ...drain, progress: { ...drain.progress, forcedPods } },
    now,
    'forced',
    RESULT_DETAILS.podsNotStopped,
  );
}

/** Reads the instance's state and operator commands. No other task decides that a deadline has passed. */
export async function checkDeadline(input: Drain, context: ControlContext): Promise<Drain> {
  const { stack, clock } = context;
  // After a failed AWS call, the drain continues toward the deadline that it already has.
  const logAndIgnore = (error: unknown): undefined => {
    stack?.log('warn', 'check is incomplete', { error: getErrorMessage(error) });
  };
  const status = (await context.getInstanceStatus(input).catch(logAndIgnore)) ?? {};
  const now = clock.now();
  let drain = applyInstanceStatus(recordCaughtError({ ...input, waiting: false }, now), status, now);
  const isInSameState = () => drain.nextState === input.nextState;

  drain = handleExternalEnd(drain, status, now) ?? drain;
  if (isInSameState() && now >= getDeadlines(drain, now).stateEndsAt && !drain.needsFinalPass)
    drain = handleStateTimeout(drain, now);
  for (const check of STACK_CHECKS)
    if (stack && isInSameState()) drain = (await check(drain, stack, now).catch(logAndIgnore)) ?? drain;

  // This delay applies if the next task crashes, and so cannot return its own.
  const backoffMs = getBackoffMs(now - drain.progress.lastProgressAt, now - drain.startedAt);
  const delayMs = Math.min(backoffMs, (getDeadlines(drain, now).nextCheckAt - now) / 4);
  return { ...drain, waitSeconds: Math.max(1, Math.floor(delayMs / SECOND_MS)) };
}
