import type { ClusterEndpoint } from '../api/drain-state.ts';
import type { Problem } from '../api/errors.ts';
import type { Stack } from '../drain/context.ts';
import { resolveGroupPolicy } from '../drain/group-policy.ts';
import { readWindowTag } from '../drain/instance-tags.ts';
import { applyRebootPolicy, findDueReboot } from '../drain/scheduled-reboots.ts';
import { scheduledEventProblems } from '../messages/problems/drain.ts';
import type { AutoScalingGroup } from '../model/auto-scaling-group.ts';
import type { ScheduledEvent } from '../model/instance.ts';
import type { Inventory } from './inventory.ts';
import { startDrain } from './start-drain.ts';
import type { RebootPlans } from './tasks/plan-reboots.ts';

export type SkippedEvent = ScheduledEvent & { problem: Problem };

/**
 * Drains one node of the group in place for its scheduled reboot. `events` are sorted by time, so concurrent
 * reconciliations choose the same node. Resolves to the due events for which no drain runs.
 */
export async function drainForReboot(
  stack: Stack,
  inventory: Inventory,
  group: AutoScalingGroup,
  events: ScheduledEvent[],
  cluster?: ClusterEndpoint,
): Promise<SkippedEvent[]> {
  const policy = applyRebootPolicy(resolveGroupPolicy(group, stack.settings));
  const groupIds = group.instances.map(({ id }) => id);
  let drainedId = groupIds.find((id) => inventory.hasRunningDrain(id, 'scheduled'));
  // A drain that failed has sent its own notification.
  const hasFailed = ({ instanceId, notBefore }: ScheduledEvent) => {
    const window = readWindowTag(inventory.taggedInstances.get(instanceId) ?? { tags: {} }, 'scheduled');
    return window?.ended === true && notBefore <= window.deadline;
  };
  const dueEvents = events.filter(
    (event) =>
      groupIds.includes(event.instanceId) &&
      event.instanceId !== drainedId &&
      event === findDueReboot(events, event.instanceId, policy, stack.clock.now()) &&
      !hasFailed(event),
  );
  const instanceIds = drainedId ? [] : dueEvents.map(({ instanceId }) => instanceId);
  const plans =
    instanceIds.length > 0
      ? await stack.invokeClusterTask<RebootPlans>('PlanReboots', { cluster, instanceIds, policy })
      : {};

  const skipped: SkippedEvent[] = [];
  for (const event of dueEvents) {
    const { instanceId } = event;
    const problem = drainedId
      ? scheduledEventProblems.GroupBusy(`${instanceId} --stack ${stack.settings.stack}`, drainedId)
      : plans[instanceId]?.problem;
    if (problem) skipped.push({ ...event, problem });
    else if (plans[instanceId]) {
      await startDrain(stack, instanceId, 'scheduled');
      drainedId = instanceId;
    }
  }
  return skipped;
}
