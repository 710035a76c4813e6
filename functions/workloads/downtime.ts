import { getWorkloadName, isActive, isReady, type Pod } from '../model/pod.ts';
import type { SnapshotIndex } from '../model/snapshot.ts';
import { type AvailabilityContext, isServing } from './context.ts';

// Whether a removal leaves a workload with zero Ready replicas.

/** The node controller clears the Ready condition of an unreachable node's pods, which were serving until then. */
const isServingReplica = (pod: Pod, { snapshot: { node }, index }: AvailabilityContext) =>
  getWorkloadName(pod) !== undefined &&
  index.getWorkload(pod)?.replicas !== 0 &&
  (node.unreachable ? isActive(pod) && pod.phase === 'Running' : isReady(pod));

const listServingPeers = (pod: Pod, context: AvailabilityContext) =>
  context.index
    .getReplicas(pod)
    .filter((other) => other.uid !== pod.uid && isServing(other, context))
    .filter((other) => !(context.snapshot.node.unreachable && other.nodeName === pod.nodeName));

export const isLastServingReplica = (pod: Pod, context: AvailabilityContext) =>
  isServingReplica(pod, context) && listServingPeers(pod, context).length === 0;

export const hasReadyReplicaElsewhere = (pod: Pod, index: SnapshotIndex) =>
  index.getReplicas(pod).some((other) => isReady(other) && index.isOnSchedulableNode(other));

/** Whether every other Ready replica is on another cordoned node, whose drain may remove it at the same moment. */
export const dependsOnOtherDrains = (pod: Pod, context: AvailabilityContext) =>
  isServingReplica(pod, context) &&
  !hasReadyReplicaElsewhere(pod, context.index) &&
  !listServingPeers(pod, context).some(({ nodeName }) => nodeName === pod.nodeName);
