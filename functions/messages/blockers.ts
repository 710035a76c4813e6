import { getSeverity, getWaitClass, type WaitReason } from '../api/reason-codes.ts';
import type { Blocker } from '../api/reports.ts';
import { formatTime, sanitizeLine } from './text.ts';
import { formatWaitReason } from './wait-reasons.ts';

export const createBlocker = (reason: WaitReason, deadlineAction: string): Blocker => ({
  reason: reason.code,
  severity: getSeverity(reason),
  waitClass: getWaitClass(reason),
  object: reason.object && sanitizeLine(reason.object),
  ...formatWaitReason(reason),
  deadlineAction,
});

const DEADLINE_ACTIONS = {
  abandonInstance: 'the instance is abandoned',
  terminateInstance: 'the instance terminates',
  abortDrain: 'the drain is aborted and the node is restored',
  stopWaiting: 'Spillway stops waiting',
  endGracePeriod: "the pod's grace period ends",
  endPrecaution: 'Spillway stops waiting and evicts the pod, unless the workload makes progress',
  timeOut: 'the drain times out',
};

export type DeadlineAction = keyof typeof DEADLINE_ACTIONS;

export const describeDeadlineAction = (action: DeadlineAction, deadline: number, now: number) =>
  `at ${formatTime(deadline, now)} ${DEADLINE_ACTIONS[action]}`;

export const describeForceDelete = (forceDeleteAt: number, now: number, gracePeriodSeconds: number) =>
  `at ${formatTime(forceDeleteAt, now)} the pod is force-deleted with its ${gracePeriodSeconds}s grace period`;

export const PLANNED_ABORT = `at the timeout ${DEADLINE_ACTIONS.abortDrain}`;

/** How much of a blocker to show: only the cause, also the remedy, or also the deadline action. */
type BlockerDetail = 'cause' | 'remedy' | 'deadline';

/** The lines of a blocker in the CLI, Kubernetes Events and notifications. A `moving` wait needs no remedy. */
export function formatBlockerLines(blocker: Blocker, detail: BlockerDetail = 'deadline'): string[] {
  const { pod, similarPodCount, message, cause, remedy, deadlineAction, severity } = blocker;
  const subject = pod ? `${pod}${similarPodCount ? ` (and ${similarPodCount} more)` : ''}  ` : '';
  const lines = [subject + message, ...(cause ? [`cause: ${cause}`] : [])];
  if (severity === 'moving' || detail === 'cause') return lines;
  if (detail === 'remedy') return [...lines, `fix: ${remedy}`];
  return [...lines, `fix: ${remedy}${severity === 'stuck' ? ' (waiting cannot help)' : ''}`, deadlineAction];
}

export const formatBlocker = (blocker: Blocker, detail?: BlockerDetail) =>
  formatBlockerLines(blocker, detail).join('; ');
