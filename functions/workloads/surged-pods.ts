import { SECOND_MS } from '../api/duration.ts';
import type { WaitClass, WaitReason } from '../api/reason-codes.ts';
import { SURGE_BLOCKERS } from '../messages/surge-blockers.ts';
import type { PodDisruptionBudget } from '../model/pdb.ts';
import { isActive, isReady, type Pod } from '../model/pod.ts';
import { getReplicaSet } from '../model/snapshot.ts';
import { type AvailabilityContext, hasAvailableReplica, isAvailable, isServing, type Protection } from './context.ts';
import { findBestStartup } from './pod-startup.ts';
import { listAwaitedReplicas } from './surge.ts';
import {
  classifyReplacementWait,
  describeAwaitedObject,
  explainReplica,
  getOutageClass,
  waitUnlessTimedOut,
} from './wait-classes.ts';

/** A quota's status releases the share of a pod that has just stopped within this time. */
const QUOTA_UPDATE_MS = 2 * SECOND_MS;

/**
 * Whether the other available pods satisfy the pod's PDB. Waiting for every starting replica instead would include
 * the replacements of later evictions, and add one pod startup time to the drain.
 */
function isPdbSatisfiedWithout(pod: Pod, context: AvailabilityContext): boolean {
  const [pdb] = context.index.getPdbs(pod);
  if (!pdb) return false;
  const otherPods = context.index.getSelectedPods(pdb).filter((other) => other !== pod && isServing(other, context));
  return otherPods.filter((other) => isAvailable(other, pod, context)).length >= pdb.desiredHealthy;
}

/** A terminating pod counts against its quota until it stops, so a ReplicaFailure after a successful creation is temporary. */
function isReplicaFailureTemporary(pod: Pod, replicas: Pod[], { now, timers }: AvailabilityContext): boolean {
  const surgedAt = pod.surgeReservation?.createdAt ?? 0;
  timers.addRequired(surgedAt + QUOTA_UPDATE_MS);
  // creationTimestamp has a resolution of one second.
  const isNewOrStopping = (other: Pod) =>
    (surgedAt > 0 && other.createdAt > surgedAt - SECOND_MS) || (other.deletionTimestamp ?? 0) > now;
  return now < surgedAt + QUOTA_UPDATE_MS || replicas.some((other) => other !== pod && isNewOrStopping(other));
}

/** Holds a surged pod until its replacement is available. */
export function protectSurgedPod(
  pod: Pod,
  context: AvailabilityContext,
  exhaustedPdb?: PodDisruptionBudget,
): Protection {
  const { snapshot, index, now } = context;
  const replicas = index.getReplicas(pod);
  const replicaSet = getReplicaSet(pod, snapshot);
  const isCovered = hasAvailableReplica(pod, context);
  const replacements = listAwaitedReplicas(pod, replicas, replicaSet, (replica) => isAvailable(replica, pod, context));
  if (!replacements && (isCovered || !isReady(pod))) return {};
  if (isCovered && !exhaustedPdb && isPdbSatisfiedWithout(pod, context)) return {};

  const awaited =
    replacements ?? replicas.filter((other) => other !== pod && isActive(other) && !isAvailable(other, pod, context));
  const replacement = findBestStartup(awaited, now);
  // The replacement is Ready on a node that has been cordoned since, and that node's drain protects it.
  if (!replacements && !replacement && replicas.some((other) => !other.surged && isServing(other, context))) return {};

  const replicaFailure = !replacement && replicaSet?.replicaFailure;
  function getWaitClass(): WaitClass {
    if (exhaustedPdb) return 1;
    if (isCovered || !isReady(pod)) return 3;
    return replicaFailure && replicaSet?.rejectsPods
      ? getOutageClass(context)
      : classifyReplacementWait(pod, replacement, context);
  }
  const absence: WaitReason = replicaFailure
    ? { code: 'ReplacementMissing', details: replicaFailure }
    : { code: 'ReplacementStarting' };
  const reason = {
    ...(replacement ? explainReplica(replacement, context) : absence),
    waitClass: getWaitClass(),
    object: describeAwaitedObject(pod, exhaustedPdb),
  };
  // A rollback would clear the ReplicaFailure, and with it the evidence that an eviction causes an outage.
  if (replicaFailure && reason.waitClass !== 2 && !isReplicaFailureTemporary(pod, replicas, context))
    return { action: 'unsurge', waitReason: reason };

  const startedAt = pod.surgeReservation?.createdAt ?? 0;
  return (
    waitUnlessTimedOut(pod, { reason, awaited, startedAt }, context) ?? {
      downtimeCause: replacement?.unschedulableMessage
        ? SURGE_BLOCKERS.replacementUnschedulable
        : SURGE_BLOCKERS.replacementFailing,
    }
  );
}
