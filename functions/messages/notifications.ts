import prettyMs from 'pretty-ms';
import type { Problem } from '../api/errors.ts';
import type { Blocker, DrainReport, Finding } from '../api/reports.ts';
import type { Settings } from '../api/settings.ts';
import { formatBlockerLines } from './blockers.ts';
import { formatFindingLines } from './findings.ts';
import { indentContinuation, sanitizeLine } from './text.ts';

// SNS messages. They supplement the alarms, whose messages cannot name a pod.

export interface Notification {
  subject: string;
  lines: string[];
}

export function formatBlockedNotification(
  { cluster, stack }: Settings,
  drain: { node: string; remainingMs: number; blockers: Blocker[]; extendable: boolean },
): Notification {
  const { node, blockers, extendable } = drain;
  const remaining = prettyMs(Math.max(0, drain.remainingMs), { secondsDecimalDigits: 0 });
  return {
    subject: `Spillway: ${node} is blocked, deadline in ${remaining}`,
    lines: [
      `Cluster ${cluster}, node ${node}: the drain is blocked, and its deadline is in ${remaining}.`,
      ...blockers.flatMap((blocker) => ['', ...indentContinuation(formatBlockerLines(blocker))]),
      '',
      `Watch the drain:      spillway status --watch --stack ${stack}`,
      ...(extendable ? [`Extend the deadline:  spillway extend 30m ${node} --stack ${stack}`] : []),
    ],
  };
}

export const formatResultNotification = ({ cluster, stack }: Settings, report: DrainReport): Notification => ({
  subject: `Spillway: the drain of ${report.name} ended ${report.outcome}`,
  lines: [
    `Cluster ${cluster}, node ${report.name}: ${report.summary}`,
    ...report.forcedPods.map(({ pod, message }) => `forced ${pod}: ${message}`),
    ...report.impacts.map(({ pod, message }) => `${pod} ${message}`),
    ...report.blockers.flatMap((blocker) => indentContinuation(formatBlockerLines(blocker))),
    '',
    report.outcome !== 'failed'
      ? `Find other blockers:  spillway plan --stack ${stack}`
      : `Find the cause:  spillway doctor --stack ${stack}`,
  ],
});

export const formatDisruptedNotification = (
  { cluster, stack }: Settings,
  node: string,
  workloads: { workload: string; state: string }[],
): Notification => ({
  subject: `Spillway: workloads have not recovered from the drain of ${node}`,
  lines: [
    `Cluster ${cluster}: five minutes after the drain of ${node}, these workloads have not recovered.`,
    ...workloads.map(({ workload, state }) => sanitizeLine(`${workload}: ${state}`)),
    '',
    `Find other workloads at risk:  spillway plan --stack ${stack}`,
  ],
});

export const RECOVERY_STATES = {
  noPods: 'it has no pods',
  noReadyPod: 'it has 0 Ready replicas',
  unknown: 'its pods could not be listed',
};
export const describePendingPod = (name: string, message = '') => `${name} is Pending: ${message}`;

export const formatUndrainedNotification = (
  { cluster, stack }: Settings,
  instanceId: string,
  cause: string,
): Notification => ({
  subject: `Spillway: ${instanceId} is being interrupted, and cannot be drained`,
  lines: [
    `Cluster ${cluster}, instance ${instanceId}: the drain did not start, because tagging the instance failed: ${cause}`,
    '',
    `Drain it now:    spillway drain ${instanceId} --delete-emptydir-data --stack ${stack}`,
    `Find the cause:  spillway doctor --stack ${stack}`,
  ],
});

export const formatScheduledEventsNotification = (
  { cluster }: Settings,
  events: { instanceId: string; code: string; notBefore: number; problem: Problem }[],
): Notification => ({
  subject: `Spillway: EC2 scheduled events in ${cluster} need your action`,
  lines: [
    `Cluster ${cluster}: Spillway is not draining these instances for their scheduled events.`,
    ...events.flatMap(({ instanceId, code, notBefore, problem }) => [
      '',
      ...indentContinuation([
        `${instanceId}: ${code} from ${new Date(notBefore).toJSON()}`,
        problem.message,
        `fix: ${problem.remedy}`,
      ]),
    ]),
  ],
});

export const formatUnhealthyNotification = ({ cluster, stack }: Settings, findings: Finding[]): Notification => ({
  subject: `Spillway: the health check of ${cluster} is failing`,
  lines: [
    `Cluster ${cluster}: the health check is failing.`,
    ...findings.flatMap((finding) => indentContinuation(formatFindingLines(finding))),
    '',
    `Check again:  spillway doctor --stack ${stack}`,
  ],
});
