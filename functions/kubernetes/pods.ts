import {
  formatSurgeReservation,
  SURGE_RESERVATION_ANNOTATION,
  SURGED_ANNOTATION,
  type SurgeReservation,
} from '../api/pod-annotations.ts';
import { getWorkloadName, type Pod, TEMPLATE_HASH_LABEL } from '../model/pod.ts';
import { formatSelector, type Selector } from '../model/selector.ts';
import type { ReplicaSet } from '../model/workload.ts';
import type { Client } from './client.ts';
import { convertPod } from './converters.ts';
import { ignoreStatusCodes } from './errors.ts';
import { EVICTIONS, getPodRef, PODS, selectPodsOnNode } from './resources.ts';

export const listPodsOnNode = (client: Client, nodeName: string, labelSelector?: string) =>
  client.list(selectPodsOnNode(nodeName, labelSelector), convertPod);

/** Reads the API server's watch cache, which has an index by node. A consistent list may scan every pod in etcd. */
export function listCachedPodsOnNode(client: Client, nodeName: string, labelSelector?: string): Promise<Pod[]> {
  const ref = selectPodsOnNode(nodeName, labelSelector);
  return client.list({ ...ref, query: { ...ref.query, resourceVersion: '0' } }, convertPod);
}

export const listPodsInNamespace = (client: Client, namespace: string, selector: Selector = []) =>
  client.list({ ...PODS, namespace, query: { labelSelector: formatSelector(selector) } }, convertPod);

/** The pods of `workload`, a result of `getWorkloadName`. `selector` only narrows the request. */
export async function listWorkloadPods(
  client: Client,
  workload: string | undefined,
  namespace: string,
  selector?: Selector,
): Promise<Pod[]> {
  const pods = await listPodsInNamespace(client, namespace, selector);
  return pods.filter((pod) => getWorkloadName(pod) === workload);
}

/** The UID precondition protects a newer pod with the same name. */
const createDeleteOptions = (pod: Pod, gracePeriodSeconds?: number) => ({
  preconditions: { uid: pod.uid },
  gracePeriodSeconds,
});

export async function evictPod(client: Client, pod: Pod, gracePeriodSeconds?: number): Promise<void> {
  const { namespace, name } = pod;
  const eviction = {
    apiVersion: 'policy/v1',
    kind: 'Eviction',
    metadata: { namespace, name },
    deleteOptions: createDeleteOptions(pod, gracePeriodSeconds),
  };
  await client.create({ ...EVICTIONS, namespace, name }, eviction).catch(ignoreStatusCodes(404));
}

/** Bypasses the pod's PDB, but not its grace period. A 409 means that another pod now has the name. */
export async function deletePod(client: Client, pod: Pod, gracePeriodSeconds?: number): Promise<void> {
  await client.delete(getPodRef(pod), createDeleteOptions(pod, gracePeriodSeconds)).catch(ignoreStatusCodes(404, 409));
}

/** A merge patch replaces the whole `ownerReferences` list, so it must fail after a concurrent update. */
const patchUnchangedPod = (client: Client, pod: Pod, metadata: object) =>
  client.patch(getPodRef(pod), { metadata: { uid: pod.uid, resourceVersion: pod.resourceVersion, ...metadata } });

const patchReservation = (client: Client, pod: Pod, annotation: string | null) =>
  client.patch(getPodRef(pod), {
    metadata: { uid: pod.uid, annotations: { [SURGE_RESERVATION_ANNOTATION]: annotation } },
  });

export const addSurgeReservation = (client: Client, pod: Pod, reservation: SurgeReservation) =>
  patchReservation(client, pod, formatSurgeReservation(reservation));

export const removeSurgeReservation = (client: Client, pod: Pod) =>
  patchReservation(client, pod, null).catch(ignoreStatusCodes(404));

/**
 * Removes the pod from its ReplicaSet, which then creates a replacement. With the Deployment as its controller, the pod
 * still counts for PDBs and no other ReplicaSet adopts it. The owner reference is copied from the ReplicaSet, because
 * the garbage collector would delete a pod whose owner has a wrong UID. It omits `blockOwnerDeletion`, for which the
 * OwnerReferencesPermissionEnforcement admission plugin requires `update` on `deployments/finalizers`.
 */
export const surgePod = (client: Client, pod: Pod, replicaSet: ReplicaSet, reservation: SurgeReservation) =>
  patchUnchangedPod(client, pod, {
    labels: { [TEMPLATE_HASH_LABEL]: null },
    annotations: {
      [SURGED_ANNOTATION]: pod.templateHash,
      [SURGE_RESERVATION_ANNOTATION]: formatSurgeReservation(reservation),
    },
    ownerReferences: [
      ...pod.ownerReferences.filter(({ controller }) => !controller),
      { ...replicaSet.controller, blockOwnerDeletion: undefined },
    ],
  });

/** The ReplicaSet adopts the pod again, and deletes the replacement, which is not Ready. */
export async function unsurgePod(client: Client, pod: Pod): Promise<void> {
  const otherOwners = pod.ownerReferences.filter(({ kind }) => kind !== 'Deployment');
  await patchUnchangedPod(client, pod, {
    labels: { [TEMPLATE_HASH_LABEL]: pod.templateHash },
    annotations: { [SURGED_ANNOTATION]: null, [SURGE_RESERVATION_ANNOTATION]: null },
    ownerReferences: otherOwners.length > 0 ? otherOwners : null,
  }).catch(ignoreStatusCodes(404));
}
