import type { ClusterEndpoint } from '../../api/drain-state.ts';
import type { Client } from '../../kubernetes/client.ts';
import { convertReplicaSet } from '../../kubernetes/converters.ts';
import { ignoreStatusCodes } from '../../kubernetes/errors.ts';
import { listPodsInNamespace } from '../../kubernetes/pods.ts';
import { REPLICA_SETS } from '../../kubernetes/resources.ts';
import { describePendingPod, RECOVERY_STATES } from '../../messages/notifications.ts';
import { getObjectKey } from '../../model/object.ts';
import { isActive, isReady, type Pod } from '../../model/pod.ts';
import { resolveWorkload } from '../../model/snapshot.ts';
import { getOwnerName } from '../../workloads/returning-pods.ts';
import { useClient } from '../cluster-client.ts';
import type { ClusterContext } from '../context.ts';
import type { RecoveryRequest } from '../recovery.ts';

export interface UnrecoveredWorkload {
  workload: string;
  state: string;
}

function explainUnrecovered(pods: Pod[]): string | undefined {
  const pending = pods.find((pod) => isActive(pod) && pod.unschedulableMessage);
  if (pending) return describePendingPod(pending.name, pending.unschedulableMessage);
  if (pods.length === 0) return RECOVERY_STATES.noPods;
  return pods.some((pod) => isReady(pod) || pod.phase === 'Succeeded') ? undefined : RECOVERY_STATES.noReadyPod;
}

/** A report names the controller of a pod's ReplicaSet, if the drain could read that. */
async function listResolvedPods(client: Client, namespace: string): Promise<Pod[]> {
  const [pods, replicaSetList = []] = await Promise.all([
    listPodsInNamespace(client, namespace),
    client.list({ ...REPLICA_SETS, namespace }, convertReplicaSet).catch(ignoreStatusCodes(403)),
  ]);
  const replicaSets = new Map(replicaSetList.map((replicaSet) => [getObjectKey(replicaSet), replicaSet]));
  return pods.map((pod) => resolveWorkload(pod, { replicaSets }));
}

/** Those of `workloads` that have no Ready pod, or an unschedulable one. */
export const inspectWorkloads = (
  { cluster, workloads }: Pick<RecoveryRequest, 'workloads'> & { cluster?: ClusterEndpoint },
  context: ClusterContext,
) =>
  useClient(context, cluster, async (client) => {
    const unrecovered: UnrecoveredWorkload[] = [];
    for (const [namespace, members] of Map.groupBy(workloads, (each) => each.namespace)) {
      const podsByOwner = Map.groupBy(await listResolvedPods(client, namespace), getOwnerName);
      for (const { workload } of members) {
        const state = explainUnrecovered(podsByOwner.get(workload) ?? []);
        if (state) unrecovered.push({ workload, state });
      }
    }
    return unrecovered;
  });
