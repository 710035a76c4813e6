import { SECOND_MS } from '../api/duration.ts';
import { getErrorMessage } from '../api/errors.ts';
import type { Stack } from '../drain/context.ts';
import { isOwnHook } from './enrollment.ts';
import { reconcileNodes, removeStaleTags, resumeAbandonedGroups } from './garbage-collection.ts';
import { invokeInspection } from './health-check.ts';
import { listGroupsWithHooks, listRunningExecutions, readInventory } from './inventory.ts';
import { drainOrphanedLifecycleActions } from './orphaned-instances.ts';

const POLL_INTERVAL_MS = 2 * SECOND_MS;

/** Resolves to whether, by `deadline`, no execution runs and no lifecycle action is left without a drain. */
export async function waitForExecutions(stack: Stack, deadline: number): Promise<boolean> {
  for (let isFirstPoll = true; ; isFirstPoll = false) {
    const isIdle = (await listRunningExecutions(stack)).length === 0;
    const startedDrain =
      (isFirstPoll || isIdle) &&
      (await drainOrphanedLifecycleActions(stack, await readInventory(stack, await listGroupsWithHooks(stack))));
    if (isIdle && !startedDrain) return true;
    if (stack.clock.now() >= deadline) return false;
    await stack.clock.sleep(POLL_INTERVAL_MS);
  }
}

/** Only a hook that cannot be deleted fails the teardown, because it would delay every later termination. */
export async function removeHooksAndState(stack: Stack): Promise<void> {
  const { account, stepFunctions, settings } = stack;
  const groups = await listGroupsWithHooks(stack);
  for (const { group, hooks } of groups)
    for (const hook of hooks.filter((candidate) => isOwnHook(candidate, settings)))
      await account.deleteLifecycleHook(group.name, hook.name);
  try {
    // An execution would otherwise end with its state machine, when nothing is left to restore its nodes.
    for (const machineArn of [settings.rolloutMachineArn, settings.drainMachineArn, settings.recoveryMachineArn])
      for (const arn of await stepFunctions.listRunningArns(machineArn))
        await stepFunctions.stopExecution(arn, 'The stack is being deleted.');
    const inventory = await readInventory(stack, groups, true);
    const [{ leasedNodes, cluster }] = await Promise.all([
      invokeInspection(stack, false),
      resumeAbandonedGroups(stack, inventory),
      removeStaleTags(stack, inventory),
    ]);
    if (leasedNodes) await reconcileNodes(stack, inventory, leasedNodes, cluster);
  } catch (error) {
    stack.log('warn', 'annotations or tags may remain', { error: getErrorMessage(error) });
  }
}
