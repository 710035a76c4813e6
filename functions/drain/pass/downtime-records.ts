import { retry } from 'es-toolkit';
import type { Clock } from '../../api/clock.ts';
import { SECOND_MS } from '../../api/duration.ts';
import type { PodRecord } from '../../api/reports.ts';
import { type Attempt, isUnrejectedRemoval, type PodDecision } from '../../eviction/decision.ts';
import { createImpactRecord } from '../../eviction/pod-records.ts';
import type { Client } from '../../kubernetes/client.ts';
import { listPodsInNamespace } from '../../kubernetes/pods.ts';
import { getWorkloadName, isReady, type Pod } from '../../model/pod.ts';
import { getReplicaSelector, hasUnreadReplicas, resolveWorkload, type Snapshot } from '../../model/snapshot.ts';
import { hasReturnedToNode, isEvictedAgain } from '../../workloads/returning-pods.ts';

// A Downtime record is a prediction that is written before the request. These correct it in both directions.

/** The workloads with a pod that has been Ready on the node throughout the drain, and so have had no downtime. */
export function listAvailableWorkloads(snapshot: Snapshot, attempts: ReadonlyMap<string, Attempt>) {
  const { evictionStartedAt = 0 } = snapshot.node.drainState ?? {};
  const hasStayedReady = (pod: Pod) => {
    const isNew = hasReturnedToNode(pod, snapshot) || isEvictedAgain(pod, snapshot);
    const isRemoved = isUnrejectedRemoval(attempts.get(pod.uid));
    return isReady(pod) && (pod.readyAt ?? 0) <= evictionStartedAt && !isNew && !isRemoved;
  };
  return new Set(snapshot.pods.filter(hasStayedReady).flatMap((pod) => getWorkloadName(pod) ?? []));
}

export const isRefuted = ({ reason, workload = '' }: PodRecord, availableWorkloads: Set<string>) =>
  reason === 'Downtime' && availableWorkloads.has(workload);

/** Lists a workload again after a removal that relied on a replica that another drain may have removed, or that was unread. */
export function createDowntimeCheck(client: Client, clock: Clock) {
  const records: PodRecord[] = [];
  const requests: Promise<void>[] = [];

  async function checkWorkload({ pod }: PodDecision, snapshot: Snapshot) {
    const workload = getWorkloadName(pod);
    const removedAt = clock.now();
    // Without the list, nothing shows that the workload stayed available.
    const listPods = () => listPodsInNamespace(client, pod.namespace, getReplicaSelector(pod, snapshot));
    const pods = await retry(listPods, { retries: 6, delay: 500 }).catch(() => []);
    // After retries, the list may show the pod's own replacement. creationTimestamp has a resolution of one second.
    const createdBefore = hasUnreadReplicas(pod, snapshot) ? removedAt - SECOND_MS : Infinity;
    const survivors = pods.filter((other) => isReady(other) && other.createdAt < createdBefore);
    if (!survivors.some((other) => getWorkloadName(resolveWorkload(other, snapshot)) === workload))
      records.push(createImpactRecord(pod, { code: 'Downtime', workload }));
  }

  return {
    records,
    onRemoval(decision: PodDecision, snapshot: Snapshot) {
      if (decision.needsDowntimeCheck) requests.push(checkWorkload(decision, snapshot));
    },
    waitForChecks: () => Promise.all(requests),
  };
}
