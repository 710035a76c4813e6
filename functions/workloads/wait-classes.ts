import type { WaitClass, WaitReason } from '../api/reason-codes.ts';
import { describeAvailability, describePdb } from '../messages/wait-reasons.ts';
import { getObjectKey } from '../model/object.ts';
import type { PodDisruptionBudget } from '../model/pdb.ts';
import { getWorkloadName, type Pod } from '../model/pod.ts';
import type { AvailabilityContext, Protection } from './context.ts';
import { explainStartup } from './pod-startup.ts';
import { getPrecautionEndTime } from './progress.ts';

/** The scheduler's reasons for a node that passes the filters for taints and node affinity, and is full. */
const INSUFFICIENT_RESOURCES = /Insufficient |Too many pods/;

/** The class of a wait that avoids an outage. */
export const getOutageClass = ({ policy }: AvailabilityContext): WaitClass => (policy.allowDowntime ? 3 : 2);

export const describeAwaitedObject = (pod: Pod, exhaustedPdb?: PodDisruptionBudget) =>
  exhaustedPdb ? describePdb(getObjectKey(exhaustedPdb), exhaustedPdb) : describeAvailability(getWorkloadName(pod));

/** Why `replica` is not available, with the remedy of the forecast if it is unschedulable. */
export function explainReplica(replica: Pod, context: AvailabilityContext): WaitReason {
  const reason = explainStartup(replica, context.now);
  return replica.unschedulableMessage ? { ...reason, remedy: context.getPlacementFailure(replica)?.remedy } : reason;
}

function lacksCapacity(replica: Pod, context: AvailabilityContext): boolean {
  if (!replica.unschedulableMessage) return false;
  const { cause = 'unknown' } = context.getPlacementFailure(replica) ?? {};
  return cause === 'unknown' ? INSUFFICIENT_RESOURCES.test(replica.unschedulableMessage) : cause === 'capacity';
}

/** The class of a last replica's wait for `replacement`. It is 2 if evicting the old pod cannot help the new one. */
export function classifyReplacementWait(
  pod: Pod,
  replacement: Pod | undefined,
  context: AvailabilityContext,
): WaitClass {
  // The image or configuration of another revision says nothing about the replacement of this pod.
  const cannotStart =
    replacement?.startup?.cannotStart &&
    (pod.surged ? replacement.templateHash === pod.templateHash : replacement.controller?.uid === pod.controller?.uid);
  return replacement && (cannotStart || lacksCapacity(replacement, context)) ? getOutageClass(context) : 3;
}

export interface ReplicaWait {
  reason: WaitReason & { waitClass: WaitClass };
  /** The replicas whose progress extends a class 3 wait. */
  awaited: Pod[];
  /** The class 3 timeout starts no earlier than this. */
  startedAt: number;
}

/** Undefined once a class 3 wait has timed out. Classes 1 and 2 last until the deadline. */
export function waitUnlessTimedOut(
  pod: Pod,
  { reason, awaited, startedAt }: ReplicaWait,
  context: AvailabilityContext,
): Protection | undefined {
  const endsAt = getPrecautionEndTime(pod, awaited, startedAt, context);
  if (reason.waitClass !== 3) return { action: 'wait', waitReason: reason };
  return context.now < endsAt ? { action: 'wait', waitReason: { ...reason, endsAt } } : undefined;
}
