import { describeSharedQuota, SURGE_BLOCKERS } from '../messages/surge-blockers.ts';
import { type PodDisruptionBudget, requiresAllPods } from '../model/pdb.ts';
import { getDeploymentKey, isReady, type Pod } from '../model/pod.ts';
import { getReadError, getReplicaSet } from '../model/snapshot.ts';
import type { Workload } from '../model/workload.ts';
import {
  type AvailabilityContext,
  hasAvailableReplica,
  isServing,
  listOtherReplicas,
  type Protection,
} from './context.ts';
import { protectLastReplica } from './last-replica.ts';
import { paceEviction } from './pacing.ts';
import { getEvictionStartTime } from './progress.ts';
import { reserveQuota } from './quotas.ts';
import { fitsQuota, getReplacementDueTime, getSurgeBlocker, getSurgeCapacity } from './surge.ts';
import { protectSurgedPod } from './surged-pods.ts';
import { describeAwaitedObject, waitUnlessTimedOut } from './wait-classes.ts';

const isLastReplica = (pod: Pod, context: AvailabilityContext) =>
  !hasAvailableReplica(pod, context) &&
  !listOtherReplicas(pod, context).some((other) => context.nodePodUids.has(other.uid) && isServing(other, context));

function waitForFailedRead(pod: Pod, context: AvailabilityContext): Protection | undefined {
  const readError = getReadError(pod, context.snapshot);
  const startedAt = getEvictionStartTime(context);
  return (
    readError && waitUnlessTimedOut(pod, { reason: { ...readError, waitClass: 3 }, awaited: [], startedAt }, context)
  );
}

/** The node's surges in one namespace are serialized if a ResourceQuota has no room for all of them. */
function waitForQuota(pod: Pod, context: AvailabilityContext): Protection | undefined {
  const { snapshot, index, nodePodUids, pending } = context;
  const { quotas = [] } = snapshot.surgeConstraints.get(pod.namespace) ?? {};
  if (quotas.length === 0) return undefined;
  const surgedPods = snapshot.pods.filter(
    (other) => other.namespace === pod.namespace && (other.surged || pending.hasPendingSurge(other)),
  );
  const quota = quotas.find((each) => !fitsQuota(pod, reserveQuota(each, surgedPods)));
  if (!quota) return undefined;
  const surgeBlocker = describeSharedQuota(quota.name);
  const awaited = surgedPods
    .flatMap(index.getReplicas)
    .filter((replica) => !nodePodUids.has(replica.uid) || !isServing(replica, context));
  const reason = {
    code: 'SurgeQueued',
    waitClass: 3,
    object: describeAwaitedObject(pod),
    details: quota.name,
  } as const;
  const startedAt = Math.max(...surgedPods.map((other) => other.surgeReservation?.createdAt ?? context.now));
  return { ...waitUnlessTimedOut(pod, { reason, awaited, startedAt }, context), surgeBlocker };
}

/** Returns a surge, or why there can be none. The result is empty while only `maxSurge` prevents one. */
function trySurge(
  pod: Pod,
  workload: Workload,
  context: AvailabilityContext,
  exhaustedPdb?: PodDisruptionBudget,
): Protection {
  const { snapshot, index, nodePodUids, policy, pending, timers, now } = context;
  if (pod.deploymentName === undefined) return { surgeBlocker: SURGE_BLOCKERS.notDeployment };
  const waitingHelps = exhaustedPdb ? !requiresAllPods(exhaustedPdb) : (workload.replicas ?? 0) > 1;
  const surgeBlocker = context.failedSurgeKeys.includes(getDeploymentKey(pod))
    ? SURGE_BLOCKERS.failedEarlier
    : getSurgeBlocker(pod, snapshot, { policy, pdbs: index.getPdbs(pod), waitingHelps });
  const deployment = snapshot.deployments.get(getDeploymentKey(pod));
  const replicaSet = getReplicaSet(pod, snapshot);
  if (surgeBlocker || !deployment || !replicaSet) return { surgeBlocker };

  const quotaWait = waitForQuota(pod, context);
  if (quotaWait) return exhaustedPdb ? { surgeBlocker: quotaWait.surgeBlocker } : quotaWait;

  const replicas = index.getReplicas(pod);
  const capacity = getSurgeCapacity(deployment, replicaSet, replicas, now, ({ uid }) => nodePodUids.has(uid));
  if (capacity > pending.countPendingSurges(pod))
    return {
      action: 'surge',
      waitReason: { code: 'ReplacementStarting', object: describeAwaitedObject(pod, exhaustedPdb) },
    };
  for (const replica of replicas) {
    timers.addRequired(replica.surgeReservation?.expiresAt ?? Infinity);
    timers.addRequired(getReplacementDueTime(replica));
  }
  return {};
}

function protectReadyPod(
  pod: Pod,
  workload: Workload,
  context: AvailabilityContext,
  exhaustedPdb?: PodDisruptionBudget,
): Protection {
  const isLast = isLastReplica(pod, context);
  if (!isLast && !exhaustedPdb) return {};
  const surge = waitForFailedRead(pod, context) ?? trySurge(pod, workload, context, exhaustedPdb);
  return surge.action || !isLast
    ? surge
    : protectLastReplica(pod, context, surge.surgeBlocker, exhaustedPdb !== undefined);
}

/** Decides what keeps the pod's workload available. `exhaustedPdb` is its PDB, if that allows no more disruptions. */
export function protectAvailability(
  pod: Pod,
  context: AvailabilityContext,
  exhaustedPdb?: PodDisruptionBudget,
): Protection {
  const workload = context.index.getWorkload(pod);
  if (!workload || context.snapshot.node.unreachable) return {};
  // The ReplicaSet of a workload that was scaled to zero adopts a surged pod and deletes it, which no PDB blocks.
  if (workload.replicas === 0) return pod.surged ? { action: 'unsurge' } : {};
  if (pod.surged) return waitForFailedRead(pod, context) ?? protectSurgedPod(pod, context, exhaustedPdb);
  if (!isReady(pod) || (exhaustedPdb && pod.deploymentName === undefined)) return {};

  const pacing = paceEviction(pod, workload, context);
  const protection = protectReadyPod(pod, workload, context, exhaustedPdb);
  return protection.action ? { ...pacing, ...protection } : { ...protection, ...pacing };
}
