import { attempt, uniq } from 'es-toolkit';
import type { Drain } from '../api/drain-state.ts';
import { type CaughtError, SPILLWAY_ERROR_NAMES } from '../api/errors.ts';
import type { DisruptionCode } from '../api/reason-codes.ts';
import { listDisruptions } from '../api/reports.ts';
import { formatBlocker } from './blockers.ts';
import { formatCount, formatList, sanitizeLine } from './text.ts';

const MAX_SUMMARY_LENGTH = 1000;
const MAX_SUMMARY_WORKLOAD_COUNT = 10;
const DISRUPTION_LABELS: Record<DisruptionCode, string> = {
  Preempted: 'a preempted pod in',
  Downtime: '0 Ready replicas in',
  Unschedulable: 'an unschedulable replacement in',
  PacingExceeded: 'several pods down at once in',
  NotRecreated: 'a missing replacement in',
  Returned: 'a pod that returned to the node in',
};

/** Values of `Drain.detail`: why the drain ended as it did. */
export const RESULT_DETAILS = {
  cancelled: 'an operator cancelled it',
  cancelledBeforeStart: 'an operator cancelled it before it started',
  released: 'an operator completed the lifecycle action',
  lifecycleActionEnded: 'the lifecycle action is no longer active',
  instanceRunning: 'the instance is running again',
  instanceStopped: 'the instance stopped before the drain finished',
  instanceAlreadyStopped: 'the instance had already stopped',
  instanceDeleted: 'the instance no longer exists',
  enteringWarmPool: 'the instance is entering the warm pool',
  nodeDeleted: 'the Node was deleted',
  leaseLost: 'the node was uncordoned, or another run took over its lease',
  approvalTimeout: 'no approval was given within 24 hours',
  stateTimeout: 'the wait timed out',
  drainTimeout: 'the drain timed out',
  podsNotDeleted: 'the deadline passed before the deletion of every pod had started',
  podsNotStopped: 'the deadline passed before every pod had stopped',
};

export const describeTerminatingOwner = (trigger: string) =>
  `the instance is terminating (trigger: ${trigger}), and that drain took over`;

export const describeHeldNode = (node: string) =>
  `the node stays cordoned, because its destructive step may still be running; when that is over, run \`spillway uncordon ${node}\``;

export const describeRemainingLabel = (node: string, label: string) =>
  `the node keeps the label ${label}, which Spillway has no record of setting; to remove it, run \`kubectl label node ${node} ${label}-\``;

export const describeKeptSurge = (node: string, pods: string[]) =>
  `${formatList(pods)} stays surged as the last Ready replica of its Deployment; when another is Ready, run \`spillway uncordon ${node}\``;

export const describeDeniedCall = (message: string) =>
  `AWS denied the request: ${message}. Fix: check the credentials and their permissions`;

export const describeUnconfirmedTrigger = (instanceId: string) => `instance ${instanceId} no longer needs a drain`;
export const describeDeletedCluster = (cluster: string) => `cluster ${cluster} no longer exists`;
export const describeDeletedGroup = (group: string) => `Auto Scaling group ${group} no longer exists`;
export const describeMissingNode = (instanceId?: string) => `no node has the provider ID of ${instanceId}`;

/** A Lambda error's Cause is JSON with a stack trace, and a child execution's Cause is JSON that nests one. */
export function describeCaughtError({ Error: name, Cause = '' }: CaughtError): string {
  const [, nested] = attempt<Partial<CaughtError> & { errorMessage?: string; Status?: string }, Error>(() =>
    JSON.parse(Cause),
  );
  if (nested?.Error) return describeCaughtError({ Error: nested.Error, Cause: nested.Cause });
  if (nested?.Status) return describeExecutionStatus(nested.Status);
  const message = nested?.errorMessage ?? Cause;
  return SPILLWAY_ERROR_NAMES.includes(name) ? message : `${name}: ${message}`;
}

export const describeExecutionStatus = (status?: string) => `the execution ended with status ${status}`;

interface SummaryFacts {
  evictedPodCount: number;
  uncordoned: boolean;
  launchSucceeded: boolean;
  keptEarlierCordon: boolean;
}

const describeDisruptions = ({ impacts }: Drain['progress']) =>
  [...Map.groupBy(listDisruptions(impacts), ({ reason }) => reason)].map(
    ([reason, disruptions]) =>
      `${DISRUPTION_LABELS[reason as DisruptionCode]} ${formatList(uniq(disruptions.map(({ workload }) => workload)), MAX_SUMMARY_WORKLOAD_COUNT)}`,
  );

export function summarizeDrain({ detail, progress, restoreNotes = [] }: Drain, facts: SummaryFacts) {
  const { forcedPods, blockers, totalPodCount, remainingPodCount } = progress;
  const [firstForced] = forcedPods;
  const [blocker] = blockers;
  const forcedNames = formatList(
    forcedPods.map(({ pod }) => pod),
    3,
  );
  const joinClauses = (includesBlocker: boolean) => {
    const clauses = [
      remainingPodCount !== undefined &&
        (totalPodCount === 0
          ? 'no pods to evict'
          : `${facts.evictedPodCount}/${formatCount(totalPodCount, 'pod')} evicted`),
      facts.uncordoned && 'the node is schedulable',
      facts.launchSucceeded && !detail && 'the node is Ready',
      firstForced && `forced ${forcedNames} (${forcedPods.length > 1 ? 'the first: ' : ''}${firstForced.message})`,
      detail,
      ...restoreNotes,
      ...describeDisruptions(progress),
      // The deadline has passed by now, so the deadline action is omitted.
      blocker && includesBlocker && formatBlocker(blocker, 'remedy'),
      facts.keptEarlierCordon && 'the node was already cordoned, and stays cordoned until you uncordon it',
    ];
    return sanitizeLine(clauses.filter(Boolean).join('; '), MAX_SUMMARY_LENGTH);
  };
  return {
    summary: joinClauses(true),
    shortSummary: blocker && blocker.severity !== 'moving' ? joinClauses(false) : undefined,
  };
}
