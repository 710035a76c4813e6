// The end-to-end tests rely on the simulated AWS to reject what AWS rejects.
import { AutoScaling } from '@aws-sdk/client-auto-scaling';
import { SFN } from '@aws-sdk/client-sfn';
import { Hash } from '@smithy/hash-node';
import { SignatureV4 } from '@smithy/signature-v4';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { createTempDirectory } from '../processes.ts';
import { startAws } from './aws.ts';
import { isAllowed } from './policy.ts';
import { synthesizeSampleStack } from './sample-stack.ts';

let aws, outputs, adminClient, roleClient, credentials, sfnClient;

beforeAll(async () => {
  aws = await startAws();
  outputs = await aws.deploy(synthesizeSampleStack(createTempDirectory('sample')), 'Sample');
  credentials = aws.lambda.getCredentials(outputs.FunctionName);
  adminClient = new AutoScaling(aws.clientConfig);
  roleClient = new AutoScaling({ ...aws.clientConfig, credentials });
  sfnClient = new SFN(aws.clientConfig);
});
afterEach(() => aws.reset());
afterAll(() => aws.stop());

/** Puts an instance in Terminating:Wait, and returns the input of CompleteLifecycleAction for it. */
async function createTerminatingInstance(team) {
  const [InstanceId] = aws.createGroup(team, { size: 1, tags: { team } });
  const hook = { AutoScalingGroupName: team, LifecycleHookName: 'drain' };
  await adminClient.putLifecycleHook({
    ...hook,
    LifecycleTransition: 'autoscaling:EC2_INSTANCE_TERMINATING',
    HeartbeatTimeout: 30,
  });
  await adminClient.terminateInstanceInAutoScalingGroup({ InstanceId, ShouldDecrementDesiredCapacity: true });
  return { ...hook, InstanceId, LifecycleActionResult: 'CONTINUE' };
}

async function createEksToken(cluster, { host = 'sts.us-east-1.amazonaws.com', query, ageMinutes = 0, ...keys } = {}) {
  const sha256 = Hash.bind(null, 'sha256');
  const signer = new SignatureV4({
    service: 'sts',
    region: aws.region,
    sha256,
    credentials: { ...credentials, ...keys },
  });
  const signed = await signer.presign(
    {
      method: 'GET',
      hostname: host,
      path: '/',
      headers: { host, 'x-k8s-aws-id': cluster },
      query: { Action: 'GetCallerIdentity', Version: '2011-06-15', ...query },
    },
    { expiresIn: 60, signingDate: new Date(Date.now() - ageMinutes * 60_000) },
  );
  return `k8s-aws-v1.${Buffer.from(`https://${host}/?${new URLSearchParams(signed.query)}`).toString('base64url')}`;
}

const startExecution = (name, input) =>
  sfnClient.startExecution({ stateMachineArn: outputs.MachineArn, name, input: JSON.stringify(input) });

test('IAM evaluates the policy of a role against the tags of the target resource', async () => {
  await roleClient.completeLifecycleAction(await createTerminatingInstance('ours'));
  const otherTeamRequest = await createTerminatingInstance('theirs');
  await expect(roleClient.completeLifecycleAction(otherTeamRequest)).rejects.toMatchObject({ name: 'AccessDenied' });
  await expect(roleClient.describeAutoScalingGroups({})).rejects.toMatchObject({ name: 'AccessDenied' });
  expect(aws.deniedCalls).toHaveLength(2);
  expect(aws.getInstance(otherTeamRequest.InstanceId)).toMatchObject({
    state: 'running',
    lifecycle: 'Terminating:Wait',
  });
});

test('an unsupported policy condition throws', () => {
  const statement = {
    Effect: 'Allow',
    Action: '*',
    Resource: '*',
    Condition: { DateLessThan: { 'aws:TagKeys': '1' } },
  };
  expect(() => isAllowed([statement], 'ec2:CreateTags', '*')).toThrow('DateLessThan');
});

test('only an unexpired, well-formed token that the role signed for this cluster is accepted', async () => {
  aws.registerCluster('prod', {});
  aws.registerCluster('other', {});
  expect(aws.authenticate(await createEksToken('prod', { ageMinutes: 14 }))).toMatchObject({ groups: ['echo'] });
  expect(aws.authenticate(await createEksToken('other'))).toBeUndefined();
  expect(aws.authenticate(await createEksToken('other'), 'other'), 'no access entry').toBeUndefined();
  for (const defect of [
    { ageMinutes: 16 },
    { secretAccessKey: 'wrong' },
    { query: { Extra: '1' } },
    { host: 'localhost' },
  ]) {
    expect(aws.authenticate(await createEksToken('prod', defect)), JSON.stringify(defect)).toBeUndefined();
  }
});

test('a lifecycle action is delivered through the EventBridge rules, and can be completed once', async () => {
  await createTerminatingInstance('theirs');
  const request = await createTerminatingInstance('ours');
  await expect
    .poll(() => aws.lambda.invocations.map(({ payload }) => payload.detail.EC2InstanceId))
    .toEqual([request.InstanceId]);
  await adminClient.completeLifecycleAction(request);
  await expect(adminClient.completeLifecycleAction(request)).rejects.toMatchObject({
    name: 'ValidationError',
    message: `No active Lifecycle Action found with instance ID ${request.InstanceId}`,
  });
  expect(await aws.waitForLifecycleCompletion(request.InstanceId)).toMatchObject({
    endedBy: 'call',
    completeCallCount: 2,
  });
  expect(aws.getInstance(request.InstanceId).state).toBe('terminated');
});

test('HeartbeatTimeout ends a lifecycle action with the DefaultResult', async () => {
  aws.hookScale = 0.02;
  const action = await aws.waitForLifecycleCompletion((await createTerminatingInstance('theirs')).InstanceId);
  expect(action).toMatchObject({ endedBy: 'timer', result: 'ABANDON' });
  expect(action.endedAt - action.startedAt).toBeGreaterThan(550);
});

test('an execution name can be repeated only with the same input, and only while it runs', async () => {
  const { executionArn } = await startExecution('once', { seconds: 600 });
  expect(await startExecution('once', { seconds: 600 })).toMatchObject({ executionArn });
  await expect(startExecution('once', { seconds: 1 })).rejects.toMatchObject({ name: 'ExecutionAlreadyExists' });
  await sfnClient.stopExecution({ executionArn });
  await expect(startExecution('once', { seconds: 600 })).rejects.toMatchObject({ name: 'ExecutionAlreadyExists' });
  await expect(startExecution('a/b', {})).rejects.toMatchObject({ name: 'InvalidName' });
});

test.each([
  [{}, { status: 'SUCCEEDED', states: ['Pause', 'Echo'], historyEvents: 9 }],
  [{ bytes: 300_000 }, { status: 'FAILED', error: 'States.DataLimitExceeded' }],
  [{ sleepMs: 60_000 }, { status: 'FAILED', error: 'Sandbox.Timedout' }],
])('a task given %j ends as %j', async (input, expectedResult) => {
  const { executionArn } = await startExecution('task', { seconds: 0, ...input });
  expect(await aws.waitForExecution(executionArn)).toMatchObject(expectedResult);
});

test('deleting the stack sends Delete to its custom resource', async () => {
  await aws.destroy('Sample');
  expect(aws.lambda.invocations).toMatchObject([{ payload: { RequestType: 'Delete', PhysicalResourceId: 'sample' } }]);
});
