import type { ClusterState } from './cluster-state.ts';
import { combineChecks, type Filter, type NodeCheck, type PendingPod } from './filter.ts';
import { filterInterPodAffinity } from './filters/inter-pod-affinity.ts';
import { filterNodeAffinity } from './filters/node-affinity.ts';
import { filterNodeName } from './filters/node-name.ts';
import { filterNodePorts } from './filters/node-ports.ts';
import { filterNodeResourcesFit } from './filters/node-resources-fit.ts';
import { filterNodeUnschedulable } from './filters/node-unschedulable.ts';
import { filterPodTopologySpread } from './filters/pod-topology-spread.ts';
import { filterTaintToleration } from './filters/taint-toleration.ts';
import { filterVolumeBinding } from './filters/volume-binding.ts';
import { filterVolumeZone } from './filters/volume-zone.ts';

/** In the order of kube-scheduler's default profile, which reports a node's first failure. */
const FILTERS = {
  NodeUnschedulable: filterNodeUnschedulable,
  NodeName: filterNodeName,
  TaintToleration: filterTaintToleration,
  NodeAffinity: filterNodeAffinity,
  NodePorts: filterNodePorts,
  NodeResourcesFit: filterNodeResourcesFit,
  VolumeBinding: filterVolumeBinding,
  VolumeZone: filterVolumeZone,
  PodTopologySpread: filterPodTopologySpread,
  InterPodAffinity: filterInterPodAffinity,
} satisfies Record<string, Filter>;

export type FilterName = keyof typeof FILTERS;
export const FILTER_NAMES = Object.keys(FILTERS) as FilterName[];
/** A pod that has a `nodeName` bypasses the scheduler, and the kubelet checks only these. */
const KUBELET_FILTERS: FilterName[] = ['NodeName', 'NodeAffinity', 'NodePorts', 'NodeResourcesFit'];

/** The check is valid until `cluster` changes. */
export const createNodeCheck = (pod: PendingPod, cluster: ClusterState, names = FILTER_NAMES): NodeCheck =>
  combineChecks(
    names.filter((name) => !pod.nodeName || KUBELET_FILTERS.includes(name)).map((name) => FILTERS[name](pod, cluster)),
  );
