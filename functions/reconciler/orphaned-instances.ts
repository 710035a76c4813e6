import pMap from 'p-map';
import { getWindowTagKey } from '../api/tags.ts';
import type { Stack } from '../drain/context.ts';
import { hasClusterTag } from '../drain/group-policy.ts';
import { readWindowTag } from '../drain/instance-tags.ts';
import { getHookTrigger } from '../drain/triggers.ts';
import { isInServiceOrStandby, isWaitingForHook } from '../model/auto-scaling-group.ts';
import { isOwnHook } from './enrollment.ts';
import type { Inventory } from './inventory.ts';
import { startDrain, startHookDrain } from './start-drain.ts';

// Instances that need a drain and have none, because their event was lost or their execution was stopped.

const START_CONCURRENCY = 5;

/** Resolves to whether any drain was started. */
export async function drainOrphanedLifecycleActions(stack: Stack, inventory: Inventory): Promise<boolean> {
  const orphans = inventory.groups.flatMap(({ group, hooks }) =>
    hooks
      .filter((hook) => isOwnHook(hook, stack.settings))
      .flatMap(({ transition }) =>
        group.instances
          .filter(
            ({ id, lifecycleState }) =>
              isWaitingForHook(lifecycleState, transition) &&
              !inventory.hasRunningDrain(id, getHookTrigger(transition)),
          )
          .map(({ id }) => ({ group, transition, instance: inventory.taggedInstances.get(id) ?? { id, tags: {} } })),
      ),
  );
  const executions = await pMap(
    orphans,
    ({ group, instance, transition }) => startHookDrain(stack, group, instance, transition),
    { concurrency: START_CONCURRENCY, stopOnError: false },
  );
  return executions.some(Boolean);
}

/** Drains each instance that was stopped outside Auto Scaling, unless a drain has already seen it stopped. */
export async function drainStoppedInstances(stack: Stack, inventory: Inventory): Promise<void> {
  const groupNames = inventory.enrolledGroups.map(({ group }) => group.name);
  for (const { id, tags } of await stack.account.listStoppedInstances(groupNames)) {
    const needsDrain =
      isInServiceOrStandby(inventory.groupInstances.get(id)?.lifecycleState) &&
      hasClusterTag(tags, stack.settings) &&
      !(getWindowTagKey('down') in tags);
    if (needsDrain && !inventory.hasRunningDrain(id, 'down')) await startDrain(stack, id, 'down');
  }
}

export async function restartSpotDrains(stack: Stack, inventory: Inventory): Promise<void> {
  for (const instance of inventory.taggedInstances.values()) {
    const window = readWindowTag(instance, 'spot');
    const needsDrain =
      window && !window.ended && stack.clock.now() < window.deadline && instance.powerState === 'running';
    if (needsDrain && !inventory.hasRunningDrain(instance.id, 'spot')) await startDrain(stack, instance.id, 'spot');
  }
}
