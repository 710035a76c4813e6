// The Auto Scaling API over the simulated groups. Numbers and booleans arrive as strings.
import { randomUUID } from 'node:crypto';
import { countsAsCapacity, formatGroupArn, isInWarmPool, toTagMap } from './groups.ts';
import { buildTaggedTarget, getWildcardTarget } from './iam.ts';
import { getGlobalTimeout, LAUNCHING, TERMINATING } from './lifecycle-actions.ts';
import { AwsError, paginate } from './protocols.ts';

const PROCESSES = [
  'AddToLoadBalancer',
  'AlarmNotification',
  'AZRebalance',
  'HealthCheck',
  'InstanceRefresh',
  'Launch',
  'ReplaceUnhealthy',
  'ScheduledActions',
  'Terminate',
];

function validate(condition, message) {
  if (!condition) throw new AwsError('ValidationError', message);
}

function getPage(items, { MaxRecords = 50, NextToken }, maxRecordsLimit) {
  validate(MaxRecords <= maxRecordsLimit, `MaxRecords must be at most ${maxRecordsLimit}`);
  return paginate(items, MaxRecords, NextToken);
}

const describeLaunchTemplate = (group, version) => ({
  LaunchTemplateId: group.templateId,
  LaunchTemplateName: group.name,
  Version: version,
});

const describeInstance = (group, instance) => ({
  InstanceId: instance.id,
  InstanceType: 'm7g.large',
  AvailabilityZone: instance.zone,
  LifecycleState: instance.lifecycle,
  HealthStatus: instance.state === 'terminated' ? 'Unhealthy' : 'Healthy',
  LaunchTemplate: describeLaunchTemplate(group, instance.version),
  ProtectedFromScaleIn: Boolean(instance.protected),
  WeightedCapacity: group.weight,
});

const describeMembers = (group, predicate) =>
  [...group.members].filter(predicate).map((instance) => describeInstance(group, instance));

const describeWarmPool = ({ warmPool }) =>
  warmPool ? { MinSize: 0, PoolState: 'Stopped', InstanceReusePolicy: { ReuseOnScaleIn: true } } : undefined;

const describeGroup = (group) => ({
  AutoScalingGroupName: group.name,
  AutoScalingGroupARN: group.arn,
  CreatedTime: group.createdTime,
  MinSize: group.min,
  MaxSize: group.max,
  DesiredCapacity: group.desired,
  AvailabilityZones: group.zones,
  HealthCheckType: 'EC2',
  LaunchTemplate: describeLaunchTemplate(group, group.templateVersion ?? group.version),
  Instances: describeMembers(group, (instance) => !isInWarmPool(instance)),
  SuspendedProcesses: [...group.suspended].map((ProcessName) => ({ ProcessName })),
  Tags: [...group.tags.values()].map((tag) => ({ ResourceId: group.name, ResourceType: 'auto-scaling-group', ...tag })),
  WarmPoolConfiguration: describeWarmPool(group),
  InstanceLifecyclePolicy: group.retainOnAbandon
    ? { RetentionTriggers: { TerminateHookAbandon: 'retain' } }
    : undefined,
});

function createFilter({ Name, Values = [] }) {
  validate(Name.startsWith('tag:') || ['tag-key', 'tag-value'].includes(Name), `Filter type ${Name} is not correct`);
  return ({ tags }) =>
    tags.values().some(({ Key, Value }) => {
      if (Name === 'tag-key') return Values.includes(Key);
      return (Name === 'tag-value' || Name === `tag:${Key}`) && Values.includes(Value);
    });
}

function putHook({ hooks }, input) {
  const hook = { DefaultResult: 'ABANDON', HeartbeatTimeout: 3600, ...hooks.get(input.LifecycleHookName), ...input };
  validate(/^[\w/-]{1,255}$/.test(hook.LifecycleHookName ?? ''), 'LifecycleHookName is not valid');
  validate([LAUNCHING, TERMINATING].includes(hook.LifecycleTransition), 'LifecycleTransition is not valid');
  validate(['CONTINUE', 'ABANDON'].includes(hook.DefaultResult), 'DefaultResult must be CONTINUE or ABANDON');
  const timeout = Number(hook.HeartbeatTimeout);
  validate(Number.isInteger(timeout) && timeout >= 30 && timeout <= 7200, 'HeartbeatTimeout must be from 30 to 7200');
  validate((hook.NotificationMetadata ?? '').length <= 1023, 'NotificationMetadata is too long');
  if (hooks.size >= 50 && !hooks.has(hook.LifecycleHookName)) throw new AwsError('LimitExceeded', 'Too many hooks');
  hooks.set(hook.LifecycleHookName, { ...hook, GlobalTimeout: getGlobalTimeout(hook) });
}

export function createAutoScalingApi({ groups, instances, actions }) {
  // A deleted group has no tags, so a tag-conditioned policy denies the call before the service validates it.
  function buildTarget(name, requestedTags) {
    const group = groups.all.get(name);
    const arn = group?.arn ?? formatGroupArn(name, randomUUID());
    return buildTaggedTarget('autoscaling', arn, toTagMap(group?.tags.values() ?? []), requestedTags);
  }

  const defineReadOperation = (run) => ({ targets: getWildcardTarget, run });
  const defineGroupOperation = (apply) => ({
    targets: ({ AutoScalingGroupName }) => [buildTarget(AutoScalingGroupName)],
    run(input) {
      apply(groups.get(input.AutoScalingGroupName), input);
      return {};
    },
  });
  const defineTagOperation = (apply) => ({
    targets: ({ Tags }) =>
      Object.entries(Object.groupBy(Tags, ({ ResourceId }) => ResourceId)).map(([name, tags]) =>
        buildTarget(name, tags),
      ),
    run({ Tags }) {
      for (const tag of Tags) {
        validate(tag.ResourceType === 'auto-scaling-group', 'ResourceType must be auto-scaling-group');
        apply(groups.get(tag.ResourceId).tags, tag);
      }
      return {};
    },
  });
  const defineProcessOperation = (apply) =>
    defineGroupOperation((group, { ScalingProcesses = PROCESSES }) => {
      validate(
        ScalingProcesses.every((name) => PROCESSES.includes(name)),
        'Invalid scaling process',
      );
      for (const name of ScalingProcesses) apply(group.suspended, name);
      groups.reconcile(group);
    });

  function resizeGroup(group, { MinSize = group.min, MaxSize = group.max, DesiredCapacity }) {
    const [min, max] = [Number(MinSize), Number(MaxSize)];
    const desired = Number(DesiredCapacity ?? Math.min(max, Math.max(min, group.desired)));
    validate(
      min <= desired && desired <= max,
      `Desired capacity:${desired} must be between min size:${min} and max size:${max}`,
    );
    groups.reconcile(Object.assign(group, { min, max, desired }));
  }

  function getGroupByInstanceId(id) {
    const group = groups.findGroup(instances.all.get(id));
    validate(group, `Instance Id not found - No managed instance found for instance ID: ${id}`);
    return group;
  }

  function terminateInstance({ InstanceId, ShouldDecrementDesiredCapacity }) {
    validate(ShouldDecrementDesiredCapacity, 'ShouldDecrementDesiredCapacity is required');
    const group = getGroupByInstanceId(InstanceId);
    const instance = instances.get(InstanceId);
    if (countsAsCapacity(instance) && ShouldDecrementDesiredCapacity === 'true') {
      validate(
        group.desired > group.min,
        "Terminating instance without replacement will violate group's min size constraint.",
      );
      group.desired -= group.weight ?? 1;
    }
    if (instance.lifecycle === 'Terminating:Retained') groups.remove(instance);
    else if (!instance.lifecycle.includes('Terminating')) groups.beginTermination(instance);
    groups.reconcile(group);
    return { Activity: { ActivityId: randomUUID(), AutoScalingGroupName: group.name, StatusCode: 'InProgress' } };
  }

  return {
    DescribeAutoScalingGroups: defineReadOperation((input) => {
      const { AutoScalingGroupNames: names, Filters = [] } = input;
      validate(!names || names.length <= (input.MaxRecords ?? 50), 'The number of group names exceeds MaxRecords');
      const filters = [({ name }) => !names || names.includes(name), ...Filters.map(createFilter)];
      const matching = [...groups.all.values()].filter((group) => filters.every((predicate) => predicate(group)));
      const { items, next } = getPage(matching, input, 100);
      return { AutoScalingGroups: items.map(describeGroup), NextToken: next };
    }),
    DescribeAutoScalingInstances: defineReadOperation((input) => {
      const { InstanceIds: ids } = input;
      validate(!ids || ids.length <= 50, 'The number of instance ids that may be passed in is limited to 50');
      // Unlike the other operations, this one returns HealthStatus in upper case.
      const matching = [...groups.all.values()].flatMap((group) =>
        describeMembers(group, ({ id }) => !ids || ids.includes(id)).map((member) => ({
          ...member,
          AutoScalingGroupName: group.name,
          HealthStatus: member.HealthStatus.toUpperCase(),
        })),
      );
      const { items, next } = getPage(matching, input, 50);
      return { AutoScalingInstances: items, NextToken: next };
    }),
    DescribeLifecycleHooks: defineReadOperation(({ AutoScalingGroupName, LifecycleHookNames: names }) => {
      const hooks = [...groups.get(AutoScalingGroupName).hooks.values()];
      return { LifecycleHooks: hooks.filter(({ LifecycleHookName }) => !names || names.includes(LifecycleHookName)) };
    }),
    DescribeInstanceRefreshes: defineReadOperation((input) => {
      const { AutoScalingGroupName, InstanceRefreshIds: ids } = input;
      const { refreshes } = groups.get(AutoScalingGroupName);
      const matching = refreshes.filter(({ InstanceRefreshId }) => !ids || ids.includes(InstanceRefreshId));
      const { items, next } = getPage(matching, input, 100);
      return { InstanceRefreshes: items, NextToken: next };
    }),
    DescribeWarmPool: defineReadOperation((input) => {
      const group = groups.get(input.AutoScalingGroupName);
      const { items, next } = getPage(describeMembers(group, isInWarmPool), input, 50);
      return { WarmPoolConfiguration: describeWarmPool(group), Instances: items, NextToken: next };
    }),

    PutLifecycleHook: defineGroupOperation(putHook),
    DeleteLifecycleHook: defineGroupOperation((group, { LifecycleHookName }) => {
      validate(group.hooks.delete(LifecycleHookName), `No Lifecycle Hook found with name '${LifecycleHookName}'`);
      actions.completeForDeletedHook(group.name, LifecycleHookName);
    }),
    CompleteLifecycleAction: defineGroupOperation((_group, input) => actions.complete(input)),
    RecordLifecycleActionHeartbeat: defineGroupOperation((_group, input) => actions.heartbeat(input)),

    TerminateInstanceInAutoScalingGroup: {
      targets: ({ InstanceId }) => [buildTarget(getGroupByInstanceId(InstanceId).name)],
      run: terminateInstance,
    },
    SetDesiredCapacity: defineGroupOperation(resizeGroup),
    UpdateAutoScalingGroup: defineGroupOperation(resizeGroup),
    SuspendProcesses: defineProcessOperation((suspended, name) => suspended.add(name)),
    ResumeProcesses: defineProcessOperation((suspended, name) => suspended.delete(name)),
    SetInstanceProtection: defineGroupOperation((group, { InstanceIds, ProtectedFromScaleIn }) => {
      for (const id of InstanceIds) instances.get(id).protected = ProtectedFromScaleIn === 'true';
      groups.reconcile(group);
    }),
    DeleteAutoScalingGroup: defineGroupOperation((group, { ForceDelete }) => {
      if (group.members.size > 0 && ForceDelete !== 'true') {
        throw new AwsError('ResourceInUse', 'You cannot delete an AutoScalingGroup while there are instances in it.');
      }
      for (const instance of group.members) {
        actions.discardActions(instance.id, 'group-deleted');
        groups.remove(instance);
      }
      groups.all.delete(group.name);
    }),

    CreateOrUpdateTags: defineTagOperation((tags, { Key, Value = '', PropagateAtLaunch }) => {
      validate(PropagateAtLaunch, 'PropagateAtLaunch is required');
      validate(Key.length <= 128 && Value.length <= 256 && !Key.startsWith('aws:'), `The tag ${Key} is not valid`);
      tags.set(Key, { Key, Value, PropagateAtLaunch: PropagateAtLaunch === 'true' });
    }),
    DeleteTags: defineTagOperation((tags, { Key }) => tags.delete(Key)),
  };
}
