import { getWorkloadName, isActive, type Pod } from '../model/pod.ts';
import { indexSnapshot, type Snapshot } from '../model/snapshot.ts';
import { dependsOnOtherDrains } from '../workloads/downtime.ts';
import { Accounting } from './accounting.ts';
import { assessPod } from './assessment.ts';
import {
  type CheckResult,
  type Decision,
  type DecisionContext,
  EVICTING,
  isRemoval,
  isRequest,
  type PodDecision,
} from './decision.ts';
import { allowEviction, EVICTION_CHECKS } from './eviction-checks.ts';
import { sortForEviction } from './eviction-order.ts';
import { getLatestEvictionTime, getPodForceDeleteTime } from './force-delete-time.ts';
import { mayExcludeNode } from './local-traffic.ts';
import { needsEviction } from './pod-filters.ts';
import { type Candidate, type CheckContext, isPodTerminating, POD_STATE_CHECKS } from './pod-state-checks.ts';
import { DecisionTimers } from './timers.ts';

const MAX_PROGRESS_TIME_COUNT = 100;

function createCandidate(pod: Pod, evictionGroup: number, context: CheckContext): Candidate {
  const { policy } = context;
  const attempt = context.attempts.get(pod.uid);
  const canBeForced = policy.onDeadline === 'force' && needsEviction(pod, policy) && !isPodTerminating(pod, attempt);
  return { pod, evictionGroup, attempt, forceDeleteAt: canBeForced ? getPodForceDeleteTime(pod, context) : undefined };
}

/** Keeps the times of the workloads that still have a running pod on the node, which bounds the execution's state. */
function selectProgressTimes({ snapshot, progressRecords }: CheckContext): Record<string, number> {
  const workloads = new Set(snapshot.pods.filter(isActive).map(getWorkloadName));
  const entries = Object.entries(progressRecords.times).filter(([workload]) => workloads.has(workload));
  return Object.fromEntries(entries.slice(0, MAX_PROGRESS_TIME_COUNT));
}

function runChecks<Subject>(
  checks: ((subject: Subject, context: CheckContext) => CheckResult | undefined)[],
  subject: Subject,
  context: CheckContext,
): CheckResult | undefined {
  for (const check of checks) {
    const result = check(subject, context);
    if (result) return result;
  }
  return undefined;
}

function decidePodAction(candidate: Candidate, context: CheckContext): CheckResult {
  const stateResult = runChecks(POD_STATE_CHECKS, candidate, context);
  if (stateResult) return stateResult;
  const assessment = assessPod(candidate, context);
  if (assessment.protection.action === 'surge') context.pending.reserveSurge(candidate.pod);
  const result = runChecks(EVICTION_CHECKS, assessment, context) ?? allowEviction(assessment);
  const exceedsBatchSize = isRequest(result.action) && context.pending.remainingRequests <= 0;
  if (exceedsBatchSize)
    return { action: 'wait', waitReason: result.waitReason ?? EVICTING, reservations: result.reservations };
  const needsDowntimeCheck =
    isRemoval(result.action) &&
    !result.impacts?.some(({ code }) => code === 'Downtime') &&
    dependsOnOtherDrains(candidate.pod, context);
  return needsDowntimeCheck ? { ...result, needsDowntimeCheck } : result;
}

/** Decides the next action for each pod of the node. It is pure, and both the drain and `plan` use it. */
export function decide(snapshot: Snapshot, decisionContext: DecisionContext): Decision {
  const index = indexSnapshot(snapshot);
  const timers = new DecisionTimers(decisionContext.now);
  const pending = new Accounting(decisionContext, index);
  const nodePodUids = new Set(snapshot.pods.map(({ uid }) => uid));
  let usesForecast = false;
  function getPlacementFailure({ uid }: Pod) {
    usesForecast = true;
    return snapshot.placementFailures?.get(uid);
  }
  const context: CheckContext = {
    ...decisionContext,
    snapshot,
    index,
    nodePodUids,
    pending,
    timers,
    getPlacementFailure,
    getLatestEvictionTime: (pod) => getLatestEvictionTime(pod, context),
    progressRecords: { times: { ...decisionContext.workloadProgressTimes }, timedOutWorkloads: new Set() },
  };

  const podDecisions = sortForEviction(snapshot, index).map(({ pod, evictionGroup }) => {
    const candidate = createCandidate(pod, evictionGroup, context);
    const { reservations = [], ...result } = decidePodAction(candidate, context);
    const decision: PodDecision = { pod, evictionGroup, forceDeleteAt: candidate.forceDeleteAt, ...result };
    pending.recordDecision(decision, reservations);
    timers.addRequired(candidate.forceDeleteAt);
    return decision;
  });
  return {
    podDecisions,
    usesForecast,
    workloadProgressTimes: selectProgressTimes(context),
    mayExcludeNode: mayExcludeNode(podDecisions, context),
    nextChangeAt: timers.nextChangeAt,
    nextRequiredAt: timers.nextRequiredAt,
  };
}
