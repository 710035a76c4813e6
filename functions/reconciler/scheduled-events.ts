import { hash } from 'node:crypto';
import { sortBy, uniq } from 'es-toolkit';
import type { ClusterEndpoint } from '../api/drain-state.ts';
import type { Problem } from '../api/errors.ts';
import { NOTIFIED_TAG } from '../api/tags.ts';
import type { Stack } from '../drain/context.ts';
import { resolveGroupPolicy } from '../drain/group-policy.ts';
import { formatScheduledEventsNotification } from '../messages/notifications.ts';
import { scheduledEventProblems } from '../messages/problems/drain.ts';
import { type GroupInstance, isInServiceOrStandby, meetsDesiredCapacity } from '../model/auto-scaling-group.ts';
import { endsInstance, type ScheduledEvent } from '../model/instance.ts';
import type { GroupWithHooks } from './enrollment.ts';
import type { Inventory } from './inventory.ts';
import { drainForReboot, type SkippedEvent } from './scheduled-reboots.ts';
import type { DataLossRisks } from './tasks/check-local-volumes.ts';

/** Why the instance must not be terminated for the event. */
function findProblem(
  { instanceId }: ScheduledEvent,
  instance: GroupInstance | undefined,
  risks: DataLossRisks,
  stackName: string,
): Problem | undefined {
  const target = `${instanceId} --stack ${stackName}`;
  if (instance?.protectedFromScaleIn) return scheduledEventProblems.ScaleInProtection(target);
  const risk = risks[instanceId];
  return risk && scheduledEventProblems.DataLossRisk(target, risk);
}

/** Sends one notification for the events that have not had one. A tag on each instance records what was sent. */
async function notifyOnce(stack: Stack, inventory: Inventory, events: SkippedEvent[]): Promise<void> {
  const unsent: SkippedEvent[] = [];
  try {
    for (const [instanceId, instanceEvents] of Map.groupBy(events, (event) => event.instanceId)) {
      const summary = instanceEvents.map(({ code, notBefore, problem }) => [code, notBefore, problem.code]).join();
      const key = hash('sha256', summary).slice(0, 16);
      if (inventory.taggedInstances.get(instanceId)?.tags[NOTIFIED_TAG] === key) continue;
      // Tag first: if tagging is denied, the reverse order would notify every minute.
      await stack.account.tagInstance(instanceId, NOTIFIED_TAG, key);
      unsent.push(...instanceEvents);
    }
  } finally {
    if (unsent.length > 0 && !(await stack.notify(formatScheduledEventsNotification(stack.settings, unsent))))
      for (const id of uniq(unsent.map(({ instanceId }) => instanceId)))
        await stack.account.untagInstance(id, { [NOTIFIED_TAG]: undefined });
  }
}

/** Terminates one instance at a time, unless an event is so near that there is only time for one drain. */
async function replaceInstances(
  { account, settings, clock, log }: Stack,
  { group, hooks }: GroupWithHooks,
  events: ScheduledEvent[],
) {
  // Without the hook or a replacement, terminating would do more harm than the event.
  if (!hooks.some(({ name }) => name === settings.terminateHookName) || group.launchSuspended) return;
  const { timeoutMs, maintenanceLeadMs } = resolveGroupPolicy(group, settings);
  const inService = group.instances.filter(({ lifecycleState }) => lifecycleState === 'InService');
  const remainingIds = new Set(inService.map(({ id }) => id));
  // An instance is Terminating while its load balancers deregister it, before it enters Terminating:Wait.
  let isReplacing =
    !meetsDesiredCapacity(inService, group) ||
    group.instances.some(({ lifecycleState }) => /^Terminating(:Wait)?$/.test(lifecycleState));
  for (const { instanceId, notBefore } of events) {
    const leadMs = isReplacing ? timeoutMs : timeoutMs + maintenanceLeadMs;
    if (notBefore - clock.now() > leadMs || !remainingIds.delete(instanceId)) continue;
    await account.terminateInstance(instanceId);
    log('info', 'replacing before a scheduled event', { instanceId, notBefore: new Date(notBefore).toISOString() });
    isReplacing = true;
  }
}

/** Replaces instances before a retirement or stop, drains them in place for a reboot, and notifies where it cannot. */
export async function handleScheduledEvents(
  stack: Stack,
  inventory: Inventory,
  cluster?: ClusterEndpoint,
): Promise<void> {
  const instances = new Map(
    inventory.enrolledGroups.flatMap(({ group }) => group.instances.map((instance) => [instance.id, instance])),
  );
  const events = sortBy(await stack.account.listScheduledEvents(), ['notBefore', 'code']).filter(({ instanceId }) =>
    isInServiceOrStandby(instances.get(instanceId)?.lifecycleState),
  );
  const retirements = events.filter(endsInstance);
  const instanceIds = retirements.map(({ instanceId }) => instanceId);
  const risks =
    instanceIds.length > 0
      ? await stack.invokeClusterTask<DataLossRisks>('CheckLocalVolumes', { cluster, instanceIds })
      : {};

  const skipped: SkippedEvent[] = [];
  const replaced: ScheduledEvent[] = [];
  for (const event of retirements) {
    const problem = findProblem(event, instances.get(event.instanceId), risks, stack.settings.stack);
    if (problem) skipped.push({ ...event, problem });
    else replaced.push(event);
  }
  for (const { group } of inventory.enrolledGroups)
    skipped.push(...(await drainForReboot(stack, inventory, group, events, cluster)));
  await notifyOnce(stack, inventory, skipped).finally(async () => {
    for (const group of inventory.enrolledGroups) await replaceInstances(stack, group, replaced);
  });
  for (const { id, tags } of inventory.taggedInstances.values())
    if (
      NOTIFIED_TAG in tags &&
      inventory.groupInstances.has(id) &&
      !skipped.some(({ instanceId }) => instanceId === id)
    )
      await stack.account.untagInstance(id, { [NOTIFIED_TAG]: tags[NOTIFIED_TAG] });
}
