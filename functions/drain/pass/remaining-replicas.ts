import { uniq, uniqBy } from 'es-toolkit';
import pMap from 'p-map';
import type { Drain } from '../../api/drain-state.ts';
import type { PodRecord } from '../../api/reports.ts';
import type { PodDecision } from '../../eviction/decision.ts';
import { createImpactRecord } from '../../eviction/pod-records.ts';
import type { Client } from '../../kubernetes/client.ts';
import { readOptional } from '../../kubernetes/optional-read.ts';
import { listPodsInNamespace, listPodsOnNode } from '../../kubernetes/pods.ts';
import { REMAINING_REPLICA_CAUSE } from '../../messages/impacts.ts';
import { getWorkloadName, isReady, type Pod } from '../../model/pod.ts';
import { stopsRemainingPods } from '../triggers.ts';

const READ_CONCURRENCY = 10;

/** The controller identifies the replicas of a pod whose workload was resolved through its ReplicaSet. */
const listOwnerKeys = (pod: Pod) => [getWorkloadName(pod), pod.controller?.uid];

/** The downtime of each workload whose only Ready replicas are skipped or unselected, and so stop with the instance. */
export async function listRemainingReplicaRecords(
  client: Client,
  drain: Drain,
  nodeName: string,
  decisions: PodDecision[],
): Promise<PodRecord[]> {
  if (!stopsRemainingPods(drain)) return [];
  const pods = drain.policy.podSelector ? await listPodsOnNode(client, nodeName) : decisions.map(({ pod }) => pod);
  // A pod that has returned to the node has a record of its own.
  const evictableUids = new Set(decisions.flatMap(({ pod, skipReason }) => (skipReason ? [] : pod.uid)));
  const replicas = pods.filter((pod) => isReady(pod) && getWorkloadName(pod) && !evictableUids.has(pod.uid));

  async function listWorkloadsReadyElsewhere(namespace: string) {
    // Without the list, nothing shows that a workload stays available.
    const namespacePods = (await readOptional(() => listPodsInNamespace(client, namespace))) ?? [];
    return namespacePods.filter((pod) => isReady(pod) && pod.nodeName !== nodeName).flatMap(listOwnerKeys);
  }
  const namespaces = uniq(replicas.map(({ namespace }) => namespace));
  const available = new Set(
    (await pMap(namespaces, listWorkloadsReadyElsewhere, { concurrency: READ_CONCURRENCY })).flat(),
  );
  return uniqBy(replicas, getWorkloadName).flatMap((pod) => {
    const workload = getWorkloadName(pod);
    return listOwnerKeys(pod).some((key) => available.has(key))
      ? []
      : createImpactRecord(pod, { code: 'Downtime', workload, details: REMAINING_REPLICA_CAUSE });
  });
}
