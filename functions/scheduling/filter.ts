import type { FilterFailure } from '../api/placement.ts';
import type { Node } from '../model/node.ts';
import type { BoundPod, SchedulingSpec } from '../model/scheduling.ts';
import type { VolumeTopology } from '../model/volume.ts';
import type { ClusterState } from './cluster-state.ts';
import type { NodeInfo } from './node-info.ts';

/** A pod that needs a node. */
export interface PendingPod extends SchedulingSpec {
  /** The `nodeName` of the pod's template. */
  nodeName?: string;
  /** `topology` is undefined if the claim is unbound or was not read. */
  volumes: { pvcName: string; topology?: VolumeTopology }[];
  /** The node that its predecessor runs on. */
  previousNode?: Node;
  /** A surged predecessor is removed once this pod has a node, and an evicted one before any pod is placed. */
  predecessor?: { uid: string; action: 'evict' | 'surge' };
}

/** Checks one node as if `victims`, which are pods of that node, had been preempted. */
export type NodeCheck = (nodeInfo: NodeInfo, victims: readonly BoundPod[]) => FilterFailure | undefined;

/** Does the work that is the same for every node, as the scheduler's PreFilter does. Undefined passes every node. */
export type Filter = (pod: PendingPod, cluster: ClusterState) => NodeCheck | undefined;

/** Returns a check that reports the first failure of `checks`. */
export function combineChecks(checks: (NodeCheck | undefined)[]): NodeCheck {
  const definedChecks = checks.filter((check) => check !== undefined);
  return (nodeInfo, victims) => {
    for (const check of definedChecks) {
      const failure = check(nodeInfo, victims);
      if (failure) return failure;
    }
    return undefined;
  };
}
