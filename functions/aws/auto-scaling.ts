import * as sdk from '@aws-sdk/client-auto-scaling';
import { SECOND_MS } from '../api/duration.ts';
import type {
  AutoScalingGroup,
  GroupInstance,
  InstanceRefresh,
  LifecycleAction,
  LifecycleHook,
} from '../model/auto-scaling-group.ts';
import { collectItems, convertTags } from './sdk.ts';

const TRANSITIONS = { terminate: 'autoscaling:EC2_INSTANCE_TERMINATING', launch: 'autoscaling:EC2_INSTANCE_LAUNCHING' };

const formatTemplate = (template?: sdk.LaunchTemplateSpecification) =>
  template && `${template.LaunchTemplateId}:${template.Version}`;

const getConfiguredTemplate = (source?: Pick<sdk.AutoScalingGroup, 'LaunchTemplate' | 'MixedInstancesPolicy'>) =>
  formatTemplate(source?.LaunchTemplate ?? source?.MixedInstancesPolicy?.LaunchTemplate?.LaunchTemplateSpecification);

const convertInstance = (instance: sdk.Instance): GroupInstance => ({
  id: instance.InstanceId ?? '',
  lifecycleState: instance.LifecycleState ?? '',
  weightedCapacity: Number(instance.WeightedCapacity ?? 1),
  protectedFromScaleIn: instance.ProtectedFromScaleIn === true,
  launchTemplate: formatTemplate(instance.LaunchTemplate),
});

const convertGroup = (group: sdk.AutoScalingGroup): AutoScalingGroup => ({
  name: group.AutoScalingGroupName ?? '',
  tags: convertTags(group.Tags),
  minSize: group.MinSize ?? 0,
  maxSize: group.MaxSize ?? 0,
  desiredCapacity: group.DesiredCapacity ?? 0,
  launchSuspended: group.SuspendedProcesses?.some(({ ProcessName }) => ProcessName === 'Launch') === true,
  hasWarmPool: group.WarmPoolConfiguration !== undefined,
  operatorPrincipal: group.Operator?.Principal,
  launchTemplate: getConfiguredTemplate(group),
  instances: group.Instances?.map(convertInstance) ?? [],
});

const convertHook = (hook: sdk.LifecycleHook): LifecycleHook => ({
  name: hook.LifecycleHookName ?? '',
  transition: hook.LifecycleTransition === TRANSITIONS.launch ? 'launch' : 'terminate',
  heartbeatTimeoutMs: (hook.HeartbeatTimeout ?? 0) * SECOND_MS,
  defaultResult: hook.DefaultResult ?? '',
});

/**
 * Resolves to false if the lifecycle action has already ended. The API models no exception for that, and does not
 * document its error for a deleted group or hook, so "not found" counts too.
 */
async function tolerateEndedAction(request: Promise<unknown>): Promise<boolean> {
  try {
    await request;
    return true;
  } catch (error) {
    const { name, message } = error as Error;
    if (name === 'ValidationError' && /No active Lifecycle Action|not found|No Lifecycle Hook/i.test(message))
      return false;
    throw error;
  }
}

const formatActionInput = ({ groupName, hookName, instanceId }: LifecycleAction) => ({
  AutoScalingGroupName: groupName,
  LifecycleHookName: hookName,
  InstanceId: instanceId,
});

const formatGroupTag = (ResourceId: string, Key: string) => ({ ResourceId, ResourceType: 'auto-scaling-group', Key });

export function createAutoScalingApi(client: sdk.AutoScalingClient) {
  const describeGroups = (input: sdk.DescribeAutoScalingGroupsCommandInput) =>
    collectItems(sdk.paginateDescribeAutoScalingGroups({ client, pageSize: 100 }, input), (page) =>
      page.AutoScalingGroups?.map(convertGroup),
    );

  return {
    describeGroup: async (name: string): Promise<AutoScalingGroup | undefined> =>
      (await describeGroups({ AutoScalingGroupNames: [name] }))[0],
    listGroupsByTag: (key: string, value?: string) =>
      describeGroups({
        Filters: [value === undefined ? { Name: 'tag-key', Values: [key] } : { Name: `tag:${key}`, Values: [value] }],
      }),
    listWarmPoolInstances: (AutoScalingGroupName: string) =>
      collectItems(sdk.paginateDescribeWarmPool({ client }, { AutoScalingGroupName }), (page) =>
        page.Instances?.map(convertInstance),
      ),

    async describeMembership(instanceId: string): Promise<{ groupName: string; lifecycleState: string } | undefined> {
      const command = new sdk.DescribeAutoScalingInstancesCommand({ InstanceIds: [instanceId] });
      const [instance] = (await client.send(command)).AutoScalingInstances ?? [];
      return (
        instance && { groupName: instance.AutoScalingGroupName ?? '', lifecycleState: instance.LifecycleState ?? '' }
      );
    },

    /** The API lists the newest refresh first. */
    async findActiveRefresh(group: AutoScalingGroup): Promise<InstanceRefresh | undefined> {
      const command = new sdk.DescribeInstanceRefreshesCommand({ AutoScalingGroupName: group.name, MaxRecords: 1 });
      const [refresh] = (await client.send(command)).InstanceRefreshes ?? [];
      if (refresh?.Status !== 'InProgress' && refresh?.Status !== 'Pending') return undefined;
      return {
        // A Pending refresh has no StartTime, and will replace every current instance.
        startedAt: refresh.StartTime?.getTime() ?? Infinity,
        skippedLaunchTemplate: refresh.Preferences?.SkipMatching
          ? (getConfiguredTemplate(refresh.DesiredConfiguration) ?? group.launchTemplate)
          : undefined,
      };
    },

    /** Terminates through the group, so that its lifecycle hooks run and it launches a replacement. */
    terminateInstance: (InstanceId: string) =>
      client.send(
        new sdk.TerminateInstanceInAutoScalingGroupCommand({ InstanceId, ShouldDecrementDesiredCapacity: false }),
      ),
    resizeGroup: (
      AutoScalingGroupName: string,
      size: { MinSize?: number; MaxSize?: number; DesiredCapacity?: number },
    ) => client.send(new sdk.UpdateAutoScalingGroupCommand({ AutoScalingGroupName, ...size })),
    suspendLaunch: (AutoScalingGroupName: string) =>
      client.send(new sdk.SuspendProcessesCommand({ AutoScalingGroupName, ScalingProcesses: ['Launch'] })),
    resumeLaunch: (AutoScalingGroupName: string) =>
      client.send(new sdk.ResumeProcessesCommand({ AutoScalingGroupName, ScalingProcesses: ['Launch'] })),
    tagGroup: (name: string, key: string, Value: string) =>
      client.send(
        new sdk.CreateOrUpdateTagsCommand({
          Tags: [{ ...formatGroupTag(name, key), Value, PropagateAtLaunch: false }],
        }),
      ),
    untagGroup: (name: string, key: string) =>
      client.send(new sdk.DeleteTagsCommand({ Tags: [formatGroupTag(name, key)] })),

    async listLifecycleHooks(AutoScalingGroupName: string): Promise<LifecycleHook[]> {
      const { LifecycleHooks = [] } = await client.send(
        new sdk.DescribeLifecycleHooksCommand({ AutoScalingGroupName }),
      );
      return LifecycleHooks.map(convertHook);
    },
    putLifecycleHook: (AutoScalingGroupName: string, hook: LifecycleHook) =>
      client.send(
        new sdk.PutLifecycleHookCommand({
          AutoScalingGroupName,
          LifecycleHookName: hook.name,
          LifecycleTransition: TRANSITIONS[hook.transition],
          HeartbeatTimeout: hook.heartbeatTimeoutMs / SECOND_MS,
          DefaultResult: hook.defaultResult,
        }),
      ),
    deleteLifecycleHook: (AutoScalingGroupName: string, LifecycleHookName: string) =>
      tolerateEndedAction(client.send(new sdk.DeleteLifecycleHookCommand({ AutoScalingGroupName, LifecycleHookName }))),
    recordHeartbeat: (action: LifecycleAction) =>
      tolerateEndedAction(client.send(new sdk.RecordLifecycleActionHeartbeatCommand(formatActionInput(action)))),
    completeLifecycleAction: (action: LifecycleAction, LifecycleActionResult: 'CONTINUE' | 'ABANDON' = 'CONTINUE') =>
      tolerateEndedAction(
        client.send(new sdk.CompleteLifecycleActionCommand({ ...formatActionInput(action), LifecycleActionResult })),
      ),
  };
}
