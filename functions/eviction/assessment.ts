import type { Impact, WaitReason } from '../api/reason-codes.ts';
import { allowsUnhealthyEviction, type PodDisruptionBudget } from '../model/pdb.ts';
import { getDeploymentKey, getWorkloadName, isReady, type Pod } from '../model/pod.ts';
import { hasUnreadReplicas } from '../model/snapshot.ts';
import { protectAvailability } from '../workloads/availability.ts';
import type { Protection } from '../workloads/context.ts';
import { isLastServingReplica } from '../workloads/downtime.ts';
import type { PdbAccount } from './accounting.ts';
import { getAnnotationWait } from './annotation-waits.ts';
import type { Rejection } from './decision.ts';
import { explainMultiplePdbs, explainPdbBlock } from './pdb-blocks.ts';
import { listEvictionImpacts } from './pod-filters.ts';
import type { Candidate, CheckContext } from './pod-state-checks.ts';

/** Everything that bears on the eviction of a running pod. */
export interface Assessment extends Candidate {
  rejection?: Rejection;
  /** The `retryAt` of `rejection` is in the future. */
  isBackingOff: boolean;
  /** Set only if exactly one PDB selects the pod. */
  pdb?: PodDisruptionBudget;
  pdbAccount?: PdbAccount;
  /** The eviction would decrement `disruptionsAllowed`. */
  usesDisruption: boolean;
  annotationWait?: WaitReason;
  pdbWait?: WaitReason;
  protection: Protection;
  /** The most specific of the reasons above. */
  waitReason?: WaitReason;
  impacts: Impact[];
}

export const explainPdbWait = (
  pdb: PodDisruptionBudget,
  pod: Pod,
  { surgeBlocker }: Protection,
  context: CheckContext,
): WaitReason => ({
  ...explainPdbBlock(pdb, pod, context),
  ...(context.snapshot.node.unreachable && !isReady(pod) && { code: 'NodeUnreachable' }),
  waitClass: 1,
  surgeBlocker,
});

function listDisruptions(pod: Pod, { downtimeCause, unrecoveredPodName }: Protection, context: CheckContext): Impact[] {
  const workload = getWorkloadName(pod);
  if (isLastServingReplica(pod, context) && !hasUnreadReplicas(pod, context.snapshot))
    return [{ code: 'Downtime', details: downtimeCause, workload }];
  return unrecoveredPodName ? [{ code: 'PacingExceeded', details: unrecoveredPodName, workload }] : [];
}

export function assessPod(candidate: Candidate, context: CheckContext): Assessment {
  const { pod, attempt } = candidate;
  const { snapshot, index, pending, now } = context;
  // The rejection of an abandoned surge must not delay the eviction.
  const isSurgeAbandoned = attempt?.action === 'surge' && context.failedSurgeKeys.includes(getDeploymentKey(pod));
  const pdbs = index.getPdbs(pod);
  const response = isSurgeAbandoned ? undefined : attempt?.rejection;
  const rejection =
    response?.unreadPdbWait && pdbs.length === 0 ? { ...response, waitReason: response.unreadPdbWait } : response;
  context.timers.add(rejection?.retryAt);

  const pdb = pdbs.length === 1 ? pdbs[0] : undefined;
  const pdbAccount = pdb && pending.getPdbAccount(pdb);
  const usesDisruption = pdb !== undefined && (isReady(pod) || !allowsUnhealthyEviction(pdb));
  const exhaustedPdb = usesDisruption && pdbAccount && pdbAccount.remainingDisruptions <= 0 ? pdb : undefined;

  const { annotationsEndAt = Infinity } = context.deadlines;
  const annotationWait = now < annotationsEndAt ? getAnnotationWait(pod, context) : undefined;
  if (annotationWait) context.timers.addRequired(annotationsEndAt);
  const protection = annotationWait || pdbs.length > 1 ? {} : protectAvailability(pod, context, exhaustedPdb);
  const pdbWait =
    pdbs.length > 1
      ? explainMultiplePdbs(pdbs, pod)
      : exhaustedPdb && explainPdbWait(exhaustedPdb, pod, protection, context);
  return {
    ...candidate,
    rejection,
    isBackingOff: rejection !== undefined && now < rejection.retryAt,
    pdb,
    pdbAccount,
    usesDisruption,
    annotationWait,
    pdbWait,
    protection,
    waitReason: annotationWait ?? rejection?.waitReason ?? protection.waitReason ?? pdbWait,
    impacts: [...listDisruptions(pod, protection, context), ...listEvictionImpacts(pod, snapshot)],
  };
}
