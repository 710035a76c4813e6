import { CfnJson, Stack, Token } from 'aws-cdk-lib';
import { PolicyStatement } from 'aws-cdk-lib/aws-iam';
import type { Construct } from 'constructs';
import { type ControlSettings, EVENT_SOURCE } from '../functions/api/settings.ts';
import {
  CLUSTER_NAME_TAGS,
  COMMAND_TAG,
  getClusterTagKey,
  NOTIFIED_TAG,
  RETIRING_TAG,
  WINDOW_TAG_PREFIX,
} from '../functions/api/tags.ts';
import type { MachineArns } from './state-machines.ts';

type Conditions = Record<string, unknown>;

const allowActions = (actions: string[], resources: string[], conditions?: Conditions) =>
  new PolicyStatement({ actions, resources, conditions });

/** Without the Null test, a DeleteTags call that names no key, and so deletes every tag, would pass. */
const restrictTagKeys = (keys: string[]): Conditions => ({
  'ForAllValues:StringLike': { 'aws:TagKeys': keys },
  Null: { 'aws:TagKeys': 'false' },
});

function scopeToCluster(scope: Construct, { cluster }: ControlSettings) {
  const stack = Stack.of(scope);
  const tagCondition = { [`aws:ResourceTag/${getClusterTagKey(cluster)}`]: '*' };
  // A template's keys are literal, so a cluster name that is an unresolved token needs CfnJson.
  const getDeferredCondition = () =>
    scope.node.tryFindChild('ClusterTag') ?? new CfnJson(scope, 'ClusterTag', { value: tagCondition });
  const memberships: Conditions[] = [
    { StringLike: Token.isUnresolved(cluster) ? getDeferredCondition() : tagCondition },
    ...CLUSTER_NAME_TAGS.map((key) => ({ StringEquals: { [`aws:ResourceTag/${key}`]: cluster } })),
  ];
  /** One statement for each cluster membership tag, because IAM conditions have no "or". */
  const allowOn =
    (resource: string) =>
    (actions: string[], conditions: Conditions = {}) =>
      memberships.map((membership) => allowActions(actions, [resource], { ...conditions, ...membership }));
  const allowOnGroups = allowOn(
    `arn:${stack.partition}:autoscaling:${stack.region}:${stack.account}:autoScalingGroup:*:autoScalingGroupName/*`,
  );
  const allowOnInstances = allowOn(stack.formatArn({ service: 'ec2', resource: 'instance', resourceName: '*' }));
  return { allowOnGroups, allowOnInstances };
}

const INSTANCE_TAG_KEYS = [COMMAND_TAG, `${WINDOW_TAG_PREFIX}*`];

/** The permissions of `control`. Write actions require the cluster's tag; Describe calls cannot be scoped. */
export function createControlStatements(
  scope: Construct,
  settings: ControlSettings,
  machines: MachineArns[],
): PolicyStatement[] {
  const stack = Stack.of(scope);
  const { allowOnGroups, allowOnInstances } = scopeToCluster(scope, settings);
  const formatArn = (service: string, resource: string, resourceName: string) =>
    stack.formatArn({ service, resource, resourceName });
  return [
    allowActions(
      [
        'autoscaling:DescribeAutoScalingGroups',
        'autoscaling:DescribeAutoScalingInstances',
        'autoscaling:DescribeInstanceRefreshes',
        'autoscaling:DescribeLifecycleHooks',
        'autoscaling:DescribeWarmPool',
        'ec2:DescribeInstances',
        'ec2:DescribeInstanceStatus',
        'lambda:GetAccountSettings',
      ],
      ['*'],
    ),
    ...allowOnGroups([
      'autoscaling:CompleteLifecycleAction',
      'autoscaling:RecordLifecycleActionHeartbeat',
      'autoscaling:PutLifecycleHook',
      'autoscaling:DeleteLifecycleHook',
      'autoscaling:TerminateInstanceInAutoScalingGroup',
      'autoscaling:UpdateAutoScalingGroup',
      'autoscaling:SuspendProcesses',
      'autoscaling:ResumeProcesses',
    ]),
    ...allowOnGroups(['autoscaling:CreateOrUpdateTags', 'autoscaling:DeleteTags'], restrictTagKeys([RETIRING_TAG])),
    ...allowOnInstances(['ec2:RebootInstances']),
    ...allowOnInstances(['ec2:CreateTags', 'ec2:DeleteTags'], restrictTagKeys([...INSTANCE_TAG_KEYS, NOTIFIED_TAG])),
    allowActions(['states:StartExecution'], [settings.drainMachineArn, settings.recoveryMachineArn]),
    allowActions(
      ['states:ListExecutions'],
      machines.map(({ machineArn }) => machineArn),
    ),
    allowActions(
      ['states:DescribeExecution', 'states:StopExecution'],
      machines.map(({ executionsArn }) => executionsArn),
    ),
    allowActions(['lambda:InvokeFunction'], [settings.clusterFunctionArn]),
    allowActions(['events:PutEvents'], [formatArn('events', 'event-bus', 'default')], {
      StringEquals: { 'events:source': EVENT_SOURCE },
    }),
    allowActions(
      ['events:DescribeRule', 'events:DisableRule'],
      [formatArn('events', 'rule', settings.reconcilerRuleName)],
    ),
    ...(settings.kubeconfigSecret
      ? []
      : [allowActions(['eks:DescribeCluster'], [formatArn('eks', 'cluster', settings.cluster)])]),
  ];
}

/** The permissions that the CLI needs with `--stack`, to start and follow rollouts and to send operator commands. */
export function createOperatorStatements(
  scope: Construct,
  settings: ControlSettings,
  machines: MachineArns[],
): PolicyStatement[] {
  const { allowOnGroups, allowOnInstances } = scopeToCluster(scope, settings);
  return [
    allowActions(['cloudformation:DescribeStacks'], [Stack.of(scope).stackId]),
    allowActions(
      ['states:StartExecution', 'states:ListExecutions'],
      machines.map(({ machineArn }) => machineArn),
    ),
    allowActions(
      ['states:DescribeExecution', 'states:GetExecutionHistory'],
      machines.map(({ executionsArn }) => executionsArn),
    ),
    allowActions(['ec2:DescribeInstances'], ['*']),
    ...allowOnInstances(['ec2:CreateTags'], restrictTagKeys(INSTANCE_TAG_KEYS)),
    ...allowOnGroups(['autoscaling:CompleteLifecycleAction']),
  ];
}
