import { uniqBy } from 'es-toolkit';
import type { Drain } from '../../api/drain-state.ts';
import {
  type DrainLease,
  EMPTY_DRAIN_STATE,
  LOAD_BALANCER_EXCLUSION_LABEL,
  type NodeDrainState,
} from '../../api/node-annotation.ts';
import { takeWithinBytes } from '../../api/payload-size.ts';
import type { PodRecord } from '../../api/reports.ts';
import { needsEviction } from '../../eviction/pod-filters.ts';
import { mergeForcedRecords, mergeImpactRecords } from '../../eviction/pod-records.ts';
import type { DesiredNodeState } from '../../kubernetes/node-patch.ts';
import type { Node } from '../../model/node.ts';
import { getShortUid } from '../../model/object.ts';
import type { Pod } from '../../model/pod.ts';
import type { Snapshot } from '../../model/snapshot.ts';
import { getGroupKey, listReplicaGroups } from '../../workloads/replacements.ts';
import { getOwnerName, listInitialPodUids } from '../../workloads/returning-pods.ts';
import { createLease, renewExpiry } from '../node-leases.ts';
import { findTerminatingLease } from '../ownership.ts';
import { getNodeAction, isTerminating, TRIGGERS } from '../triggers.ts';
import { isRefuted } from './downtime-records.ts';
import { listEvictedPvcs } from './volume-tracker.ts';

// The changes that a pass writes to its node's drain state.

/** The annotations of an object are limited to 256 KiB. */
const MAX_REPLICA_GROUP_BYTES = 80_000;
const MAX_EVICTED_PVC_BYTES = 30_000;

export type StateUpdate = (
  state: NodeDrainState,
  lease: DrainLease,
  node: Node,
) => { changes?: Partial<NodeDrainState>; leaseChanges?: Partial<DrainLease> };

/** A terminating node's drain never loses its lease. Any other does to that drain, or when the cordon is removed. */
export function findOwnLease(node: Node, drain: Drain, now: number): DrainLease | undefined {
  const lease = node.drainState?.leases.find(({ id }) => id === drain.id);
  if (isTerminating(drain)) return lease ?? createLease(drain, 'moving');
  return node.unschedulable && !findTerminatingLease(node, now) ? lease : undefined;
}

/** Applies `update`, and renews the lease. */
export function applyStateUpdate(
  node: Node,
  drain: Drain,
  now: number,
  update?: StateUpdate,
): DesiredNodeState | undefined {
  const lease = findOwnLease(node, drain, now);
  if (!lease) return undefined;
  // A terminating node that was uncordoned is cordoned again. Pods that arrived meanwhile are new, not returned.
  const cordonChanges = node.unschedulable ? {} : { ownsCordon: true, cordonedAt: now, initialPodUids: undefined };
  const state = { ...(node.drainState ?? EMPTY_DRAIN_STATE), ...cordonChanges };
  const { changes, leaseChanges } = update?.(state, lease, node) ?? {};
  const changedLease = { ...lease, deadline: drain.window.deadline, ...leaseChanges };
  const updatedLease = { ...changedLease, expiresAt: renewExpiry(drain, changedLease, now) };
  const index = state.leases.indexOf(lease);
  const leases = index === -1 ? [...state.leases, updatedLease] : state.leases.with(index, updatedLease);
  return { drainState: { ...state, ...changes, leases }, unschedulable: true };
}

/** Applies the updates in one patch. */
export const combineUpdates =
  (...updates: (StateUpdate | false | undefined)[]): StateUpdate =>
  (state, lease, node) => {
    const results = updates.flatMap((update) => (update ? update(state, lease, node) : []));
    return {
      changes: Object.assign({}, ...results.map(({ changes }) => changes)),
      leaseChanges: Object.assign({}, ...results.map(({ leaseChanges }) => leaseChanges)),
    };
  };

export const excludeFromLoadBalancers =
  (now: number): StateUpdate =>
  (state, _, node) => ({
    changes:
      LOAD_BALANCER_EXCLUSION_LABEL in node.labels
        ? { excludedAt: state.excludedAt ?? now }
        : { excludedAt: now, ownsExclusionLabel: true },
  });

export function recordEvictionStart(drain: Drain, snapshot: Snapshot, observedAt: number, now: number): StateUpdate {
  const pods = snapshot.pods.filter((pod) => needsEviction(pod, drain.policy) && !pod.containersStopped);
  const groups = listReplicaGroups(pods, snapshot);
  const pvcs = listEvictedPvcs(pods);
  return (state, lease) => ({
    changes: {
      observedAt: state.observedAt ?? observedAt,
      evictionStartedAt: state.evictionStartedAt ?? now,
      initialPodUids: state.initialPodUids ?? listInitialPodUids(snapshot),
      podCount: state.podCount ?? pods.length,
      replicaGroups: takeWithinBytes(
        uniqBy([...(state.replicaGroups ?? []), ...groups], getGroupKey),
        MAX_REPLICA_GROUP_BYTES,
      ),
      evictedPvcs:
        pvcs.length > 0
          ? takeWithinBytes(
              uniqBy([...(state.evictedPvcs ?? []), ...pvcs], ({ key }) => key),
              MAX_EVICTED_PVC_BYTES,
            )
          : state.evictedPvcs,
      // On a running instance, this taint would detach volumes that are still being written.
      ownsOutOfServiceTaint:
        state.ownsOutOfServiceTaint || (TRIGGERS[drain.trigger].poweredDown && drain.instanceStopped) || undefined,
    },
    leaseChanges: lease.phase === 'queued' ? { phase: 'moving' } : {},
  });
}

/** Adds records, and removes the earlier Downtime records of `availableWorkloads`. */
export const recordPods =
  (newForced: PodRecord[], newImpacts: PodRecord[], availableWorkloads = new Set<string>()): StateUpdate =>
  ({ forcedPods, impacts }) => {
    const valid = impacts?.filter((record) => !isRefuted(record, availableWorkloads));
    return {
      changes: {
        forcedPods: newForced.length > 0 ? mergeForcedRecords(forcedPods, newForced) : forcedPods,
        impacts: newImpacts.length > 0 ? mergeImpactRecords(valid, newImpacts) : valid,
      },
    };
  };

export const recordReturnedPods =
  (pods: Pod[]): StateUpdate =>
  ({ returnedPods = [] }) => ({
    changes: {
      returnedPods: [...returnedPods, ...pods.map((pod) => ({ uid: getShortUid(pod), owner: getOwnerName(pod) }))],
    },
  });

export const setLeasePhase =
  (phase: DrainLease['phase']): StateUpdate =>
  () => ({ leaseChanges: { phase } });

/** Records that the destructive step may start, and how a later run can tell that it is over. */
export const recordStepStart =
  (drain: Drain): StateUpdate =>
  (_, __, { bootId }) => {
    const steps = {
      reboot: { bootId },
      'wait-for-approval': { needsApproval: true, bootId: drain.policy.waitForReboot ? bootId : undefined },
      'wait-for-event': { needsApproval: true },
      terminate: undefined,
    };
    const nodeAction = getNodeAction(drain);
    return { leaseChanges: { phase: 'drained', step: nodeAction && steps[nodeAction] } };
  };
