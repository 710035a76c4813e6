import { MINUTE_MS } from '../api/duration.ts';
import type { Problem } from '../api/errors.ts';
import { isLocalId } from '../api/execution-ids.ts';
import type { DrainLease } from '../api/node-annotation.ts';
import { type Action, MAX_TIMEOUT_MS } from '../api/options.ts';
import { leaseProblems } from '../messages/leases.ts';
import type { Node } from '../model/node.ts';
import { ACTIONS } from './actions.ts';
import type { LocalHost } from './context.ts';
import { getTriggerBehavior, isTerminating } from './triggers.ts';

// Which run owns a node, and whether another may take it.

/** A lease lasts this long past its next expected renewal. */
export const LEASE_MARGIN_MS = MINUTE_MS;

function getExpiry(lease: DrainLease): number {
  // The hook's HeartbeatTimeout ends a minute after the deadline, and the instance may terminate until then.
  if (isTerminating(lease)) return lease.deadline + MINUTE_MS;
  if (lease.expiresAt !== undefined) return lease.expiresAt;
  // In format version 1, nothing renews a lease.
  if (isLocalId(lease.id)) return 0;
  return lease.deadline + (lease.phase === 'drained' ? MAX_TIMEOUT_MS : LEASE_MARGIN_MS);
}

/** Undefined unless `pid` is of the host on which the lease's run started. */
const probeProcess = ({ holder }: DrainLease, pid: number | undefined, host?: LocalHost) =>
  pid && host && holder?.hostId === host.holder.hostId ? host.isProcessRunning(pid) : undefined;

export const isLeaseExpired = (lease: DrainLease, now: number, host?: LocalHost) =>
  now >= getExpiry(lease) || probeProcess(lease, lease.holder?.pid, host) === false;

export const findTerminatingLease = (node: Node, now: number) =>
  node.drainState?.leases.find((lease) => isTerminating(lease) && !isLeaseExpired(lease, now));

/** Whether the destructive step of a run that has ended is not known to be over. */
export function mayStepBeRunning(lease: DrainLease, node: Pick<Node, 'bootId' | 'ready'>, host?: LocalHost): boolean {
  if (lease.phase !== 'drained' || isTerminating(lease)) return false;
  if (!lease.step) return true;
  const { commandPid, bootId, needsApproval } = lease.step;
  if (needsApproval && probeProcess(lease, commandPid, host) !== false) return true;
  return bootId !== undefined && (node.bootId === bootId || !node.ready);
}

export interface LeaseRequest {
  /** The run's own ID, and that of its rollout. */
  ids: (string | undefined)[];
  trigger: string;
  action: Action;
  takeOver: boolean;
  host?: LocalHost;
}

function explainConflict(
  lease: DrainLease,
  node: Node,
  { action, host }: LeaseRequest,
  now: number,
): Problem | undefined {
  if (!isLeaseExpired(lease, now, host)) return leaseProblems.NodeOwned(lease);
  if (probeProcess(lease, lease.step?.commandPid, host)) return leaseProblems.CommandRunning(lease);
  // With `uncordon`, the operator says that the step is over. Without `step`, the new run keeps the cordon instead.
  return ACTIONS[action].drains && lease.step && mayStepBeRunning(lease, node, host)
    ? leaseProblems.StepMayBeRunning(node.name, lease)
    : undefined;
}

/** Why a run whose instance is not terminating must not take the node. */
export function findOwnershipConflict(node: Node, request: LeaseRequest, now: number): Problem | undefined {
  const terminatingLease = findTerminatingLease(node, now);
  if (terminatingLease)
    return leaseProblems.InstanceTerminating(node.instanceId, getTriggerBehavior(terminatingLease).description);
  if (request.takeOver) return undefined;
  // An instance has at most one running execution for each automatic trigger, so an earlier one has closed.
  const isOwnLease = ({ id, trigger }: DrainLease) =>
    request.ids.includes(id) || (trigger === request.trigger && trigger !== 'manual');
  return node.drainState?.leases
    .filter((lease) => !isTerminating(lease) && !isOwnLease(lease))
    .map((lease) => explainConflict(lease, node, request, now))
    .find(Boolean);
}

/** An action that terminates the instance has nothing to do on a node that is already terminating. */
export const yieldsToTermination = (node: Node, action: Action, now: number) =>
  ACTIONS[action].terminatesInstance && findTerminatingLease(node, now) !== undefined;
