import { maxBy, uniq } from 'es-toolkit';
import type { FilterFailure } from '../api/placement.ts';
import type { Node } from '../model/node.ts';
import { requiresNode } from '../model/volume.ts';
import type { ClusterState } from './cluster-state.ts';
import type { PendingPod } from './filter.ts';
import { createNodeCheck, FILTER_NAMES, type FilterName } from './filters.ts';

/** Why a pod fits on no node. The causes are those of `PlacementFailure`. */
export type Diagnosis = {
  /** Where a new node would help. */
  zone?: string;
} & (
  | { cause: 'capacity'; resources: string[] }
  | { cause: 'pinned'; pvcName?: string }
  /** `constraint` is undefined if no node is Ready and uncordoned. */
  | { cause: 'constraint'; constraint?: FilterFailure }
);

const CONSTRAINT_FILTERS = FILTER_NAMES.filter((name) => name !== 'NodeResourcesFit');
const LABEL_FILTERS: FilterName[] = ['NodeAffinity', 'VolumeBinding', 'VolumeZone'];

function diagnosePinning({
  previousNode: node,
  nodeName,
  nodeSelectorTerms,
  volumes,
}: PendingPod): Diagnosis | undefined {
  if (!node) return undefined;
  if (nodeName === node.name || requiresNode(nodeSelectorTerms, node)) return { cause: 'pinned' };
  const localVolume = volumes.find(({ topology }) => requiresNode(topology?.nodeAffinityTerms, node));
  return localVolume && { cause: 'pinned', pvcName: localVolume.pvcName };
}

function listPassingNodes(pod: PendingPod, cluster: ClusterState, filterNames: FilterName[]): Node[] {
  const checkNode = createNodeCheck(pod, cluster, filterNames);
  return cluster.nodeInfos.filter((nodeInfo) => !checkNode(nodeInfo, [])).map(({ node }) => node);
}

/** The zone of one of `nodes`, and if possible the pod's previous zone. */
function chooseZone(nodes: Node[], { previousNode }: PendingPod): string | undefined {
  const zones = nodes.flatMap(({ zone }) => zone ?? []);
  return zones.find((zone) => zone === previousNode?.zone) ?? zones.toSorted()[0];
}

/** The failure of the schedulable node that passes the most filters, which is the constraint that leaves no node. */
function findLastConstraint(pod: PendingPod, cluster: ClusterState): FilterFailure | undefined {
  const checkNode = createNodeCheck(pod, cluster, CONSTRAINT_FILTERS);
  const failures = cluster.nodeInfos
    .filter(({ node }) => node.ready && !node.unschedulable)
    .flatMap((nodeInfo) => checkNode(nodeInfo, []) ?? []);
  const isCordonedDomain = (failure: FilterFailure) => 'rule' in failure && failure.rule === 'cordonedDomain';
  return maxBy(failures, (failure) => FILTER_NAMES.indexOf(failure.filter) + (isCordonedDomain(failure) ? 0.5 : 0));
}

/** `failures` has the first failure of each node, by node name. */
export function diagnoseFailures(
  pod: PendingPod,
  cluster: ClusterState,
  failures: ReadonlyMap<string, FilterFailure>,
): Diagnosis {
  const pinning = diagnosePinning(pod);
  if (pinning) return pinning;
  const matchingNodes = listPassingNodes(pod, cluster, CONSTRAINT_FILTERS);
  if (matchingNodes.length > 0) {
    const resources = matchingNodes.flatMap(({ name }) => {
      const failure = failures.get(name);
      return failure?.filter === 'NodeResourcesFit' ? failure.resources : [];
    });
    return { cause: 'capacity', resources: uniq(resources), zone: chooseZone(matchingNodes, pod) };
  }
  // A new node is assumed to have the labels of an existing one, which may be cordoned.
  const zone =
    chooseZone(listPassingNodes(pod, cluster, [...LABEL_FILTERS, 'PodTopologySpread', 'InterPodAffinity']), pod) ??
    chooseZone(listPassingNodes(pod, cluster, LABEL_FILTERS), pod);
  return { cause: 'constraint', constraint: findLastConstraint(pod, cluster), zone };
}
