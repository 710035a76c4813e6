import type { WaitReason } from '../api/reason-codes.ts';
import { describePacing } from '../messages/wait-reasons.ts';
import { getOrdinal, isActive, isReady, isStatefulSetPod, type Pod, STATEFUL_POD_LABEL } from '../model/pod.ts';
import { getStatefulSet } from '../model/snapshot.ts';
import type { Workload } from '../model/workload.ts';
import { type AvailabilityContext, isAvailable, isServing, listOtherReplicas, type Protection } from './context.ts';
import { isPinnedToNode } from './pinned-pods.ts';
import { findBestStartup } from './pod-startup.ts';
import { getEvictionStartTime } from './progress.ts';
import { explainReplica, waitUnlessTimedOut } from './wait-classes.ts';

const getStatefulPodName = (pod: Pod) => pod.labels[STATEFUL_POD_LABEL] ?? pod.name;

/** The names of the pods that were Ready on this node, and that the StatefulSet still needs. */
function listInitialPodNames(pod: Pod, workload: Workload, context: AvailabilityContext): string[] {
  const { snapshot, index, nodePodUids } = context;
  const { replicas = Infinity, firstOrdinal = 0 } = getStatefulSet(pod, snapshot) ?? {};
  const recorded = (snapshot.node.drainState?.replicaGroups ?? []).filter(
    (group) => group.workload === workload.name && group.wasReady,
  );
  const current = index.getReplicas(pod).filter((replica) => nodePodUids.has(replica.uid) && isReady(replica));
  return [...recorded.map(({ podName }) => podName), ...current.map(getStatefulPodName)].filter(
    (name) => name !== getStatefulPodName(pod) && !(getOrdinal(name) >= firstOrdinal + replicas),
  );
}

/** Without a PDB, a StatefulSet loses one pod at a time, because its pods are often the members of a quorum. */
export function paceEviction(pod: Pod, workload: Workload, context: AvailabilityContext): Protection {
  const { snapshot, index, nodePodUids, progressRecords, now } = context;
  if (!isStatefulSetPod(pod) || index.getPdbs(pod).length > 0) return {};
  const others = listOtherReplicas(pod, context);
  const isRecovered = (replica: Pod) =>
    isServing(replica, context) && (nodePodUids.has(replica.uid) || isAvailable(replica, pod, context));
  const recoveredNames = new Set(others.filter(isRecovered).map(getStatefulPodName));
  const lostNames = listInitialPodNames(pod, workload, context).filter((name) => !recoveredNames.has(name));
  const [lostName] = lostNames;
  // A pod of this node that was not Ready before the drain is evicted at once, and the workload loses nothing by it.
  const awaited = others.filter(
    (other) => !isRecovered(other) && (!nodePodUids.has(other.uid) || lostNames.includes(getStatefulPodName(other))),
  );
  if (!lostName && awaited.length === 0) return {};

  const starting = awaited.filter((other) => isActive(other) && !nodePodUids.has(other.uid));
  const replacement = findBestStartup(starting, now);
  const absence: WaitReason = { code: awaited.length > 0 ? 'ReplacementStarting' : 'ReplacementMissing' };
  const reason = {
    ...(replacement ? explainReplica(replacement, context) : absence),
    waitClass: 3 as const,
    object: describePacing(workload.name),
  };
  const isFutile = lostName && isPinnedToNode(pod, snapshot);
  const startedAt = lostName ? getEvictionStartTime(context) : 0;
  const wait = isFutile ? undefined : waitUnlessTimedOut(pod, { reason, awaited, startedAt }, context);
  if (wait) return { ...wait, unrecoveredPodName: lostName };
  if (lostName) progressRecords.timedOutWorkloads.add(workload.name);
  return { unrecoveredPodName: lostName };
}
