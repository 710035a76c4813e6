import { isEvictionLease } from '../api/node-annotation.ts';
import type { WaitReason } from '../api/reason-codes.ts';
import { SURGE_BLOCKERS } from '../messages/surge-blockers.ts';
import { isActive, type Pod } from '../model/pod.ts';
import { getReplicaSet } from '../model/snapshot.ts';
import { type AvailabilityContext, isServing, listOtherReplicas, outlivesDrain, type Protection } from './context.ts';
import { isPinnedToNode } from './pinned-pods.ts';
import { findBestStartup } from './pod-startup.ts';
import { getEvictionStartTime, hasRecordedProgress } from './progress.ts';
import {
  classifyReplacementWait,
  describeAwaitedObject,
  explainReplica,
  getOutageClass,
  type ReplicaWait,
  waitUnlessTimedOut,
} from './wait-classes.ts';

// A workload's last available replica that cannot be surged now, because of `surgeBlocker` or else of `maxSurge`.

/** Of two drains that each hold a last replica, the one that listed the nodes first evicts first: the other has seen it. */
function isEvictedLater(replica: Pod, { snapshot, timers, now }: AvailabilityContext): boolean {
  // This drain's pod selector excludes the replica.
  if (replica.nodeName === snapshot.node.name) return true;
  const otherState = snapshot.cordonedNodes.get(replica.nodeName ?? '')?.drainState;
  const leases = otherState?.leases.filter(isEvictionLease) ?? [];
  const expiresAt = Math.max(0, ...leases.map((lease) => lease.expiresAt ?? lease.deadline));
  if (!otherState || now >= expiresAt) return true;
  timers.addRequired(expiresAt);
  const observedAt = snapshot.node.drainState?.observedAt ?? now;
  if (otherState.observedAt === undefined) return false;
  return (
    otherState.observedAt > observedAt ||
    (otherState.observedAt === observedAt && (replica.nodeName ?? '') > snapshot.node.name)
  );
}

/** With no other replica to wait for, the pod is evicted unless its replacement would be rejected or lack capacity. */
function checkReplacement(pod: Pod, context: AvailabilityContext, surgeBlocker?: string): Protection {
  const { snapshot, index, policy, isTerminating } = context;
  const object = describeAwaitedObject(pod);
  const { rejectsPods, replicaFailure: details } = getReplicaSet(pod, snapshot) ?? {};
  if (rejectsPods && !policy.allowDowntime)
    return { action: 'wait', waitReason: { code: 'ReplacementMissing', waitClass: 2, object, details } };
  // An autoscaler reacts only to a Pending pod, so on a terminating instance the wait would only shorten its notice.
  const hidesDemand = isTerminating && !index.getReplicas(pod).some((other) => other.unschedulableMessage);
  const failure = hidesDemand || policy.allowDowntime ? undefined : context.getPlacementFailure(pod);
  if (failure?.cause !== 'capacity')
    return { downtimeCause: surgeBlocker ?? SURGE_BLOCKERS.maxSurgeReached, surgeBlocker };
  const { message, remedy } = failure;
  return { action: 'wait', waitReason: { code: 'NoCapacity', object, details: message, remedy, surgeBlocker } };
}

/** Whether the workload's controller will add a replica although this pod stays. */
function expectsAnotherReplica(pod: Pod, unavailable: Pod[], context: AvailabilityContext): boolean {
  const { replicas } = context.index.getWorkload(pod) ?? {};
  return replicas === undefined ? unavailable.length > 0 || hasRecordedProgress(pod, context) : replicas > 1;
}

/** What could make another replica available. `onCordonedNodes` are Ready replicas that other drains evict first. */
function findReplicaWait(
  pod: Pod,
  onCordonedNodes: Pod[],
  canSurgeLater: boolean,
  context: AvailabilityContext,
): ReplicaWait | undefined {
  const { snapshot, nodePodUids, now } = context;
  // The replacements of this node's pods are pinned as this pod is, so waiting for them is futile.
  const isPinned = isPinnedToNode(pod, snapshot);
  const awaited = listOtherReplicas(pod, context).filter(
    (other) => !onCordonedNodes.includes(other) && (!isPinned || outlivesDrain(other, context)),
  );
  const starting = awaited.filter((other) => isActive(other) && !nodePodUids.has(other.uid));
  const replacement = findBestStartup(starting, now);
  const startup = replacement && explainReplica(replacement, context);
  const drainStartedAt = getEvictionStartTime(context);

  // The other drain evicts its replica on the assumption that this one keeps running.
  const [firstEvicted] = onCordonedNodes;
  if (firstEvicted && !canSurgeLater && (!startup || startup.code === 'ReplacementPending')) {
    const reason = { code: 'LastReplica', relatedPod: firstEvicted.name, waitClass: getOutageClass(context) } as const;
    return { reason, awaited, startedAt: drainStartedAt };
  }
  if (startup) {
    // A replica that stalled before the drain gets no new timeout. One that this drain has yet to evict does.
    const startedAt = awaited.some((other) => nodePodUids.has(other.uid)) ? drainStartedAt : 0;
    return {
      reason: { ...startup, waitClass: classifyReplacementWait(pod, replacement, context) },
      awaited,
      startedAt,
    };
  }
  if (!canSurgeLater && (isPinned || !expectsAnotherReplica(pod, awaited, context))) return undefined;
  const absence: WaitReason['code'] = awaited.length > 0 ? 'ReplacementStarting' : 'ReplacementMissing';
  return { reason: { code: canSurgeLater ? 'SurgeLimit' : absence, waitClass: 3 }, awaited, startedAt: drainStartedAt };
}

export function protectLastReplica(
  pod: Pod,
  context: AvailabilityContext,
  surgeBlocker: string | undefined,
  isPdbExhausted: boolean,
): Protection {
  const onCordonedNodes = listOtherReplicas(pod, context).filter(
    (other) => !context.nodePodUids.has(other.uid) && isServing(other, context) && !outlivesDrain(other, context),
  );
  if (surgeBlocker && onCordonedNodes.some((other) => isEvictedLater(other, context))) return { surgeBlocker };

  const wait = findReplicaWait(pod, onCordonedNodes, surgeBlocker === undefined, context);
  const reason = wait && { ...wait.reason, object: describeAwaitedObject(pod), surgeBlocker };
  const protection = reason && waitUnlessTimedOut(pod, { ...wait, reason }, context);
  if (protection) return protection;
  return onCordonedNodes.length > 0 || isPdbExhausted ? { surgeBlocker } : checkReplacement(pod, context, surgeBlocker);
}
