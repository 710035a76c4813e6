import type { Drain, TimeWindow } from '../api/drain-state.ts';
import { SECOND_MS } from '../api/duration.ts';
import { type DrainLease, isEvictionLease } from '../api/node-annotation.ts';
import type { WaitReason } from '../api/reason-codes.ts';
import { getEvictionDeadlines } from '../eviction/deadlines.ts';
import type { Node } from '../model/node.ts';
import { getTriggerBehavior, isTerminating } from './triggers.ts';

/** An Evict pass occupies a function, and under a low concurrency limit a large group needs them all to be cordoned. */
const getCordonTimeoutMs = (instanceCount: number) => (15 + instanceCount / 2) * SECOND_MS;

/** The number of nodes ahead of this one, or 0 if there are fewer than `limit`. */
export function countNodesAhead(
  node: Node,
  lease: DrainLease,
  cordonedNodes: Node[],
  limit: number,
  now: number,
): number {
  const skipsQueue =
    lease.phase !== 'queued' ||
    getTriggerBehavior(lease).fixedDeadline ||
    now >= getEvictionDeadlines(lease).halfwayAt ||
    node.drainState?.evictionStartedAt !== undefined;
  if (skipsQueue) return 0;
  const isAhead = (other: DrainLease, otherName: string) =>
    other.deadline > now &&
    (other.phase === 'moving' ||
      (other.phase === 'queued' && (other.deadline - lease.deadline || otherName.localeCompare(node.name)) < 0));
  const { length } = cordonedNodes.filter(
    ({ uid, name, drainState }) => uid !== node.uid && drainState?.leases.some((other) => isAhead(other, name)),
  );
  return length >= limit ? length : 0;
}

/** Why the cordoned node must not start evicting yet. */
export function getQueueWait(drain: Drain, cordonedNodes: Node[], now: number): WaitReason | undefined {
  const node = cordonedNodes.find(({ uid }) => uid === drain.node.uid);
  const lease = node?.drainState?.leases.find(({ id }) => id === drain.id);
  if (!node || lease?.phase !== 'queued' || drain.needsFinalPass) return undefined;

  const { startedAt, deadline } = drain.window;
  const cordonedIds = new Set(cordonedNodes.map(({ instanceId }) => instanceId));
  const terminatingIds = drain.group?.terminatingInstanceIds ?? [];
  const uncordonedCount = terminatingIds.filter((id) => !cordonedIds.has(id)).length;
  const cordonTimeoutMs = Math.min(getCordonTimeoutMs(terminatingIds.length), (deadline - startedAt) / 8);
  if (uncordonedCount > 0 && now < startedAt + cordonTimeoutMs)
    return { code: 'PeersCordoning', details: String(uncordonedCount) };

  const aheadCount = countNodesAhead(node, lease, cordonedNodes, drain.policy.maxConcurrentDrains, now);
  return aheadCount > 0 ? { code: 'Queued', details: String(aheadCount) } : undefined;
}

/** When triggers overlap on a terminating node, the earliest deadline applies to all of them. */
export function getEarliestWindow(node: Node, window: TimeWindow, drainId: string): TimeWindow {
  const overlapping = (node.drainState?.leases ?? []).filter(
    (lease) =>
      lease.id !== drainId && isTerminating(lease) && isEvictionLease(lease) && lease.deadline > window.startedAt,
  );
  const { startedAt, deadline } = overlapping.reduce<TimeWindow>(
    (earliest, lease) => (lease.deadline < earliest.deadline ? lease : earliest),
    window,
  );
  return { startedAt, deadline };
}
