// Stack updates, a stack for a cluster that is not EKS, and stack deletion.
import { readFileSync } from 'node:fs';
import { CreateSecretCommand, PutSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { expect, test } from 'vitest';
import { CLUSTER_NAME, STACK_NAME, synthesizeApp } from '../testenv/environment.ts';
import { waitUntil } from '../testenv/processes.ts';
import { HOOK_NAME, isHookEvent, useAutoScalingFixture } from './auto-scaling-fixture.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import { describeGroup, listCordonedNodes } from './manual-drain-fixture.ts';

const env = useTestEnvironment({ aws: {} });
const asg = useAutoScalingFixture(env);
let defaultAssembly;
const deployDefaultStack = async () =>
  env.aws.deploy((defaultAssembly ??= await synthesizeApp({ clusters: [{ name: CLUSTER_NAME }] })), STACK_NAME);
const getSpillwayTagKeys = (instanceId) =>
  Object.keys(env.aws.getInstance(instanceId).tags).filter((key) => key.startsWith('spillway/'));

/** Simulates a Delete request whose earlier invocations have already waited for 50 minutes. */
const expireTeardownTimeout = () =>
  env.aws.lambda.intercept(({ payload }) => {
    if (payload.RequestType === 'Delete') payload.teardownStartedAt = Date.now() - 50 * 60_000;
  });

test('a stack update keeps the deadline of a running drain, and applies the new groups and timeout', async () => {
  await deployDefaultStack();
  const instanceId = await asg.createPdbBlockedNode();
  await env.createGroup('eks-batch-1a2b', [], { tags: { 'eks:nodegroup-name': 'batch' } });
  await env.createGroup('spot-a', []);
  await env.createGroup('unlisted', []);
  const checkInvariants = await env.watchInvariants('a');
  env.aws.waitScale = 0.3;
  await asg.scaleInUntilBlocked(instanceId);

  await env.deployStack({ groups: ['spot-*', 'batch'], overrides: { 'spot-*': { timeout: '5m' } } });
  expect(['eks-batch-1a2b', 'unlisted'].map(asg.getHookNames)).toEqual([[HOOK_NAME], []]);
  expect(env.aws.getLifecycleHooks('spot-a')).toMatchObject([{ HeartbeatTimeout: '360' }]);
  expect(asg.getHookNames('workers'), 'an instance is still in Terminating:Wait').toEqual([HOOK_NAME]);
  await asg.relaxPdb();
  const { report, name } = await env.waitForDrain(instanceId);
  await env.aws.runScheduledRules();

  await checkInvariants();
  const deadlines = env.aws.lambda.invocations.flatMap(({ payload }) => payload.input?.window?.deadline ?? []);
  expect([report.outcome, name, new Set(deadlines).size]).toEqual(['disrupted', `${instanceId}-hook-1`, 1]);
  expect(asg.getHookNames('workers')).toEqual([]);
});

test('a cluster that is not EKS is drained with the kubeconfig in a Secrets Manager secret', async () => {
  const secrets = new SecretsManagerClient(env.aws.clientConfig);
  const { ARN } = await secrets.send(new CreateSecretCommand({ Name: 'kubeconfig', SecretString: 'users: [' }));
  env.aws.unregisterCluster(CLUSTER_NAME);
  await env.deployStack({ kubeconfigSecret: ARN });
  const instanceId = await asg.createDrainableNode();
  const checkInvariants = await env.watchInvariants('a');
  const doctorResult = await env.runCli(['doctor', '--stack', STACK_NAME]);
  expect(doctorResult.stdout).toMatch(/fail {2}identity: the secret is not a kubeconfig.*\n +fix: check it with/);

  await secrets.send(new PutSecretValueCommand({ SecretId: ARN, SecretString: readFileSync(env.kubeconfig, 'utf8') }));
  await env.aws.runScheduledRules();
  await env.scaleIn(instanceId);
  const { report } = await env.waitForDrain(instanceId);

  await checkInvariants();
  expect(report).toMatchObject({ outcome: 'clean', moved: 1 });
  expect(env.aws.listResources('AWS::EKS::AccessEntry')).toEqual([]);
});

test('stack deletion waits for a running drain, and leaves no lifecycle hook, node drain state or tag', async () => {
  await deployDefaultStack();
  const instanceId = await asg.createPdbBlockedNode();
  const [warmPoolId, outdatedId] = await env.createGroup('pool', ['c', 'd']);
  const checkInvariants = await env.watchInvariants('a', 'c', 'd');
  env.aws.returnToWarmPool(warmPoolId);
  await env.waitForDrain(warmPoolId);
  env.aws.setInstanceRefresh('pool', { status: 'InProgress' });
  await env.aws.runScheduledRules();
  expect(await asg.getTaintKeys('d')).toEqual(['spillway/leaving']);
  await asg.scaleInUntilBlocked(instanceId);

  const stackDeletion = env.aws.destroy(STACK_NAME);
  await waitUntil('the reconciler rule to be disabled', () =>
    env.aws.calls.some(({ action }) => action === 'DisableRule'),
  );
  const iterationCount = asg.listExecutions(instanceId)[0].states.filter((state) => state === 'Wait').length;
  await asg.waitForIterations(instanceId, iterationCount + 1);
  expect(asg.getHookNames('workers')).toEqual([HOOK_NAME]);
  await asg.relaxPdb();
  await stackDeletion;

  await checkInvariants();
  expect(asg.listExecutions(instanceId)).toMatchObject([{ output: { outcome: 'disrupted' } }]);
  expect(['workers', 'pool'].map(asg.getHookNames)).toEqual([[], []]);
  expect(await env.cluster.listSpillwayMetadata()).toEqual([]);
  expect((await env.cluster.getNode('c')).spec.unschedulable).toBeUndefined();
  expect([warmPoolId, outdatedId].map(getSpillwayTagKeys)).toEqual([[], []]);
});

test('stack deletion drains an instance whose lifecycle event was lost before it deletes the hook', async () => {
  await deployDefaultStack();
  const instanceId = await asg.createDrainableNode();
  const checkInvariants = await env.watchInvariants('a');
  env.aws.events.intercept((event) => isHookEvent(event) && 'drop');
  await env.scaleIn(instanceId);

  await env.aws.destroy(STACK_NAME);

  await checkInvariants();
  expect(env.aws.lifecycleActions).toMatchObject([{ endedBy: 'call' }]);
  expect(asg.listExecutions(instanceId)).toMatchObject([{ output: { outcome: 'clean', moved: 1 } }]);
});

test('stack deletion succeeds during a drain whose cluster no longer exists', async () => {
  await deployDefaultStack();
  const instanceId = await asg.createPdbBlockedNode();
  const checkInvariants = await env.watchInvariants('a');
  await asg.scaleInUntilBlocked(instanceId);
  await env.proxy.stop();
  env.aws.unregisterCluster(CLUSTER_NAME);
  env.aws.waitScale = 0.2;

  await env.aws.destroy(STACK_NAME);

  await checkInvariants({ allowEarlyCompletion: true });
  expect(asg.listExecutions(instanceId)).toMatchObject([{ status: 'SUCCEEDED' }]);
  expect(asg.getHookNames('workers')).toEqual([]);
});

test('stack deletion succeeds when a drain outlasts the teardown timeout', async () => {
  await deployDefaultStack();
  const instanceId = await asg.createPdbBlockedNode();
  const checkInvariants = await env.watchInvariants('a');
  await asg.scaleInUntilBlocked(instanceId);
  expireTeardownTimeout();

  await env.aws.destroy(STACK_NAME);

  await checkInvariants();
  expect(env.aws.lifecycleActions).toMatchObject([{ endedBy: 'hook-deleted', result: 'CONTINUE' }]);
});

test('stack deletion stops a retirement that outlasts the teardown timeout, and restores its group and nodes', async () => {
  await deployDefaultStack();
  await asg.createPdbBlockedNode();
  await env.addNodes('spare');
  const originalGroup = await describeGroup(env, 'workers');
  const checkInvariants = await env.watchInvariants('a', 'b');
  await env.startExecution('Rollout', { action: 'retire', group: 'workers' });
  await waitUntil('the drain of a to be blocked', () => env.aws.listExecutions()[1]?.states.includes('Wait'));
  expireTeardownTimeout();

  await env.aws.destroy(STACK_NAME);

  await checkInvariants();
  expect([
    await describeGroup(env, 'workers'),
    await listCordonedNodes(env),
    await env.cluster.listSpillwayMetadata(),
  ]).toEqual([originalGroup, [], []]);
});
