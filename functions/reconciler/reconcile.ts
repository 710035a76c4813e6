import pMap from 'p-map';
import { type Finding, isFailedFinding } from '../api/reports.ts';
import type { Stack } from '../drain/context.ts';
import { createAwsFinding } from '../messages/findings.ts';
import { type GroupWithHooks, reconcileHooks } from './enrollment.ts';
import { reconcileNodes, removeStaleTags, resumeAbandonedGroups } from './garbage-collection.ts';
import { checkGroups, checkInstanceTags, describeEnrolledInstances } from './group-health.ts';
import { checkClusterMatch, invokeInspection } from './health-check.ts';
import { AUTO_SCALING_CONCURRENCY, listGroupsWithHooks, readInventory } from './inventory.ts';
import { drainOrphanedLifecycleActions, drainStoppedInstances, restartSpotDrains } from './orphaned-instances.ts';
import { handleScheduledEvents } from './scheduled-events.ts';

/** Repairs whatever events and drains have missed, and resolves to the failed findings. One failed step skips no other. */
export async function reconcile(stack: Stack): Promise<Finding[]> {
  const stepFailures: Finding[] = [];
  const runStep = <Result>(operation: string, step: Promise<Result>) =>
    step.catch((error: unknown) => void stepFailures.push(createAwsFinding(operation, error)));

  const inspection = invokeInspection(stack, false);
  const groups = await runStep('describe the groups', listGroupsWithHooks(stack));
  const inventory = groups && (await runStep('list the drains', readInventory(stack, groups)));
  // These steps must not wait for a cluster that is slow to respond.
  if (inventory)
    await Promise.all([
      runStep('drain orphaned lifecycle actions', drainOrphanedLifecycleActions(stack, inventory)),
      runStep('drain stopped instances', drainStoppedInstances(stack, inventory)),
      runStep('restart Spot drains', restartSpotDrains(stack, inventory)),
      runStep('restore a retiring group', resumeAbandonedGroups(stack, inventory)),
      runStep('remove stale tags', removeStaleTags(stack, inventory)),
    ]);

  const { findings, leasedNodes, cluster } = await inspection;
  const mismatches =
    (groups && (await runStep('match the instances to nodes', checkClusterMatch(stack, groups, await inspection)))) ??
    [];
  // A node without a provider ID affects only itself, so the other nodes still get their hooks.
  const isHealthy = !findings.some((finding) => isFailedFinding(finding) && finding.layer !== 'nodes');
  const reconcileGroup = async (current: GroupWithHooks) =>
    (await runStep(`set the hooks of ${current.group.name}`, reconcileHooks(stack, current, isHealthy))) ?? current;
  const [reconciledGroups, sampledInstances = []] = await Promise.all([
    groups && pMap(groups, reconcileGroup, { concurrency: AUTO_SCALING_CONCURRENCY }),
    groups && runStep('describe the instances', describeEnrolledInstances(stack, groups, 1)),
    inventory && leasedNodes && runStep('update the nodes', reconcileNodes(stack, inventory, leasedNodes, cluster)),
    inventory &&
      isHealthy &&
      mismatches.length === 0 &&
      runStep('handle scheduled events', handleScheduledEvents(stack, inventory, cluster)),
  ]);

  const failures = [
    ...findings,
    ...mismatches,
    ...(reconciledGroups ? checkGroups(reconciledGroups, stack.settings) : []),
    ...checkInstanceTags(sampledInstances, stack.settings),
    ...stepFailures,
  ].filter(isFailedFinding);
  stack.addMetric('Unhealthy', Number(failures.length > 0));
  for (const { message, ...fields } of failures)
    stack.log('error', 'health check failed', { ...fields, finding: message });
  return failures;
}
