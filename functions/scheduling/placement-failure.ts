import {
  describeCapacityRemedy,
  describeConstraintRemedy,
  describePinningRemedy,
  describeUnknownPlacement,
  describeUnschedulablePod,
} from '../messages/placement.ts';
import type { PlacementFailure } from '../model/snapshot.ts';
import type { ClusterState } from './cluster-state.ts';
import type { Diagnosis } from './diagnosis.ts';
import type { PendingPod } from './filter.ts';
import type { Placement } from './schedule-pod.ts';

function describeRemedy(diagnosis: Diagnosis, { requests }: PendingPod): string {
  if (diagnosis.cause === 'pinned') return describePinningRemedy(diagnosis.pvcName);
  return diagnosis.cause === 'capacity'
    ? describeCapacityRemedy(diagnosis.zone, requests, diagnosis.resources)
    : describeConstraintRemedy(diagnosis.zone, requests, diagnosis.constraint);
}

/** Undefined if the pod fits. */
export function explainPlacement(
  pod: PendingPod,
  placement: Placement | undefined,
  cluster: ClusterState,
): PlacementFailure | undefined {
  if (placement?.result === 'unknown')
    return { cause: 'unknown', message: describeUnknownPlacement(placement.unknownCause) };
  if (placement?.result !== 'unschedulable') return undefined;
  const { failures, diagnosis } = placement;
  const schedulableFailures = cluster.nodeInfos.flatMap(({ node }) =>
    node.ready && !node.unschedulable ? (failures.get(node.name) ?? []) : [],
  );
  return {
    cause: diagnosis.cause,
    message: describeUnschedulablePod(schedulableFailures),
    remedy: describeRemedy(diagnosis, pod),
  };
}
