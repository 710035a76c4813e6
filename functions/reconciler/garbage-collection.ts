import { pickBy } from 'es-toolkit';
import type { ClusterEndpoint } from '../api/drain-state.ts';
import { MINUTE_MS } from '../api/duration.ts';
import { formatExecutionArn, isLocalId } from '../api/execution-ids.ts';
import { COMMAND_TAG, INSTANCE_TAGS, NOTIFIED_TAG, parseCommandTag, parseWindowTag } from '../api/tags.ts';
import type { Stack } from '../drain/context.ts';
import { isInServiceOrStandby, isInWarmPool } from '../model/auto-scaling-group.ts';
import type { Instance } from '../model/instance.ts';
import { readRetiringTag, resumeGroupScaling } from '../rollout/group-scaling.ts';
import type { Inventory } from './inventory.ts';
import { awaitsScheduledEvent, findStaleState, type LeasedNode } from './stale-state.ts';
import type { NodeUpdates } from './tasks/update-nodes.ts';

/** A duplicate event may arrive this long after the deadline, and must still find the window tag. */
const WINDOW_TAG_RETENTION_MS = 2 * MINUTE_MS;

/** Whether the instance is running, and not being launched or terminated by one of the cluster's groups. */
function isInService(instance: Instance | undefined, { groupInstances }: Inventory): boolean {
  if (instance?.powerState !== 'running') return false;
  const member = groupInstances.get(instance.id);
  return !member || isInServiceOrStandby(member.lifecycleState);
}

/** The instances that an active instance refresh has not replaced yet. */
async function listOutdatedIds({ account }: Stack, inventory: Inventory): Promise<Set<string>> {
  const outdatedIds = new Set<string>();
  for (const { group } of inventory.isFinal ? [] : inventory.enrolledGroups) {
    const refresh = await account.findActiveRefresh(group);
    if (!refresh) continue;
    const { startedAt, skippedLaunchTemplate } = refresh;
    const candidates = group.instances.filter(
      ({ lifecycleState, launchTemplate }) =>
        lifecycleState === 'InService' && (!skippedLaunchTemplate || launchTemplate !== skippedLaunchTemplate),
    );
    for (const { id, launchedAt } of await account.describeInstances(candidates.map((instance) => instance.id)))
      if (launchedAt < startedAt) outdatedIds.add(id);
  }
  return outdatedIds;
}

/** Restores the nodes that no running drain owns, and keeps the taints for instance refreshes up to date. */
export async function reconcileNodes(
  stack: Stack,
  inventory: Inventory,
  nodes: LeasedNode[],
  cluster?: ClusterEndpoint,
): Promise<void> {
  const [outdatedIds, closedIds, instances, events] = await Promise.all([
    listOutdatedIds(stack, inventory),
    inventory.filterClosed(nodes.flatMap(({ leases }) => leases.map(({ id }) => id))),
    stack.account.describeInstances(nodes.flatMap(({ instanceId }) => instanceId ?? [])),
    nodes.some(({ leases }) => leases.some(awaitsScheduledEvent)) ? stack.account.listScheduledEvents() : [],
  ]);
  // After the stack is deleted, nothing could uncordon a node that returns from a warm pool.
  const mayReturnLater = (id: string) =>
    inventory.isFinal && isInWarmPool(inventory.groupInstances.get(id)?.lifecycleState);
  // The node of a terminating instance is never uncordoned.
  const mayRestore = ({ instanceId }: LeasedNode) =>
    instanceId === undefined ||
    mayReturnLater(instanceId) ||
    isInService(
      instances.find(({ id }) => id === instanceId),
      inventory,
    );
  const taintedNodes = nodes.filter(({ outdated }) => outdated);
  const staleStates = nodes.filter(mayRestore).flatMap(
    (node) =>
      findStaleState(
        node,
        closedIds,
        stack.clock.now(),
        events.some(({ instanceId }) => instanceId === node.instanceId),
      ) ?? [],
  );
  const outdatedInstanceIds = [...outdatedIds].filter(
    (id) => !taintedNodes.some(({ instanceId }) => instanceId === id),
  );
  const currentNodes = taintedNodes
    .filter(({ instanceId = '' }) => !outdatedIds.has(instanceId))
    .map(({ name, uid }) => ({ name, uid }));
  if (staleStates.length + outdatedInstanceIds.length + currentNodes.length === 0) return;
  await stack.invokeClusterTask('UpdateNodes', {
    cluster,
    staleStates,
    outdatedInstanceIds,
    currentNodes,
  } satisfies NodeUpdates);
  stack.log('info', 'nodes updated', { restored: staleStates.map(({ name }) => name), outdated: outdatedInstanceIds });
}

/** Restores each group whose `retire` execution was stopped. */
export async function resumeAbandonedGroups({ account, settings }: Stack, inventory: Inventory): Promise<void> {
  for (const { group } of inventory.groups) {
    const owner = readRetiringTag(group)?.owner;
    if (!owner || isLocalId(owner)) continue;
    const closedIds = await inventory.filterClosed([formatExecutionArn(settings.rolloutMachineArn, owner)]);
    if (closedIds.size > 0) await resumeGroupScaling(account, group);
  }
}

/** The tags of a stopped instance prevent a second drain, so they are removed only when the stack is deleted. */
const mayRemoveTags = (instance: Instance, inventory: Inventory) =>
  instance.powerState === 'stopped'
    ? inventory.isFinal && inventory.groupInstances.has(instance.id)
    : inventory.isFinal || isInService(instance, inventory);

/** Removes expired windows and obsolete operator commands from instances. */
export async function removeStaleTags({ account, settings, clock }: Stack, inventory: Inventory): Promise<void> {
  for (const instance of inventory.taggedInstances.values()) {
    if (!mayRemoveTags(instance, inventory)) continue;
    const executionName = parseCommandTag(instance.tags[COMMAND_TAG])?.executionName;
    const arns = executionName
      ? [settings.drainMachineArn, settings.rolloutMachineArn].map((machineArn) =>
          formatExecutionArn(machineArn, executionName),
        )
      : [];
    const isCommandObsolete = (await inventory.filterClosed(arns)).size === arns.length;
    const isStale = (value: string | undefined, key: string) => {
      if (key === COMMAND_TAG) return isCommandObsolete;
      return key !== NOTIFIED_TAG && clock.now() > (parseWindowTag(value)?.deadline ?? 0) + WINDOW_TAG_RETENTION_MS;
    };
    const staleTags = pickBy(
      instance.tags,
      (value, key) => INSTANCE_TAGS.includes(key) && (inventory.isFinal || isStale(value, key)),
    );
    if (Object.keys(staleTags).length > 0) await account.untagInstance(instance.id, staleTags);
  }
}
