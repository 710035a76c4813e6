import { minBy } from 'es-toolkit';
import type { BoundPod } from '../model/scheduling.ts';
import type { ClusterState } from './cluster-state.ts';
import type { NodeCheck, PendingPod } from './filter.ts';
import type { NodeInfo } from './node-info.ts';

export interface Candidate {
  nodeInfo: NodeInfo;
  victims: BoundPod[];
}

function findCandidate(pod: PendingPod, nodeInfo: NodeInfo, checkNode: NodeCheck): Candidate | undefined {
  const victims = [...nodeInfo.pods].filter(({ priority }) => priority < pod.priority);
  if (victims.length === 0 || checkNode(nodeInfo, victims)) return undefined;
  // The scheduler does not try preemption on a node that failed the pod's own affinity.
  const failure = checkNode(nodeInfo, []);
  if (failure?.filter === 'InterPodAffinity' && failure.rule === 'affinity') return undefined;
  return { nodeInfo, victims: victims.toSorted((a, b) => b.priority - a.priority) };
}

/** The node on which `pod` fits once pods of lower priority are deleted. As in the scheduler, PDBs do not prevent it. */
export function findPreemption(pod: PendingPod, cluster: ClusterState, checkNode: NodeCheck): Candidate | undefined {
  if (!pod.canPreempt || pod.nodeName) return undefined;
  const candidates = cluster.nodeInfos.flatMap((nodeInfo) => findCandidate(pod, nodeInfo, checkNode) ?? []);
  const candidate = minBy(candidates, ({ victims }) => victims[0]?.priority ?? 0);
  if (!candidate) return undefined;
  // Each pod that `pod` fits beside is spared, from the highest priority down.
  let { victims } = candidate;
  for (const spared of candidate.victims) {
    const otherVictims = victims.filter((victim) => victim !== spared);
    if (!checkNode(candidate.nodeInfo, otherVictims)) victims = otherVictims;
  }
  return { ...candidate, victims };
}
