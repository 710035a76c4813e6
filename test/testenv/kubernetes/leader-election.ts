// One lease for each app whose pods are `leaderElected`.
import { getPlacementIndex } from './pod-behavior.ts';
import { getAppLabel } from './pod-state.ts';

const getLeaseKey = (pod) => `${pod.metadata.namespace}/${getAppLabel(pod)}`;

export function createLeaderElection() {
  // A released lease stays in the map, with no holder.
  const holderUids = new Map();
  return {
    tryAcquire(pod) {
      const key = getLeaseKey(pod);
      // The first pod placed is the first leader, so that a placement is repeatable.
      if (!holderUids.has(key) && Number(getPlacementIndex(pod)) > 0) return false;
      holderUids.set(key, holderUids.get(key) ?? pod.metadata.uid);
      return holderUids.get(key) === pod.metadata.uid;
    },
    release(pod) {
      if (holderUids.get(getLeaseKey(pod)) === pod.metadata.uid) holderUids.set(getLeaseKey(pod), undefined);
    },
    clear: () => holderUids.clear(),
  };
}
