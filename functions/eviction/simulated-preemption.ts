import type { Node } from '../model/node.ts';
import type { ClusterState } from '../scheduling/cluster-state.ts';
import { schedulePods } from '../scheduling/forecast.ts';
import type { Victim } from './pod-records.ts';
import { getReplacementUid } from './replacement-forecast.ts';

/** Assesses the pods that have just been preempted in `cluster`, and binds their replacements there. */
export function replaceVictims(victimUids: string[], cluster: ClusterState, previousNode: Node): Victim[] {
  if (victimUids.length === 0) return [];
  const { initialPods } = cluster;
  const readyWorkloads = new Set(
    initialPods
      .filter(
        ({ pod, traits }) => traits?.isReady && (cluster.hasPod(pod.uid) || cluster.hasPod(getReplacementUid(pod))),
      )
      .map(({ traits }) => traits?.workload),
  );
  return initialPods.flatMap(({ pod, name = '', traits }) => {
    if (!traits || !victimUids.includes(pod.uid) || pod.deletionTimestamp !== undefined) return [];
    const { workload, isReady } = traits;
    const replacement = { ...pod, ...traits, uid: getReplacementUid(pod), volumes: [], previousNode };
    const placement = workload ? schedulePods([replacement], cluster).get(replacement.uid) : undefined;
    return {
      ...pod,
      name,
      workload,
      wasLastReadyReplica: isReady && !readyWorkloads.has(workload),
      isReplacementUnschedulable: placement?.result === 'unschedulable',
    };
  });
}
