// The deployed functions' bundles and event validation, and the IAM permissions of their roles and of an operator.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { AutoScaling } from '@aws-sdk/client-auto-scaling';
import { EC2 } from '@aws-sdk/client-ec2';
import { Lambda } from '@aws-sdk/client-lambda';
import { SFN } from '@aws-sdk/client-sfn';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { startAws } from '../testenv/aws/aws.ts';
import { repositoryRoot } from '../testenv/processes.ts';
import { runApp } from './templates.ts';

let aws, outputs;
beforeAll(async () => {
  aws = await startAws();
  outputs = await aws.deploy(await runApp(join(repositoryRoot, 'docs/examples/existing-cluster.ts')), 'Drainer');
});
afterEach(() => aws.reset());
afterAll(() => aws.stop());

const findResource = (type, logicalIdPart) =>
  aws.listResources(type).find(({ logicalId }) => logicalId.includes(logicalIdPart));
const getRoleClientConfig = (logicalIdPart) => ({
  ...aws.clientConfig,
  credentials: aws.assumeRole(findResource('AWS::IAM::Role', logicalIdPart).arn),
});
const createClusterInstance = (cluster) =>
  aws.createGroup(cluster, { tags: { [`kubernetes.io/cluster/${cluster}`]: 'owned' } })[0];

/** A validation error means that IAM allowed the call. A network or server error means nothing, and is rethrown. */
async function isAuthorized(call) {
  try {
    await call;
  } catch (error) {
    if (/AccessDenied|Unauthorized/.test(error.name)) return false;
    if (error.$metadata?.httpStatusCode !== 400) throw error;
  }
  return true;
}
const checkAuthorizations = (calls) => Promise.all(calls.map(isAuthorized));

function checkMutatingCalls(config, AutoScalingGroupName, instanceId) {
  const [autoScaling, ec2] = [new AutoScaling(config), new EC2(config)];
  const hook = { AutoScalingGroupName, LifecycleHookName: 'hook' };
  return checkAuthorizations([
    autoScaling.completeLifecycleAction({ ...hook, InstanceId: instanceId, LifecycleActionResult: 'CONTINUE' }),
    ec2.createTags({ Resources: [instanceId], Tags: [{ Key: 'spillway/order', Value: 'cancel' }] }),
    autoScaling.putLifecycleHook({ ...hook, LifecycleTransition: 'autoscaling:EC2_INSTANCE_TERMINATING' }),
    autoScaling.updateAutoScalingGroup({ AutoScalingGroupName, MaxSize: 5 }),
    autoScaling.terminateInstanceInAutoScalingGroup({ InstanceId: instanceId, ShouldDecrementDesiredCapacity: false }),
    ec2.rebootInstances({ InstanceIds: [instanceId] }),
  ]);
}

test.each([
  ['ControlRole', 'prod', [true, true, true, true, true, true]],
  ['ControlRole', 'prod-2', [false, false, false, false, false, false]],
  ['ClusterRole', 'prod', [false, false, false, false, false, false]],
  ['Operator', 'prod', [true, true, false, false, false, false]],
  ['Operator', 'prod-2', [false, false, false, false, false, false]],
])('IAM decides the mutating calls of %s on a group of cluster %s as %j', async (role, cluster, expected) => {
  expect(await checkMutatingCalls(getRoleClientConfig(role), cluster, createClusterInstance(cluster))).toEqual(
    expected,
  );
});

test('the control role cannot write the spillway/cluster tag or delete all tags', async () => {
  const ec2 = new EC2(getRoleClientConfig('ControlRole'));
  const [ownInstanceId, foreignInstanceId] = ['prod', 'other'].map(createClusterInstance);
  const Tags = [{ Key: 'spillway/cluster', Value: 'prod' }];
  expect(
    await checkAuthorizations([
      ec2.createTags({ Resources: [foreignInstanceId], Tags }),
      ec2.createTags({ Resources: [ownInstanceId], Tags }),
      ec2.deleteTags({ Resources: [ownInstanceId] }),
    ]),
  ).toEqual([false, false, false]);
});

test('grantStart allows starting executions, reading their history and invoking only the control function', async () => {
  const [sfn, lambda] = [new SFN(getRoleClientConfig('Operator')), new Lambda(getRoleClientConfig('Operator'))];
  const [, stateMachineArn] = Object.entries(outputs).find(([key]) => key.includes('RolloutMachineArn'));
  const { executionArn } = await sfn.startExecution({ stateMachineArn });
  const invokeFunction = (logicalIdPart) =>
    lambda.invoke({ FunctionName: findResource('AWS::Lambda::Function', logicalIdPart).name, Payload: '{}' });
  expect(
    await checkAuthorizations([
      sfn.getExecutionHistory({ executionArn }),
      invokeFunction('Control'),
      invokeFunction('ClusterHandler'),
    ]),
  ).toEqual([true, true, false]);
});

const LIFECYCLE_EVENT = { 'detail-type': 'EC2 Instance-terminate Lifecycle Action', time: '2027-01-01T00:00:00Z' };
test.each([
  ['Control', null, /^the event's detail-type: /],
  ['Control', 'text', /^the event's detail-type: /],
  ['Control', { 'detail-type': 'Something else' }, /^the event's detail-type: /],
  ['Control', LIFECYCLE_EVENT, /^detail: /],
  [
    'Control',
    { ...LIFECYCLE_EVENT, detail: { EC2InstanceId: 'a\nb' } },
    /^detail.EC2InstanceId: expected an instance ID/,
  ],
  ['Control', { task: 'constructor' }, /no known task/],
  ['Control', { task: 'ResolveRequest' }, /ResolveRequest has no input/],
  ['Control', { RequestType: 'Delete' }, /^ResponseURL: /],
  ['ClusterHandler', {}, /no known task/],
  ['ClusterHandler', { task: 'Evict' }, /Evict has no input/],
])('%s rejects the event %j with a one-line error', async (logicalIdPart, event, expectedMessage) => {
  const FunctionName = findResource('AWS::Lambda::Function', logicalIdPart).name;
  const { Payload } = await new Lambda(aws.clientConfig).invoke({ FunctionName, Payload: JSON.stringify(event) });
  const { errorType, errorMessage } = JSON.parse(Payload.transformToString());
  expect(errorMessage).toMatch(expectedMessage);
  expect([errorType, errorMessage]).toEqual(['InvalidInput', expect.stringMatching(/^.{1,300}\. Fix: .+$/)]);
  expect(aws.calls.filter(({ principal }) => principal !== 'admin')).toEqual([]);
});

test('only the control bundle has an Auto Scaling client, and only the cluster bundle has a Kubernetes client', () => {
  const findClientSymbols = (bundleName) => {
    const directory = join(repositoryRoot, 'dist/functions', bundleName);
    const code = readdirSync(directory)
      .map((file) => readFileSync(join(directory, file), 'utf8'))
      .join();
    return ['LifecycleActionResult', 'application/merge-patch+json'].filter((symbol) => code.includes(symbol));
  };
  expect([findClientSymbols('control'), findClientSymbols('cluster')]).toEqual([
    ['LifecycleActionResult'],
    ['application/merge-patch+json'],
  ]);
});
