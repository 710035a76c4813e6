import pMap from 'p-map';
import { formatExecutionArn, getExecutionName, parseAutomaticName } from '../api/execution-ids.ts';
import type { Trigger } from '../api/options.ts';
import { INSTANCE_TAGS } from '../api/tags.ts';
import type { Stack } from '../drain/context.ts';
import { hasClusterTag, listClusterGroups } from '../drain/group-policy.ts';
import type { GroupInstance } from '../model/auto-scaling-group.ts';
import type { Instance } from '../model/instance.ts';
import { type GroupWithHooks, isEnrolled } from './enrollment.ts';

/** Auto Scaling has one rate limit for the whole account. */
export const AUTO_SCALING_CONCURRENCY = 4;

/** The cluster's Auto Scaling groups and the stack's executions, as one reconciliation has read them. */
export interface Inventory {
  /** Each group's `instances` include those of its warm pool. */
  groups: GroupWithHooks[];
  enrolledGroups: GroupWithHooks[];
  /** By instance ID, as is `taggedInstances`. */
  groupInstances: Map<string, GroupInstance>;
  /** The cluster's instances that have a tag of Spillway's. */
  taggedInstances: Map<string, Instance>;
  hasRunningDrain(instanceId: string, trigger: Trigger): boolean;
  /** Those of `ids` that are executions of this stack and are known to have closed. */
  filterClosed(ids: string[]): Promise<Set<string>>;
  /** The stack is being deleted, so no reconciliation follows. */
  isFinal: boolean;
}

export const listGroupsWithHooks = async ({ account, settings }: Stack): Promise<GroupWithHooks[]> =>
  pMap(
    await listClusterGroups(account, settings),
    async (group) => ({ group, hooks: await account.listLifecycleHooks(group.name) }),
    { concurrency: AUTO_SCALING_CONCURRENCY },
  );

export async function listRunningExecutions({ stepFunctions, settings }: Stack): Promise<string[]> {
  return (
    await Promise.all([settings.rolloutMachineArn, settings.drainMachineArn].map(stepFunctions.listRunningArns))
  ).flat();
}

export async function readInventory(
  stack: Stack,
  clusterGroups: GroupWithHooks[],
  isFinal = false,
): Promise<Inventory> {
  const { account, stepFunctions, settings } = stack;
  const addWarmPool = async ({ group, hooks }: GroupWithHooks) => ({
    hooks,
    group: group.hasWarmPool
      ? { ...group, instances: [...group.instances, ...(await account.listWarmPoolInstances(group.name))] }
      : group,
  });
  const [groups, taggedInstances, runningArns] = await Promise.all([
    Promise.all(clusterGroups.map(addWarmPool)),
    account.listInstancesByTagKey(INSTANCE_TAGS),
    listRunningExecutions(stack),
  ]);
  const running = new Set(runningArns);
  const runningDrains = runningArns.flatMap((arn) => parseAutomaticName(getExecutionName(arn)) ?? []);
  const isOwnExecution = (id: string) =>
    [settings.drainMachineArn, settings.rolloutMachineArn].some((machineArn) =>
      id.startsWith(formatExecutionArn(machineArn, '')),
    );
  return {
    groups,
    enrolledGroups: groups.filter(({ group }) => isEnrolled(group, settings)),
    groupInstances: new Map(groups.flatMap(({ group }) => group.instances.map((instance) => [instance.id, instance]))),
    taggedInstances: new Map(
      taggedInstances.filter(({ tags }) => hasClusterTag(tags, settings)).map((instance) => [instance.id, instance]),
    ),
    isFinal,
    hasRunningDrain: (instanceId, trigger) =>
      runningDrains.some((drain) => drain.instanceId === instanceId && drain.trigger === trigger),
    async filterClosed(ids) {
      const closed = new Set<string>();
      // The list may omit an execution that has just started, or include one that the teardown has just stopped.
      for (const id of new Set(ids))
        if (
          (isFinal || !running.has(id)) &&
          isOwnExecution(id) &&
          (await stepFunctions.describeExecution(id))?.status !== 'RUNNING'
        )
          closed.add(id);
      return closed;
    },
  };
}
