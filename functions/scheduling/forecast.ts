import type { ResourceList } from '../model/object.ts';
import type { ClusterState } from './cluster-state.ts';
import type { PendingPod } from './filter.ts';
import { addRequests } from './node-info.ts';
import { type Placement, schedulePod } from './schedule-pod.ts';

export interface Forecast {
  /** By pod UID. */
  placements: Map<string, Placement>;
  /** The requests of the unschedulable pods that are not pinned, by the zone in which they need a node. */
  unmetDemand: Map<string | undefined, ResourceList>;
}

/** Binds `pods` in `cluster`, in order. A pod that failed or was preempted is retried after another has been bound. */
export function schedulePods(pods: PendingPod[], cluster: ClusterState): Forecast['placements'] {
  const placements: Forecast['placements'] = new Map();
  const podsByUid = new Map(pods.map((pod) => [pod.uid, pod]));
  for (const { predecessor } of pods) if (predecessor?.action === 'evict') cluster.removePod(predecessor.uid);
  const queue = [...pods];
  // The number of pods at the end of the queue that have failed since the last change to `cluster`.
  let failedCount = 0;
  while (failedCount < queue.length) {
    const pod = queue.shift() as PendingPod;
    const placement = schedulePod(pod, cluster);
    placements.set(pod.uid, placement);
    if (placement.result === 'unschedulable') {
      queue.push(pod);
      failedCount += 1;
      continue;
    }
    failedCount = 0;
    if (pod.predecessor) cluster.removePod(pod.predecessor.uid);
    if (placement.result === 'fits') queue.push(...placement.victimUids.flatMap((uid) => podsByUid.get(uid) ?? []));
  }
  return placements;
}

/** Predicts what kube-scheduler would do with `pods`, created in this order. `nodes` is left unchanged. */
export function forecastPlacement(pods: PendingPod[], nodes: ClusterState): Forecast {
  const placements = nodes.runAndRevert(() => schedulePods(pods, nodes));
  const unmetDemand: Forecast['unmetDemand'] = new Map();
  for (const pod of pods) {
    const placement = placements.get(pod.uid);
    if (placement?.result === 'unschedulable' && placement.diagnosis.cause !== 'pinned')
      addRequests(unmetDemand.getOrInsert(placement.diagnosis.zone, {}), pod);
  }
  return { placements, unmetDemand };
}
