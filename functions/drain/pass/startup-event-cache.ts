import { sortBy } from 'es-toolkit';
import type { Clock } from '../../api/clock.ts';
import { SECOND_MS } from '../../api/duration.ts';
import type { Policy } from '../../api/policy.ts';
import type { Client } from '../../kubernetes/client.ts';
import { ClusterError } from '../../kubernetes/errors.ts';
import { readStartupEvents } from '../../kubernetes/startup-events.ts';
import { isActive, type Pod } from '../../model/pod.ts';
import type { Snapshot, StartupEvents } from '../../model/snapshot.ts';
import { getClass3TimeoutMs } from '../../workloads/progress.ts';

const MAX_POD_COUNT = 10;
const MAX_TTL_MS = 30 * SECOND_MS;

/** The Events of Pending replicas. They matter only for a class 3 timeout, so a pod that starts soon costs no request. */
export function createStartupEventCache(client: Client, clock: Clock, policy: Policy) {
  const ttlMs = Math.min(MAX_TTL_MS, getClass3TimeoutMs(policy) / 2);
  const eventsByUid = new Map<string, StartupEvents>();
  const readTimes = new Map<string, number>();

  async function refreshEvents(pod: Pod) {
    readTimes.set(pod.uid, clock.now());
    try {
      eventsByUid.set(pod.uid, await readStartupEvents(client, pod));
    } catch (error) {
      if (!(error instanceof ClusterError)) throw error;
    }
  }

  return async function getStartupEvents({ workloadPods }: Snapshot) {
    const pendingPods = workloadPods.filter(
      (pod) => isActive(pod) && (pod.unschedulableMessage || pod.startup?.isInitializing),
    );
    const newestPods = sortBy(pendingPods, ['createdAt']).slice(-MAX_POD_COUNT);
    const isDue = ({ uid, createdAt }: Pod) =>
      clock.now() - (readTimes.get(uid) ?? createdAt) >= Math.max(SECOND_MS, ttlMs);
    await Promise.all(newestPods.filter(isDue).map(refreshEvents));
    return eventsByUid;
  };
}
