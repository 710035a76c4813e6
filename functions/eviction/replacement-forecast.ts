import { sortBy } from 'es-toolkit';
import type { Policy } from '../api/policy.ts';
import { formatKey } from '../model/object.ts';
import { getWorkloadName, isActive, isStatefulSetPod, type Pod } from '../model/pod.ts';
import { getReplicaSet, indexSnapshot, type PlacementFailure, type Snapshot } from '../model/snapshot.ts';
import type { VolumeTopology } from '../model/volume.ts';
import type { ClusterState } from '../scheduling/cluster-state.ts';
import type { PendingPod } from '../scheduling/filter.ts';
import { forecastPlacement } from '../scheduling/forecast.ts';
import { explainPlacement } from '../scheduling/placement-failure.ts';
import { hasReadyReplicaElsewhere } from '../workloads/downtime.ts';
import { getSurgeBlocker } from '../workloads/surge.ts';
import { needsEviction } from './pod-filters.ts';

/** What a forecast needs beyond the snapshot. */
export interface ForecastInputs {
  cluster: ClusterState;
  /** By `namespace/name` of the PersistentVolumeClaim. */
  topologies: ReadonlyMap<string, VolumeTopology | undefined>;
}

/** The UID that a pod's replacement has in a forecast. */
export const getReplacementUid = ({ uid }: Pick<Pod, 'uid'>) => `new-${uid}`;

export const listUnschedulablePods = ({ workloadPods }: Snapshot) =>
  workloadPods.filter((pod) => isActive(pod) && pod.unschedulableMessage);

/** The node's pods whose replacements do not exist yet. A StatefulSet creates one only when the pod has stopped. */
export const listReplacedPods = ({ pods }: Snapshot, policy: Policy) =>
  pods.filter(
    (pod) => needsEviction(pod, policy) && !pod.surged && (isActive(pod) ? pod.controller : isStatefulSetPod(pod)),
  );

/** The pods whose volumes the forecast needs. */
export const listForecastPods = (snapshot: Snapshot, policy: Policy) => [
  ...listUnschedulablePods(snapshot),
  ...listReplacedPods(snapshot, policy),
];

/** A pod with the spec of `pod`, as its controller would create it. */
export const createPendingPod = (pod: Pod, snapshot: Snapshot, { topologies }: ForecastInputs): PendingPod => ({
  ...pod,
  deletionTimestamp: undefined,
  nodeName: getReplicaSet(pod, snapshot)?.setsNodeName ? pod.nodeName : undefined,
  volumes: pod.pvcNames.map((pvcName) => ({ pvcName, topology: topologies.get(formatKey(pod.namespace, pvcName)) })),
  previousNode: snapshot.node,
});

/** The replacements that the drain has yet to cause, in the order in which they will be created. */
export function listFutureReplacements(snapshot: Snapshot, policy: Policy, inputs: ForecastInputs): PendingPod[] {
  const index = indexSnapshot(snapshot);
  const replacements = listReplacedPods(snapshot, policy).map((pod) => {
    const isLastReplica = isActive(pod) && getWorkloadName(pod) !== undefined && !hasReadyReplicaElsewhere(pod, index);
    const surges =
      isLastReplica && !getSurgeBlocker(pod, snapshot, { policy, pdbs: index.getPdbs(pod), waitingHelps: false });
    const replacement: PendingPod = {
      ...createPendingPod(pod, snapshot, inputs),
      uid: getReplacementUid(pod),
      predecessor: { uid: pod.uid, action: surges ? 'surge' : 'evict' },
    };
    // A surge starts first, and a last replica that cannot be surged is evicted last.
    return { replacement, rank: surges ? 0 : 1 + Number(isLastReplica) };
  });
  return sortBy(replacements, ['rank']).map(({ replacement }) => replacement);
}

/**
 * The snapshot's `placementFailures`. Each Unschedulable workload pod has an entry, and so has each pod of the node
 * whose replacement does not certainly fit. `inputs.cluster` is left unchanged.
 */
export function forecastReplacements(
  snapshot: Snapshot,
  policy: Policy,
  inputs: ForecastInputs,
): Map<string, PlacementFailure> {
  const { cluster } = inputs;
  const failures = new Map<string, PlacementFailure>();
  function recordFailures(pods: PendingPod[], earlierPods: PendingPod[] = []) {
    const { placements } = forecastPlacement([...earlierPods, ...pods], cluster);
    for (const pod of pods) {
      const failure = explainPlacement(pod, placements.get(pod.uid), cluster);
      if (failure) failures.set(pod.predecessor?.uid ?? pod.uid, failure);
    }
  }

  const unschedulablePods = listUnschedulablePods(snapshot);
  const pendingPods = unschedulablePods.map((pod) => createPendingPod(pod, snapshot, inputs));
  cluster.runAndRevert(() => {
    // A pod may have been bound since the snapshot, and must not compete with itself.
    for (const { uid } of pendingPods) cluster.removePod(uid);
    // An existing pod is explained by the cluster as it is, with the pods that the drain still has to evict.
    recordFailures(pendingPods);
    recordFailures(listFutureReplacements(snapshot, policy, inputs), pendingPods);
  });
  const { getReplicas } = indexSnapshot(snapshot);
  for (const pod of snapshot.pods.filter(({ surged }) => surged)) {
    const replacement = getReplicas(pod).find((replica) => replica.unschedulableMessage && failures.has(replica.uid));
    if (replacement) failures.set(pod.uid, failures.get(replacement.uid) as PlacementFailure);
  }
  // The forecast fits the others, so the scheduler has yet to retry them, or it uses a filter that the forecast lacks.
  // A wait for capacity must not end in the moment between the arrival of a node and that retry.
  for (const { uid, lacksResources, unschedulableMessage: message = '' } of unschedulablePods)
    failures.getOrInsert(uid, { cause: lacksResources ? 'capacity' : 'unknown', message });
  return failures;
}
