import type { Pod } from '../model/pod.ts';
import type { PlacementFailure, Snapshot } from '../model/snapshot.ts';
import type { PendingPod } from '../scheduling/filter.ts';
import { schedulePods } from '../scheduling/forecast.ts';
import { explainPlacement } from '../scheduling/placement-failure.ts';
import type { Victim } from './pod-records.ts';
import { createPendingPod, type ForecastInputs, getReplacementUid } from './replacement-forecast.ts';
import { replaceVictims } from './simulated-preemption.ts';

/** The scheduler of a simulated drain. It binds each replacement in `inputs.cluster`. */
export function createSimulatedScheduler(snapshot: Snapshot, inputs: ForecastInputs) {
  const { cluster } = inputs;
  const replacements = new Map<string, PendingPod>();
  let queue: PendingPod[] = [];
  const preemptedPods: Victim[] = [];

  return {
    preemptedPods,
    enqueueReplacement(pod: Pod) {
      const replacement = { ...createPendingPod(pod, snapshot, inputs), uid: getReplacementUid(pod) };
      replacements.set(replacement.uid, replacement);
      queue.push(replacement);
    },

    /**
     * Tries each replacement that has no node, and returns the results by UID. One whose placement is unknown is
     * assumed to get a node. One that another replacement preempts is tried again.
     */
    scheduleQueue(): Map<string, PlacementFailure | undefined> {
      const results = new Map<string, PlacementFailure | undefined>();
      for (let isSettled = false; !isSettled;) {
        const placements = schedulePods(queue, cluster);
        for (const pod of queue) results.set(pod.uid, explainPlacement(pod, placements.get(pod.uid), cluster));
        const victimUids = [...placements.values()].flatMap((placement) =>
          placement.result === 'fits' ? placement.victimUids : [],
        );
        preemptedPods.push(...replaceVictims(victimUids, cluster, snapshot.node));
        const victims = victimUids.flatMap((uid) => (placements.has(uid) ? [] : (replacements.get(uid) ?? [])));
        queue = [...queue.filter(({ uid }) => placements.get(uid)?.result === 'unschedulable'), ...victims];
        isSettled = victims.length === 0;
      }
      return results;
    },
  };
}
