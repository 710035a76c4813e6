import { partition } from 'es-toolkit';
import type { RestoreMode } from '../api/drain-state.ts';
import { MINUTE_MS } from '../api/duration.ts';
import { isLocalId } from '../api/execution-ids.ts';
import type { DrainLease, NodeDrainState } from '../api/node-annotation.ts';
import { isLeaseExpired, mayStepBeRunning } from '../drain/ownership.ts';
import { getTriggerBehavior } from '../drain/triggers.ts';
import type { Node } from '../model/node.ts';

/** In format version 1 a lease is not renewed, and an in-process run that is this far past its deadline was killed. */
const V1_LEASE_RETENTION_MS = 5 * MINUTE_MS;

/** The fields of a node with a drain state that the `cluster` function returns to the reconciler. */
export type LeasedNode = Pick<Node, 'name' | 'uid' | 'instanceId' | 'unschedulable' | 'bootId' | 'ready'> &
  Pick<NodeDrainState, 'leases' | 'keptDrained' | 'outdated'>;

export interface StaleState extends Pick<Node, 'name' | 'uid'> {
  leaseIds: string[];
  /** Without it, the leases are only marked as expired. */
  restoreMode?: RestoreMode;
}

export const awaitsScheduledEvent = (lease: DrainLease) => getTriggerBehavior(lease).nodeAction === 'wait-for-event';

/** The state that no running drain owns, on a node whose instance is in service. `closedIds` are closed executions. */
export function findStaleState(
  node: LeasedNode,
  closedIds: Set<string>,
  now: number,
  hasPendingEvent = false,
): StaleState | undefined {
  const { name, uid, leases, unschedulable } = node;
  const hasEnded = (lease: DrainLease) => {
    if (!isLocalId(lease.id))
      return (
        closedIds.has(lease.id) && now > lease.deadline + (getTriggerBehavior(lease).leaseRetentionMs ?? -Infinity)
      );
    return lease.expiresAt ? isLeaseExpired(lease, now) : now > lease.deadline + V1_LEASE_RETENTION_MS;
  };
  const holdsCordon = (lease: DrainLease) =>
    unschedulable && (awaitsScheduledEvent(lease) ? hasPendingEvent : mayStepBeRunning(lease, node));
  // A lease with a step tells a later run or reconciliation whether that step is over, so it stays until then.
  const [kept, released] = partition(
    leases.filter(hasEnded),
    (lease) => holdsCordon(lease) && (lease.step !== undefined || isLocalId(lease.id) || awaitsScheduledEvent(lease)),
  );
  const expiringIds = kept.filter((lease) => !isLeaseExpired(lease, now)).map(({ id }) => id);
  const isUnused = leases.length === 0 && (node.keptDrained ? !unschedulable : !node.outdated);
  if (released.length > 0 || isUnused)
    return {
      name,
      uid,
      leaseIds: released.map(({ id }) => id),
      restoreMode: released.some(holdsCordon) ? 'hold' : 'restore',
    };
  return expiringIds.length > 0 ? { name, uid, leaseIds: expiringIds } : undefined;
}
