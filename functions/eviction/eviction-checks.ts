import { getSeverity } from '../api/reason-codes.ts';
import { waitForWebhookBackends } from '../workloads/webhook-backends.ts';
import { type Assessment, explainPdbWait } from './assessment.ts';
import { type CheckResult, EVICTING, isRemoval } from './decision.ts';
import { explainGroupWait } from './eviction-order.ts';
import { waitsForEarlierGroup } from './group-waits.ts';
import { checkLocalTraffic } from './local-traffic.ts';
import type { CheckContext } from './pod-state-checks.ts';

/** After the first pass, this many pods of a blocking PDB are attempted per pass, to detect a webhook's denial. */
const MAX_PROBES_PER_PDB = 3;

type EvictionCheck = (assessment: Assessment, context: CheckContext) => CheckResult | undefined;

/** Why the pod waits after a rejection, also when the snapshot shows no cause. */
const explainRejection = ({ pod, pdb, protection, waitReason }: Assessment, context: CheckContext) =>
  waitReason ?? (pdb ? explainPdbWait(pdb, pod, protection, context) : EVICTING);

const checkForceDeleteTime: EvictionCheck = (assessment, context) => {
  const { forceDeleteAt = Infinity, attempt, rejection, pdb, impacts } = assessment;
  if (context.now < forceDeleteAt) return undefined;
  if (assessment.isBackingOff && attempt?.action === 'force-delete')
    return { action: 'wait', waitReason: assessment.waitReason };
  // Throttling is not a refusal, so the eviction is retried for a part of the margin before the deadline.
  const retriesEndAt = forceDeleteAt + (context.deadlines.deadline - context.deadlines.podsStoppedAt) / 3;
  const isRetried =
    rejection?.waitReason?.code === 'Throttled' && rejection.retryAt < retriesEndAt && attempt?.action === 'evict';
  if (isRetried && assessment.isBackingOff && !assessment.pdbWait)
    return { action: 'wait', waitReason: rejection.waitReason };
  if (assessment.pdbWait || (rejection && !isRetried && isRemoval(attempt?.action))) {
    const waitReason = explainRejection(assessment, context);
    return { action: 'force-delete', waitReason, forced: true, impacts, pdb, reservations: ['removal'] };
  }
  // The Eviction API is used whenever it may accept the request.
  const waitReason = assessment.annotationWait ?? assessment.protection.waitReason;
  return {
    action: 'evict',
    waitReason,
    forced: assessment.annotationWait !== undefined,
    impacts,
    pdb,
    reservations: assessment.usesDisruption ? ['removal', 'disruption'] : ['removal'],
  };
};

const checkDoNotEvictAnnotation: EvictionCheck = ({ annotationWait }) =>
  annotationWait && { action: 'wait', waitReason: annotationWait };

const checkThrottling: EvictionCheck = (_, { pending: { throttling } }) =>
  throttling && { action: 'wait', waitReason: throttling.waitReason };

const checkAvailability: EvictionCheck = ({ protection, isBackingOff, attempt, waitReason }) => {
  if (!protection.action) return undefined;
  if (protection.action === 'wait') return { action: 'wait', waitReason: protection.waitReason };
  return { action: isBackingOff && !isRemoval(attempt?.action) ? 'wait' : protection.action, waitReason };
};

/** Eviction order delays only evictions. A waiting pod takes its reservations, so that its last replica is surged now. */
const checkEvictionGroup: EvictionCheck = (assessment, context) => {
  const { evictionGroup, protection, annotationWait, pdbWait, usesDisruption } = assessment;
  if (!waitsForEarlierGroup(assessment, context)) return undefined;
  if (protection.action && protection.action !== 'wait') return checkAvailability(assessment, context);
  const wait: CheckResult = { action: 'wait', waitReason: explainGroupWait(evictionGroup) };
  if (protection.action || annotationWait || pdbWait) return wait;
  return { ...wait, reservations: usesDisruption ? ['removal', 'disruption'] : ['removal'] };
};

const checkWebhookBackends: EvictionCheck = ({ pod }, context) => {
  const { waitReason } = waitForWebhookBackends(pod, context) ?? {};
  return waitReason && { action: 'wait', waitReason };
};

/** One eviction is attempted even when `disruptionsAllowed` is 0, because some operators react to it. */
const checkPdbBlock: EvictionCheck = (assessment, { attemptedGroupCount, now, timers }) => {
  const { pod, pdb, pdbAccount, pdbWait, attempt, waitReason, impacts } = assessment;
  if (!pdbWait) return undefined;
  // A surged pod's PDB is about to allow a disruption, and the probe would conflict with the real eviction.
  const isAboutToUnblock = pod.surged && getSeverity(pdbWait) === 'moving';
  const needsProbe =
    !isRemoval(attempt?.action) &&
    !isAboutToUnblock &&
    (assessment.evictionGroup >= attemptedGroupCount || (pdbAccount?.attemptCount ?? 0) < MAX_PROBES_PER_PDB);
  if (needsProbe && (pdbAccount?.nextRequestAt ?? 0) <= now) {
    // A rejection is expected, so a downtime is recorded only if the pass finds one afterwards.
    const probeImpacts = impacts.filter(({ code }) => code !== 'Downtime');
    return { action: 'evict', waitReason, impacts: probeImpacts, pdb, reservations: ['removal', 'probe'] };
  }
  timers.add(pdbAccount?.nextRequestAt);
  return { action: 'wait', waitReason };
};

const checkRetryDelay: EvictionCheck = (assessment, context) => {
  const { isBackingOff, rejection, attempt, pdb } = assessment;
  // After a PDB's rejection, any update of that PDB ends the delay.
  const isPdbUpdated = !rejection?.waitReason && attempt?.pdb?.resourceVersion !== pdb?.resourceVersion;
  return isBackingOff && !isPdbUpdated
    ? { action: 'wait', waitReason: explainRejection(assessment, context) }
    : undefined;
};

const checkSurgePriority: EvictionCheck = ({ pdb }, { pending, now, timers }) => {
  if (pdb || now >= pending.surgePriorityEndsAt) return undefined;
  timers.add(pending.surgePriorityEndsAt);
  return { action: 'wait', waitReason: EVICTING, reservations: ['removal'] };
};

const checkPdbRequestInterval: EvictionCheck = ({ usesDisruption, pdbAccount, rejection }, { now, timers }) => {
  if (!usesDisruption || !pdbAccount || pdbAccount.nextRequestAt <= now) return undefined;
  timers.add(pdbAccount.nextRequestAt);
  return { action: 'wait', waitReason: rejection?.waitReason ?? EVICTING, reservations: ['removal', 'disruption'] };
};

/** The checks that can delay or replace a running pod's eviction. The first result applies. */
export const EVICTION_CHECKS = [
  checkEvictionGroup,
  checkForceDeleteTime,
  checkDoNotEvictAnnotation,
  checkThrottling,
  checkWebhookBackends,
  checkAvailability,
  checkPdbBlock,
  checkLocalTraffic,
  checkRetryDelay,
  checkSurgePriority,
  checkPdbRequestInterval,
];

/** The result when no check applies. */
export const allowEviction = ({ rejection, impacts, pdb, usesDisruption }: Assessment): CheckResult => ({
  action: 'evict',
  waitReason: rejection?.waitReason,
  impacts,
  pdb,
  reservations: usesDisruption ? ['removal', 'disruption', 'pdb-request'] : ['removal'],
});
