import { SECOND_MS } from '../api/duration.ts';
import { NO_STATEFUL_REPLACEMENT } from '../messages/impacts.ts';
import { isActive, isDaemonSetPod, isStatefulSetPod, type Pod } from '../model/pod.ts';
import type { AvailabilityContext } from '../workloads/context.ts';
import { getOwnerName, hasOwnerReturnedBefore, hasReturnedToNode } from '../workloads/returning-pods.ts';
import type { Accounting } from './accounting.ts';
import { type Attempt, type CheckResult, type DecisionContext, EVICTING, isUnrejectedRemoval } from './decision.ts';
import { getSkipReason, needsConsent, needsEviction } from './pod-filters.ts';
import type { DecisionTimers } from './timers.ts';

/** How long after its grace period a terminating pod is reported as StopOverdue. */
const STOP_TOLERANCE_MS = 10 * SECOND_MS;

/** What every check can read during one call of `decide`. */
export interface CheckContext extends DecisionContext, AvailabilityContext {
  pending: Accounting;
  timers: DecisionTimers;
}

/** The pod under decision. */
export interface Candidate {
  pod: Pod;
  evictionGroup: number;
  attempt?: Attempt;
  forceDeleteAt?: number;
}

type PodStateCheck = (candidate: Candidate, context: CheckContext) => CheckResult | undefined;

/** The watch may not show an accepted removal yet. */
export const isPodTerminating = (pod: Pod, attempt?: Attempt) =>
  pod.deletionTimestamp !== undefined || (attempt?.completed === true && isUnrejectedRemoval(attempt));

const checkSkipped: PodStateCheck = ({ pod }, { policy }) => {
  const skipReason = getSkipReason(pod, policy);
  if (skipReason === undefined) return undefined;
  const isLeftOnNode = needsEviction(pod, { ...policy, leavesProtectedPods: false });
  return { action: 'skip', skipReason, ...(isLeftOnNode && { impacts: [{ code: 'LeftOnNode' }] }) };
};

const checkStopped: PodStateCheck = ({ pod }) => {
  if (!pod.containersStopped) return undefined;
  // The Job controller removes its own finalizer immediately.
  const finalizers = pod.finalizers.filter((name) => !name.startsWith('batch.kubernetes.io/'));
  return {
    action: 'skip',
    impacts: finalizers.length > 0 ? [{ code: 'Finalizers', details: finalizers.join(', ') }] : [],
  };
};

const checkTerminating: PodStateCheck = ({ pod, attempt }, { snapshot, policy, now, timers }) => {
  if (!isPodTerminating(pod, attempt)) return undefined;
  const graceEndsAt = pod.deletionTimestamp ?? Infinity;
  const skipAt = graceEndsAt + (policy.skipWaitForDeleteTimeoutSeconds || Infinity) * SECOND_MS;
  if (snapshot.node.unreachable || now >= skipAt) {
    const forced = !snapshot.node.instanceStopped;
    const details = forced && isStatefulSetPod(pod) ? NO_STATEFUL_REPLACEMENT : undefined;
    return { action: 'skip', forced, impacts: [{ code: 'Unconfirmed', details }] };
  }
  timers.addRequired(skipAt);
  timers.addRequired(graceEndsAt);
  timers.add(graceEndsAt + STOP_TOLERANCE_MS);
  return { action: 'wait', waitReason: { code: now < graceEndsAt + STOP_TOLERANCE_MS ? 'Stopping' : 'StopOverdue' } };
};

const checkReturned: PodStateCheck = ({ pod }, { snapshot, hasDestructiveStep }) => {
  if (!hasReturnedToNode(pod, snapshot)) return undefined;
  if (isDaemonSetPod(pod)) return { action: 'skip' };
  if (!hasDestructiveStep) return { action: 'skip', impacts: [{ code: 'Returned' }] };
  return hasOwnerReturnedBefore(pod, snapshot)
    ? { action: 'skip', impacts: [{ code: 'Returned', workload: getOwnerName(pod) }] }
    : { action: 'skip', needsSecondEviction: true };
};

/** A pod that has not started has no data yet, and only needs an owner. */
const checkConsent: PodStateCheck = ({ pod }, { policy, enforcesConsent }) =>
  enforcesConsent &&
  isActive(pod) &&
  needsConsent(pod, { ...policy, deleteEmptydirData: policy.deleteEmptydirData || pod.phase === 'Pending' })
    ? { action: 'wait', waitReason: { code: 'ConsentRequired' } }
    : undefined;

const checkRequestInFlight: PodStateCheck = ({ pod, attempt }) => {
  if (!attempt) return undefined;
  const isPatchUnobserved = !attempt.rejection && attempt.action === (pod.surged ? 'unsurge' : 'surge');
  return !attempt.completed || isPatchUnobserved
    ? { action: 'wait', waitReason: attempt.expectedRejection ?? EVICTING }
    : undefined;
};

/** The checks that find that a pod needs no request now. The first result applies. */
export const POD_STATE_CHECKS = [
  checkSkipped,
  checkStopped,
  checkTerminating,
  checkReturned,
  checkConsent,
  checkRequestInFlight,
];
