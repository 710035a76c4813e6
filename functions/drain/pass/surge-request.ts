import type { Clock } from '../../api/clock.ts';
import { SECOND_MS } from '../../api/duration.ts';
import type { Client } from '../../kubernetes/client.ts';
import { explainForbidden } from '../../kubernetes/errors.ts';
import type { PermissionTracker } from '../../kubernetes/permission-tracker.ts';
import { addSurgeReservation, listWorkloadPods, removeSurgeReservation, surgePod } from '../../kubernetes/pods.ts';
import { getWorkloadName, isActive, type Pod } from '../../model/pod.ts';
import type { RequestFailure } from '../../model/snapshot.ts';
import type { Deployment, ReplicaSet } from '../../model/workload.ts';
import { getSurgeCapacity, listUnavailablePodUids } from '../../workloads/surge.ts';

/** Covers the timeouts of the three requests of a surge, and is short enough to recover quickly from a crash. */
const RESERVATION_TTL_MS = 45 * SECOND_MS;
const MAX_UNAVAILABLE_UIDS = 50;

interface SurgeRequest {
  deployment: Deployment;
  replicaSet: ReplicaSet;
  pods: Pod[];
  /** All pods of the Deployment. */
  replicas: Pod[];
}

/**
 * Reserves each pod, lists the Deployment's pods again, and surges as many as `maxSurge` allows beside the reservations
 * of other drains. Resolves to the pods that were surged.
 */
export async function surgePods(client: Client, clock: Clock, request: SurgeRequest): Promise<Pod[]> {
  const { deployment, replicaSet, pods, replicas } = request;
  const createdAt = clock.now();
  const reservation = {
    createdAt,
    expiresAt: createdAt + RESERVATION_TTL_MS,
    unavailablePodUids: listUnavailablePodUids(replicas).slice(0, MAX_UNAVAILABLE_UIDS),
  };
  // Drains can race for a single replica only on that pod, where the patch's resourceVersion decides.
  if (replicas.length === 1 && deployment.replicas === 1) {
    await Promise.all(pods.map((pod) => surgePod(client, pod, replicaSet, reservation)));
    return pods;
  }

  await Promise.all(pods.map((pod) => addSurgeReservation(client, pod, reservation)));
  const currentReplicas = await listWorkloadPods(
    client,
    getWorkloadName(pods[0] as Pod),
    deployment.namespace,
    deployment.selector,
  );
  const isOwnPod = (pod: Pod) => pods.some(({ uid }) => uid === pod.uid);
  const reserved = currentReplicas.filter((pod) => isOwnPod(pod) && isActive(pod) && !pod.surged);
  const capacity = Math.max(0, getSurgeCapacity(deployment, replicaSet, currentReplicas, clock.now(), isOwnPod));
  await Promise.all(
    reserved.map((pod, index) =>
      index < capacity ? surgePod(client, pod, replicaSet, reservation) : removeSurgeReservation(client, pod),
    ),
  );
  return reserved.slice(0, capacity);
}

/** A surge blocker for each namespace in which the role may not patch pods. */
export const listPatchFailures = (permissions: PermissionTracker): RequestFailure[] =>
  permissions
    .listDenials()
    .filter(({ verb, permission }) => verb === 'patch' && permission.resource === 'pods')
    .map(({ permission }) => ({
      resource: 'pod patches',
      reason: explainForbidden(permission),
      isNeededBy: ({ namespace }) => namespace === permission.namespace,
    }));
