import type { SpreadRule } from '../../api/placement.ts';
import type { BoundPod, SpreadConstraint } from '../../model/scheduling.ts';
import { matchesSelector } from '../../model/selector.ts';
import type { ClusterState } from '../cluster-state.ts';
import { combineChecks, type Filter, type NodeCheck, type PendingPod } from '../filter.ts';
import type { NodeInfo } from '../node-info.ts';
import { matchesNodeAffinity } from './node-affinity.ts';
import { findUntoleratedTaint } from './taint-toleration.ts';

/** A cordoned node is eligible too, unless `nodeTaintsPolicy` is `Honor`. */
const isEligible = (nodeInfo: NodeInfo, pod: PendingPod, constraint: SpreadConstraint) =>
  pod.spreadConstraints.every(({ topologyKey }) => topologyKey in nodeInfo.node.labels) &&
  (!constraint.honorsNodeAffinity || matchesNodeAffinity(pod, nodeInfo.node)) &&
  (!constraint.honorsNodeTaints || !findUntoleratedTaint(pod, nodeInfo));

/** Unlike elsewhere in Kubernetes, an empty selector counts no pod. */
const isCounted = (other: BoundPod, pod: PendingPod, { selector = [] }: SpreadConstraint) =>
  selector.length > 0 &&
  other.deletionTimestamp === undefined &&
  other.namespace === pod.namespace &&
  matchesSelector(selector, other.labels);

function countPodsByDomain(pod: PendingPod, constraint: SpreadConstraint, cluster: ClusterState) {
  const getDomain = ({ node }: NodeInfo) => node.labels[constraint.topologyKey] ?? '';
  const eligibleNodes = cluster.nodeInfos.filter((nodeInfo) => isEligible(nodeInfo, pod, constraint));
  const counts = new Map(eligibleNodes.map((nodeInfo) => [getDomain(nodeInfo), 0]));
  for (const { pod: other, nodeInfo } of cluster.bindingsByNamespace.get(pod.namespace) ?? [])
    if (isCounted(other, pod, constraint) && isEligible(nodeInfo, pod, constraint))
      counts.set(getDomain(nodeInfo), (counts.get(getDomain(nodeInfo)) ?? 0) + 1);
  const getMinCount = (nodeInfos: NodeInfo[]) =>
    nodeInfos.reduce((min, nodeInfo) => Math.min(min, counts.get(getDomain(nodeInfo)) ?? 0), Infinity);
  return {
    counts,
    minCount: getMinCount(eligibleNodes),
    minUncordonedCount: getMinCount(eligibleNodes.filter(({ node }) => !node.unschedulable)),
  };
}

function createConstraintCheck(pod: PendingPod, constraint: SpreadConstraint, cluster: ClusterState): NodeCheck {
  const { topologyKey, selector, maxSkew, minDomains } = constraint;
  const { counts, minCount, minUncordonedCount } = countPodsByDomain(pod, constraint, cluster);
  const selfCount = selector && matchesSelector(selector, pod.labels) ? 1 : 0;

  function findViolatedRule({ node }: NodeInfo, victims: readonly BoundPod[]): SpreadRule | undefined {
    const domain = node.labels[topologyKey];
    if (domain === undefined) return 'missingLabel';
    const count = (counts.get(domain) ?? 0) - victims.filter((victim) => isCounted(victim, pod, constraint)).length;
    const exceedsMaxSkew = (globalMinimum: number) => count + selfCount - globalMinimum > maxSkew;
    if (counts.size < minDomains) return exceedsMaxSkew(0) ? 'minDomains' : undefined;
    if (!exceedsMaxSkew(minCount)) return undefined;
    return exceedsMaxSkew(minUncordonedCount) || constraint.honorsNodeTaints ? 'maxSkew' : 'cordonedDomain';
  }

  return (nodeInfo, victims) => {
    const rule = findViolatedRule(nodeInfo, victims);
    return rule && { filter: 'PodTopologySpread', rule, topologyKey, maxSkew, minDomains };
  };
}

export const filterPodTopologySpread: Filter = (pod, cluster) =>
  combineChecks(pod.spreadConstraints.map((constraint) => createConstraintCheck(pod, constraint, cluster)));
