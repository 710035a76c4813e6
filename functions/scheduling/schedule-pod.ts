import { minBy } from 'es-toolkit';
import type { FilterFailure, UnknownCause } from '../api/placement.ts';
import { matchesTerm, needsNamespaceLabels } from './affinity-terms.ts';
import type { ClusterState } from './cluster-state.ts';
import { type Diagnosis, diagnoseFailures } from './diagnosis.ts';
import type { NodeCheck, PendingPod } from './filter.ts';
import { createNodeCheck } from './filters.ts';
import type { NodeInfo } from './node-info.ts';
import { findPreemption } from './preemption.ts';

/** kube-scheduler, too, scores only some of a large cluster's feasible nodes. */
const MAX_SCORED_NODE_COUNT = 100;
/** Breaks ties between nodes, as the scheduler's default requests for pods without any do. */
const POD_COUNT_WEIGHT = 1e-3;

export type Placement =
  | { result: 'fits'; nodeName: string; victimUids: string[] }
  /** `failures` has the first failure of each node, by node name. */
  | { result: 'unschedulable'; failures: ReadonlyMap<string, FilterFailure>; diagnosis: Diagnosis }
  | { result: 'unknown'; unknownCause: UnknownCause };

/** Whether a term of the pod, or another pod's term that may select it, selects namespaces by label. */
const dependsOnNamespaceLabels = (pod: PendingPod, { antiAffinityBindings }: ClusterState) =>
  [...pod.podAffinityTerms, ...pod.podAntiAffinityTerms].some(needsNamespaceLabels) ||
  antiAffinityBindings
    .values()
    .some((other) =>
      other.pod.podAntiAffinityTerms.some((term) => needsNamespaceLabels(term) && matchesTerm(term, pod)),
    );

function findUnknownCause(pod: PendingPod, cluster: ClusterState): UnknownCause | undefined {
  if (pod.unknownCause) return pod.unknownCause;
  if (cluster.unknownCause) return cluster.unknownCause;
  const unboundVolume = pod.volumes.find(({ topology }) => !topology);
  if (unboundVolume) return { feature: 'volume', details: unboundVolume.pvcName };
  return !cluster.namespaceLabels && dependsOnNamespaceLabels(pod, cluster)
    ? { feature: 'namespaceSelector' }
    : undefined;
}

/** The scheduler's default score, LeastAllocated, prefers the node on which this is lowest. */
function getAllocatedShare({ node, requested, pods }: NodeInfo, { requests }: PendingPod): number {
  const getShare = (name: string) => ((requested[name] ?? 0) + (requests[name] ?? 0)) / (node.allocatable[name] || 1);
  return getShare('cpu') + getShare('memory') + POD_COUNT_WEIGHT * pods.size;
}

function filterNodes(cluster: ClusterState, checkNode: NodeCheck) {
  const { nodeInfos } = cluster;
  const feasibleNodes: NodeInfo[] = [];
  const failures = new Map<string, FilterFailure>();
  for (let count = 0; count < nodeInfos.length && feasibleNodes.length < MAX_SCORED_NODE_COUNT; count += 1) {
    const nodeInfo = nodeInfos[cluster.startIndex] as NodeInfo;
    cluster.startIndex = (cluster.startIndex + 1) % nodeInfos.length;
    const failure = checkNode(nodeInfo, []);
    if (failure) failures.set(nodeInfo.node.name, failure);
    else feasibleNodes.push(nodeInfo);
  }
  return { feasibleNodes, failures };
}

/** One scheduling cycle. If the pod fits, it is bound in `cluster`, and its victims are removed. */
export function schedulePod(pod: PendingPod, cluster: ClusterState): Placement {
  const unknownCause = findUnknownCause(pod, cluster);
  const checkNode = createNodeCheck(pod, cluster);
  const { feasibleNodes, failures } = filterNodes(cluster, checkNode);
  const bestNode = minBy(feasibleNodes, (nodeInfo) => getAllocatedShare(nodeInfo, pod));
  if (unknownCause) {
    // The pod may get a node, so other pods must not rely on the capacity that it would use.
    if (bestNode) cluster.bindPod(pod, bestNode.node.name);
    return { result: 'unknown', unknownCause };
  }
  const candidate = bestNode ? { nodeInfo: bestNode, victims: [] } : findPreemption(pod, cluster, checkNode);
  if (!candidate) return { result: 'unschedulable', failures, diagnosis: diagnoseFailures(pod, cluster, failures) };
  const nodeName = candidate.nodeInfo.node.name;
  const victimUids = candidate.victims.map(({ uid }) => uid);
  for (const uid of victimUids) cluster.removePod(uid);
  cluster.bindPod(pod, nodeName);
  return { result: 'fits', nodeName, victimUids };
}
