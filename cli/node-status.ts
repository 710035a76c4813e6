import pMap from 'p-map';
import { type DrainLease, isEvictionLease } from '../functions/api/node-annotation.ts';
import { resolvePolicy } from '../functions/api/policy.ts';
import type { NodeStatus } from '../functions/api/reports.ts';
import { getUnreachableDeadlines } from '../functions/drain/deadlines.ts';
import { isLeaseExpired, mayStepBeRunning } from '../functions/drain/ownership.ts';
import { createForecastCache } from '../functions/drain/pass/forecast-cache.ts';
import { REREAD_INTERVAL_MS } from '../functions/drain/pass/pass-timing.ts';
import { getTriggerBehavior, isTerminating } from '../functions/drain/triggers.ts';
import { getEvictionDeadlines } from '../functions/eviction/deadlines.ts';
import { needsEviction } from '../functions/eviction/pod-filters.ts';
import { formatWait, groupPodWaits } from '../functions/eviction/waits.ts';
import type { Client } from '../functions/kubernetes/client.ts';
import { createNodeReader } from '../functions/kubernetes/cordoned-nodes.ts';
import { listNodesWithDrainState } from '../functions/kubernetes/nodes.ts';
import { trackPermissions } from '../functions/kubernetes/permission-tracker.ts';
import { listPodsOnNode } from '../functions/kubernetes/pods.ts';
import { createSnapshotReader } from '../functions/kubernetes/snapshot-reader.ts';
import { describeDeadlineAction } from '../functions/messages/blockers.ts';
import { describeExpiredLease, describeInvalidState, describeOwner } from '../functions/messages/leases.ts';
import { describeReducedRole } from '../functions/messages/permissions.ts';
import type { Node } from '../functions/model/node.ts';
import { selectByName } from '../functions/rollout/targets.ts';
import { clock } from './clock.ts';
import { localHost } from './local-host.ts';

const READ_CONCURRENCY = 5;

/** The cordoned nodes by name. With `readNode`, they are not all known. */
interface KnownNodes {
  cordonedNodes: Map<string, Node>;
  readNode?: (name: string) => Promise<void>;
}

/** Runs `decide` on a new snapshot. It cannot see a wait that only a rejected request shows. */
async function inspectEviction(client: Client, node: Node, lease: DrainLease, { cordonedNodes, readNode }: KnownNodes) {
  const onDeadline = isTerminating(lease) ? 'force' : 'abort';
  const policy = {
    ...resolvePolicy({ onDeadline }),
    ...lease.options,
    leavesProtectedPods: getTriggerBehavior(lease).nodeAction === 'wait-for-event',
  };
  const pods = await listPodsOnNode(client, node.name, policy.podSelector);
  const snapshot = await createSnapshotReader(client, clock, { readNode })(
    () => ({ node, pods, cordonedNodes }),
    (pod) => needsEviction(pod, policy),
  );
  const now = clock.now();
  const { podDecisions } = (
    await createForecastCache(client, clock, policy).decide(snapshot, () => ({
      policy,
      isTerminating: isTerminating(lease),
      enforcesConsent: !isTerminating(lease) && lease.options !== undefined,
      deadlines: { ...getEvictionDeadlines(lease), ...getUnreachableDeadlines(lease, node.unreachableAt, policy) },
      now,
      lastProgressAt: now,
      attempts: new Map(),
      attemptedGroupCount: Infinity,
      failedSurgeKeys: [],
    }))
  ).decision;
  const remainingPodCount = podDecisions.filter(({ action }) => action !== 'skip').length;
  const { podCount } = node.drainState ?? {};
  const waits = groupPodWaits(podDecisions);
  const isBlocked = lease.phase === 'stalled' || waits.some(({ severity }) => severity !== 'moving');
  return {
    phase: isBlocked ? 'blocked' : 'moving',
    evictedPodCount: podCount === undefined ? undefined : Math.max(0, podCount - remainingPodCount),
    remainingPodCount,
    blockers: waits.map((wait) => formatWait(wait, now, describeDeadlineAction('timeOut', lease.deadline, now))),
  } as const;
}

/** The status of a node that has a drain state and no live lease. */
function describeIdleNode(node: Node): Pick<NodeStatus, 'trigger' | 'detail' | 'commands'> {
  const { name, drainState, drainStateError } = node;
  const [lease] = drainState?.leases ?? [];
  const commands = [`spillway uncordon ${name}`];
  if (drainStateError) return { detail: describeInvalidState(drainStateError), commands };
  if (lease) return { detail: describeExpiredLease(lease, mayStepBeRunning(lease, node, localHost)), commands };
  return drainState?.outdated ? { trigger: 'instance refresh', commands: [] } : { commands };
}

async function getNodeStatus(client: Client, node: Node, knownNodes: KnownNodes): Promise<NodeStatus> {
  const { name, instanceId, drainState } = node;
  const liveLeases = (drainState?.leases ?? []).filter(
    (lease) => !isLeaseExpired(lease, clock.now(), localHost) || (isTerminating(lease) && lease.phase === 'drained'),
  );
  const lease = liveLeases.find(isTerminating) ?? liveLeases.find(isEvictionLease) ?? liveLeases[0];
  if (!lease) return { name, instanceId, phase: 'marked', blockers: [], ...describeIdleNode(node) };
  const status = {
    name,
    instanceId,
    trigger: lease.trigger,
    action: lease.action,
    owner: describeOwner(lease),
    leaseExpiresAt: lease.expiresAt === undefined ? undefined : new Date(lease.expiresAt).toISOString(),
    blockers: [],
    commands: [],
  };
  if (!isEvictionLease(lease)) return { ...status, phase: lease.phase === 'drained' ? 'drained' : 'upcoming' };
  const deadline = new Date(lease.deadline).toISOString();
  if (lease.phase === 'queued') return { ...status, deadline, phase: 'queued' };
  return { ...status, deadline, ...(await inspectEviction(client, node, lease, knownNodes)) };
}

/**
 * Returns a function that reads the status of `targets`, or of every drain, from the nodes' annotations, whichever
 * process runs it. A target may be deleted after the first read.
 */
export function createStatusReader(baseClient: Client, targets: string[]) {
  let allowsMissing = false;
  let permissions = trackPermissions(baseClient);
  let retryAt = performance.now() + REREAD_INTERVAL_MS;
  return async function readNodeStatuses() {
    if (performance.now() > retryAt) {
      permissions = trackPermissions(baseClient);
      retryAt = performance.now() + REREAD_INTERVAL_MS;
    }
    const { client, listMissing } = permissions;
    const targetNodes = targets.length > 0 ? await selectByName(client, targets, allowsMissing) : undefined;
    allowsMissing = true;
    const nodes =
      targetNodes?.filter((node) => node.drainState ?? node.drainStateError) ?? (await listNodesWithDrainState(client));
    const cordonedNodes = new Map(nodes.filter((node) => node.unschedulable).map((node) => [node.name, node]));
    const knownNodes = { cordonedNodes, readNode: targetNodes && createNodeReader(client, cordonedNodes) };
    const statuses = await pMap(nodes, (node) => getNodeStatus(client, node, knownNodes), {
      concurrency: READ_CONCURRENCY,
    });
    return { nodes: statuses, reducedRole: describeReducedRole(listMissing()) };
  };
}
