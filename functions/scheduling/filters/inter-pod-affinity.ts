import type { AffinityRule } from '../../api/placement.ts';
import type { AffinityTerm, BoundPod } from '../../model/scheduling.ts';
import { matchesAllTerms, matchesNamespace, matchesTerm } from '../affinity-terms.ts';
import type { Binding, ClusterState } from '../cluster-state.ts';
import { combineChecks, type Filter, type NodeCheck, type PendingPod } from '../filter.ts';

// Terminating pods count for all three rules.

/** The pods in each domain of `topologyKey`. A pod whose node lacks that label is in none. */
function groupByDomain(bindings: Binding[], topologyKey: string): Map<string | undefined, BoundPod[]> {
  const podsByDomain = new Map<string | undefined, BoundPod[]>();
  for (const { pod, nodeInfo } of bindings) {
    const domain = nodeInfo.node.labels[topologyKey];
    if (domain !== undefined) podsByDomain.getOrInsert(domain, []).push(pod);
  }
  return podsByDomain;
}

const hasRemainingPod = (pods: BoundPod[] | undefined, victims: readonly BoundPod[]) =>
  pods?.some((pod) => !victims.includes(pod)) === true;

const listMatchingBindings = (term: AffinityTerm, { bindingsByNamespace, namespaceLabels }: ClusterState) =>
  [...bindingsByNamespace]
    .filter(([namespace]) => matchesNamespace(term, namespace, namespaceLabels))
    .flatMap(([, bindings]) => [...bindings].filter(({ pod }) => matchesTerm(term, pod, namespaceLabels)));

function createAffinityCheck(pod: PendingPod, cluster: ClusterState): NodeCheck | undefined {
  const terms = pod.podAffinityTerms;
  if (!terms[0]) return undefined;
  const isAnchor = (other: BoundPod) => matchesAllTerms(terms, other, cluster.namespaceLabels);
  const anchors = listMatchingBindings(terms[0], cluster).filter((binding) => isAnchor(binding.pod));
  const topologies = terms.map(({ topologyKey }) => ({
    topologyKey,
    podsByDomain: groupByDomain(anchors, topologyKey),
  }));
  const countedAnchors = topologies.flatMap(({ podsByDomain }) => [...podsByDomain.values()].flat());
  const isOwnAnchor = isAnchor(pod);
  return ({ node: { labels } }, victims) => {
    // The first pod of a group that has affinity to itself needs only the topology labels.
    const isFirstPod = isOwnAnchor && !hasRemainingPod(countedAnchors, victims);
    const violated = topologies.find(({ topologyKey, podsByDomain }) =>
      isFirstPod ? !(topologyKey in labels) : !hasRemainingPod(podsByDomain.get(labels[topologyKey]), victims),
    );
    return violated && { filter: 'InterPodAffinity', rule: 'affinity', topologyKey: violated.topologyKey };
  };
}

/** Rejects a node that shares a domain of `topologyKey` with one of `bindings`. */
function createExclusionCheck(rule: AffinityRule, topologyKey: string, bindings: Binding[]): NodeCheck {
  const podsByDomain = groupByDomain(bindings, topologyKey);
  return ({ node }, victims) =>
    hasRemainingPod(podsByDomain.get(node.labels[topologyKey]), victims)
      ? { filter: 'InterPodAffinity', rule, topologyKey }
      : undefined;
}

/** By topology key, the existing pods that have an anti-affinity term which selects `pod`. */
function groupExcludingPods(pod: PendingPod, cluster: ClusterState): Map<string, Binding[]> {
  const bindingsByKey = new Map<string, Binding[]>();
  for (const binding of cluster.antiAffinityBindings)
    for (const term of binding.pod.podAntiAffinityTerms)
      if (matchesTerm(term, pod, cluster.namespaceLabels))
        bindingsByKey.getOrInsert(term.topologyKey, []).push(binding);
  return bindingsByKey;
}

export const filterInterPodAffinity: Filter = (pod, cluster) =>
  combineChecks([
    createAffinityCheck(pod, cluster),
    ...pod.podAntiAffinityTerms.map((term) =>
      createExclusionCheck('antiAffinity', term.topologyKey, listMatchingBindings(term, cluster)),
    ),
    ...[...groupExcludingPods(pod, cluster)].map(([topologyKey, bindings]) =>
      createExclusionCheck('existingAntiAffinity', topologyKey, bindings),
    ),
  ]);
