import { pick } from 'es-toolkit';
import type { Drain, RestoreMode } from '../api/drain-state.ts';
import { isLocalId } from '../api/execution-ids.ts';
import { type DrainLease, EMPTY_DRAIN_STATE, isEvictionLease, type NodeDrainState } from '../api/node-annotation.ts';
import { type Action, MAX_TIMEOUT_MS } from '../api/options.ts';
import type { DesiredNodeState } from '../kubernetes/node-patch.ts';
import type { Node } from '../model/node.ts';
import { ACTIONS } from './actions.ts';
import type { ClusterContext } from './context.ts';
import { LEASE_MARGIN_MS, type LeaseRequest, mayStepBeRunning } from './ownership.ts';
import { getMaxIterationMs } from './requeue-delay.ts';
import { isTerminating } from './triggers.ts';

export const createLease = (
  { id, trigger, action, window, policy }: Drain,
  phase: DrainLease['phase'],
): DrainLease => ({
  id,
  trigger,
  action,
  ...window,
  options: pick(policy, [
    'podSelector',
    'onDeadline',
    'shortTimeoutMs',
    'timeoutMs',
    'surgeTimeoutMs',
    'surge',
    'allowDowntime',
    'honorOptOuts',
    'evictDaemonSets',
    'force',
    'deleteEmptydirData',
  ]),
  phase,
});

export const createLeaseRequest = (drain: Drain, { local }: ClusterContext): LeaseRequest => ({
  ids: [drain.id, drain.rolloutId],
  trigger: drain.trigger,
  action: drain.action,
  takeOver: drain.policy.takeOver,
  host: local?.host,
});

/** The fields of a lease that an in-process run holds. */
export const describeLocalHolder = ({ local }: ClusterContext) =>
  local && { holder: local.host.holder, expiresAt: local.getLeaseExpiry() };

/** The `expiresAt` of a drain's lease after an update. An execution renews it in each pass, and the CLI on a timer. */
export function renewExpiry(drain: Drain, { phase, expiresAt }: DrainLease, now: number): number | undefined {
  if (isTerminating(drain) || isLocalId(drain.id)) return expiresAt;
  // No task calls the cluster during a destructive step. The reconciler releases the lease if the execution closes.
  const intervalMs =
    phase === 'drained'
      ? Math.max(0, (drain.eventEndsAt ?? 0) - now) + MAX_TIMEOUT_MS + drain.policy.joinTimeoutMs
      : getMaxIterationMs(now - drain.startedAt);
  const minExpiry = now + intervalMs + LEASE_MARGIN_MS;
  // The additional margin saves a patch in each iteration of a pass.
  return expiresAt !== undefined && expiresAt >= minExpiry ? expiresAt : minExpiry + LEASE_MARGIN_MS / 2;
}

/** Changes the leases that `isSelected` matches. */
export const updateLeases = (node: Node, isSelected: (lease: DrainLease) => boolean, changes: Partial<DrainLease>) =>
  node.drainState && {
    drainState: {
      ...node.drainState,
      leases: node.drainState.leases.map((lease) => (isSelected(lease) ? { ...lease, ...changes } : lease)),
    },
    unschedulable: node.unschedulable,
  };

/** Keeps what Spillway owns on the node, and drops what describes one drain. */
function dropDrainHistory(state: NodeDrainState): NodeDrainState {
  const { version, leases, ownsCordon, ownsExclusionLabel, excludedAt, ownsOutOfServiceTaint, outdated } = state;
  return { version, leases, ownsCordon, ownsExclusionLabel, excludedAt, ownsOutOfServiceTaint, outdated };
}

/** A lease whose destructive step may be running is replaced only by the drain that goes on to work on the node. */
function supersedesLease(lease: DrainLease, other: DrainLease): boolean {
  if (isTerminating(lease)) return other.trigger === lease.trigger;
  return !isTerminating(other) && (other.phase !== 'drained' || isEvictionLease(lease));
}

/** Whether nothing will show that the superseded run's step is over, so that only an operator may uncordon the node. */
const leavesCordonToOperator = (lease: DrainLease, other: DrainLease) =>
  other.phase === 'drained' &&
  !other.step &&
  !isTerminating(other) &&
  (other.action !== lease.action || ACTIONS[lease.action as Action].terminatesInstance);

/** Adds `lease`, after `findOwnershipConflict`. The lease of its `rollout` is replaced, unless the rollout needs it to restore the node later. */
export function acquireLease(
  node: Node,
  lease: DrainLease,
  now: number,
  rollout?: { id: string; keepsLease: boolean },
): DesiredNodeState {
  const previous = node.drainState ?? EMPTY_DRAIN_STATE;
  // A node that was uncordoned since may have new pods, so the history of an unfinished drain no longer applies.
  const continuesDrain =
    node.unschedulable &&
    previous.leases.some(
      (other) => other.startedAt === lease.startedAt || (isEvictionLease(other) && other.deadline > lease.startedAt),
    );
  const otherLeases = previous.leases.filter((other) =>
    other.id === rollout?.id ? rollout.keepsLease : !supersedesLease(lease, other),
  );
  // A cordon that a finished drain left in place belongs to the operator.
  const ownsCordon =
    previous.ownsCordon &&
    !previous.keptDrained &&
    !previous.leases.some((other) => !otherLeases.includes(other) && leavesCordonToOperator(lease, other));
  const drainState = {
    ...(continuesDrain ? previous : dropDrainHistory(previous)),
    ownsCordon,
    leases: [...otherLeases, lease],
  };
  if (lease.phase === 'upcoming') return { drainState, unschedulable: node.unschedulable };
  return {
    drainState: {
      ...drainState,
      ownsCordon: !node.unschedulable || ownsCordon,
      cordonedAt: drainState.cordonedAt ?? now,
    },
    unschedulable: true,
  };
}

/** Removes leases. While another lease needs the node cordoned, nothing else changes. */
export function releaseLeases(node: Node, leaseIds: string[], mode: RestoreMode, now: number): DesiredNodeState {
  const previous = node.drainState ?? EMPTY_DRAIN_STATE;
  const { unschedulable } = node;
  const leases = previous.leases.flatMap((lease) => {
    if (!leaseIds.includes(lease.id)) return lease;
    // The expired lease keeps other runs off the node until its reboot is over.
    return mode === 'hold' && lease.step?.bootId && mayStepBeRunning(lease, node) ? { ...lease, expiresAt: now } : [];
  });
  if (leases.some(({ phase }) => phase !== 'upcoming')) return { drainState: { ...previous, leases }, unschedulable };
  if (mode === 'hold' && previous.ownsExclusionLabel)
    return { drainState: { ...dropDrainHistory(previous), leases, keptDrained: true }, unschedulable };
  const uncordons = mode === 'uncordon' || (mode === 'restore' && previous.ownsCordon === true);
  const { outdated } = previous;
  return {
    drainState: leases.length > 0 || outdated ? { ...EMPTY_DRAIN_STATE, leases, outdated } : undefined,
    unschedulable: unschedulable && !uncordons,
  };
}

export function setOutdated(node: Node, outdated: boolean): DesiredNodeState {
  const drainState = { ...(node.drainState ?? EMPTY_DRAIN_STATE), outdated: outdated || undefined };
  const isNeeded = outdated || drainState.leases.length > 0 || drainState.keptDrained;
  return { drainState: isNeeded ? drainState : undefined, unschedulable: node.unschedulable };
}
