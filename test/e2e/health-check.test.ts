// Group enrollment, the health check, `doctor`, alarms and notifications.
import { expect, test } from 'vitest';
import { applyRbac, CLUSTER_NAME, STACK_NAME } from '../testenv/environment.ts';
import { createCertificateAuthority } from '../testenv/kubernetes/certificates.ts';
import { createTempDirectory, waitUntil } from '../testenv/processes.ts';
import { getForceDeleteOptions, HOOK_NAME, useAutoScalingFixture, withDrainTimeout } from './auto-scaling-fixture.ts';
import { useTestEnvironment } from './environment-fixture.ts';

const env = useTestEnvironment({ stack: {} });
const asg = useAutoScalingFixture(env);
const createUntrustedCa = () => ({ caData: createCertificateAuthority(createTempDirectory('authority')).caData });
const runDoctor = (...flags) => env.runCli(['doctor', ...flags]);
const getFailedFindings = ({ report }) => report.findings.filter(({ level }) => level === 'fail');
const putLifecycleHook = (LifecycleHookName) =>
  asg.createAutoScalingClient().putLifecycleHook({
    AutoScalingGroupName: 'workers',
    LifecycleHookName,
    LifecycleTransition: 'autoscaling:EC2_INSTANCE_TERMINATING',
  });
const setAuthenticationMode = (authenticationMode) =>
  env.aws.registerCluster(CLUSTER_NAME, { accessConfig: { authenticationMode } });

test('doctor passes a healthy installation, locally and through the stack, and writes nothing', async () => {
  await env.createGroup('workers', ['a']);
  await env.createGroup('managed', ['b'], { tags: { 'eks:nodegroup-name': 'managed' } });
  await putLifecycleHook('backup');
  env.aws.lambda.concurrency = 10;
  const checkInvariants = await env.watchInvariants();
  const initialCallCount = env.aws.calls.length;

  const [localResult, stackResult] = await Promise.all([runDoctor('--json'), runDoctor('--stack', STACK_NAME)]);

  await checkInvariants();
  expect([localResult.code, stackResult.code]).toEqual([0, 0]);
  expect(localResult.report.findings.map(({ layer }) => layer)).toEqual([
    'network',
    'tls',
    'identity',
    'permissions',
    'nodes',
  ]);
  for (const line of [
    'ok    identity: authenticated as spillway, in the groups spillway',
    "ok    groups: workers is enrolled: it is a self-managed group with the cluster's tag",
    'ok    groups: managed is not enrolled: EKS drains managed node groups itself',
    `ok    hooks: workers: lifecycle hook ${HOOK_NAME} has HeartbeatTimeout 1860 and DefaultResult CONTINUE`,
    'warn  hooks: workers: lifecycle hook backup may also hold instances in Terminating:Wait, for 3600s',
    "warn  lambda: the account's Lambda concurrency limit is 10",
  ])
    expect(stackResult.stdout).toContain(line);
  const writes = env.aws.calls.slice(initialCallCount).filter(({ action }) => !/^(Describe|Get|Invoke)/.test(action));
  expect(writes).toMatchObject([{ input: { DryRun: 'true' } }]);
});

test('doctor lists each permission that the kubeconfig user lacks', async () => {
  const checkInvariants = await env.watchInvariants();
  const KUBECONFIG = await applyRbac(env.cluster, { group: 'spillway-plan', flags: ['--read-only'] });

  const result = await env.runCli(['doctor', '--json'], { env: { KUBECONFIG } });

  await checkInvariants();
  expect(result.code).toBe(1);
  expect(getFailedFindings(result)).toMatchObject([
    {
      layer: 'permissions',
      message: expect.stringMatching(/patch nodes.*create pods\/eviction.*watch volumeattachments/),
    },
  ]);
});

// `injectFault` may return a function that removes the fault.
test.for([
  {
    fault: 'a wrong access entry',
    injectFault: () => (setAuthenticationMode('CONFIG_MAP'), () => setAuthenticationMode('API')),
    finding: ['identity', /cannot authenticate/, /access entry/],
  },
  {
    fault: 'missing RBAC',
    async injectFault() {
      await env.cluster.runKubectl(['delete', 'clusterrolebinding', 'spillway']);
      return () => applyRbac(env.cluster);
    },
    finding: ['permissions', /missing the permission to get nodes/, /spillway rbac/],
  },
  {
    fault: 'an unreachable endpoint',
    injectFault: () => env.proxy.stop(),
    finding: ['network', /cannot reach/, /security groups/],
  },
  {
    fault: 'a wrong certificate authority',
    injectFault: () => env.aws.registerCluster(CLUSTER_NAME, createUntrustedCa()),
    finding: ['tls', /cannot verify the certificate/, /certificate authority/],
  },
  {
    fault: 'a cluster that does not exist',
    injectFault: () => env.aws.unregisterCluster(CLUSTER_NAME),
    finding: ['aws', /EKS has no cluster demo$/, /^check the name/],
  },
  {
    fault: 'no enrolled group',
    injectFault: () =>
      asg.createAutoScalingClient().deleteAutoScalingGroup({ AutoScalingGroupName: 'workers', ForceDelete: true }),
    finding: ['groups', /no group is enrolled/, /kubernetes.io\/cluster\/demo/],
  },
  {
    fault: 'a node with no provider ID',
    injectFault: () => env.cluster.addNode('bare', { providerID: '' }),
    finding: ['nodes', /^bare: no spec.providerID/, /--provider-id/],
  },
  {
    fault: "another drainer's hook",
    injectFault: () => putLifecycleHook('workers-NTHLifecycleHook'),
    finding: ['hooks', /another drainer's lifecycle hook, workers-NTHLifecycleHook/, /remove that drainer/],
  },
])('doctor and the health alarm report the layer and the fix for $fault', async ({ injectFault, finding }, context) => {
  const [layer, message, fix] = finding;
  await env.createGroup('workers', ['a']);
  const checkInvariants = await env.watchInvariants();
  expect(asg.getFiringAlarms()).toEqual([]);
  const removeFault = await injectFault();
  if (typeof removeFault === 'function') context.onTestFinished(removeFault);

  // The API server briefly caches authentication and authorization results.
  await waitUntil(
    'the health alarm',
    async () => (await env.aws.runScheduledRules()) && asg.getFiringAlarms().includes('unhealthy'),
  );
  const { name: alarmName } = env.aws.listAlarms().find(({ state }) => state === 'ALARM');
  const [result] = await Promise.all([
    runDoctor('--stack', STACK_NAME, '--json'),
    env.aws.events.emit({
      source: 'aws.cloudwatch',
      'detail-type': 'CloudWatch Alarm State Change',
      detail: { alarmName, state: { value: 'ALARM' } },
    }),
  ]);

  await checkInvariants();
  expect(result.code).toBe(1);
  const failures = getFailedFindings(result);
  expect(failures).toMatchObject([{ layer, message: expect.stringMatching(message), fix: expect.stringMatching(fix) }]);
  expect(env.aws.notifications).toHaveLength(1);
  for (const expectedText of [`\n${layer}: `, `fix: ${failures[0].fix}`, `spillway doctor --stack ${STACK_NAME}`])
    expect(env.aws.notifications[0].message).toContain(expectedText);
});

test('a running drain picks up a rotated cluster certificate authority', async () => {
  const instanceId = await asg.createDrainableNode();
  const checkInvariants = await env.watchInvariants('a');
  env.aws.registerCluster(CLUSTER_NAME, createUntrustedCa());
  await asg.scaleInUntilBlocked(instanceId);

  env.aws.registerCluster(CLUSTER_NAME, { caData: env.proxy.caData });
  const { report } = await env.waitForDrain(instanceId);

  await checkInvariants();
  expect(report).toMatchObject({ outcome: 'clean', moved: 1 });
});

test('doctor and the reconciler report an instance without the cluster tag, and an invalid spillway/timeout tag', async () => {
  const [instanceId] = await env.createGroup('workers', ['a'], { tags: { 'spillway/timeout': '45' } });
  const checkInvariants = await env.watchInvariants();
  await asg
    .createEc2Client()
    .deleteTags({ Resources: [instanceId], Tags: [{ Key: `kubernetes.io/cluster/${CLUSTER_NAME}` }] });

  const failures = getFailedFindings(await runDoctor('--stack', STACK_NAME, '--json'));
  await env.aws.runScheduledRules();

  await checkInvariants();
  expect(env.aws.lambda.invocations.findLast(({ payload }) => payload.task === 'Reconcile').result).toEqual(failures);
  expect(failures.map(({ message }) => message)).toEqual([
    'workers: the tag spillway/timeout=45 is invalid, and is ignored',
    `workers: ${instanceId}: no cluster tag, which Spot interruptions and operator commands need`,
  ]);
});

test('a new group is enrolled once the cluster is reachable, and its lifecycle hook follows its tags', async () => {
  const checkInvariants = await env.watchInvariants();
  const tagGroupAndGetHeartbeatTimeouts = async (Key, Value) => {
    const Tags = [{ ResourceId: 'workers', ResourceType: 'auto-scaling-group', PropagateAtLaunch: false, Key, Value }];
    await asg.createAutoScalingClient().createOrUpdateTags({ Tags });
    await env.aws.runScheduledRules();
    return env.aws.getLifecycleHooks('workers').map(({ HeartbeatTimeout }) => Number(HeartbeatTimeout));
  };
  await env.proxy.stop();
  await env.createGroup('workers', ['a']);
  expect(asg.getHookNames('workers')).toEqual([]);

  await env.proxy.start();
  await env.createGroup('masters', [], { tags: { 'k8s.io/role/control-plane': '1' } });
  await env.createGroup('managed', [], { tags: { 'eks:nodegroup-name': 'one' } });
  await env.createGroup('opted-in', [], { tags: { 'eks:nodegroup-name': 'two', 'spillway/enabled': 'True' } });
  expect(['workers', 'masters', 'managed', 'opted-in'].map(asg.getHookNames)).toEqual([
    [HOOK_NAME],
    [],
    [],
    [HOOK_NAME],
  ]);
  expect(await tagGroupAndGetHeartbeatTimeouts('spillway/timeout', '10 min')).toEqual([660]);
  expect(await tagGroupAndGetHeartbeatTimeouts('spillway/enabled', 'false')).toEqual([]);

  await checkInvariants();
});

test('a blocked drain sends one notification with cause and fix before the force-delete, and another after it', async () => {
  const instanceId = await asg.createPdbBlockedNode(withDrainTimeout(20));
  const checkInvariants = await env.watchInvariants('a');

  await env.scaleIn(instanceId);
  const blockedNotification = await waitUntil('a notification', () => env.aws.notifications[0]);
  await expect.poll(asg.getFiringAlarms, { timeout: 30_000 }).toEqual(['blocked', 'refresh-at-risk']);
  expect(await env.cluster.listPods({ node: 'a' })).toHaveLength(1);
  await env.waitForDrain(instanceId);

  await checkInvariants(getForceDeleteOptions(env.aws.lifecycleActions[0], 20));
  expect(blockedNotification.subject).toMatch(/^Spillway: a is blocked, deadline in \d+s$/);
  for (const expectedText of [
    /^Cluster demo, node a: the drain is blocked, and its deadline is in \d+s\./,
    /default\/db-0 {2}blocked by PDB default\/db /,
    /the PDB allows no disruption even when every pod is healthy/,
    /fix: scale to 2 replicas.*\n +at .* UTC the pod is force-deleted/,
    /spillway extend 30m a --stack Spillway-demo/,
  ])
    expect(blockedNotification.message).toMatch(expectedText);
  expect(env.aws.notifications.slice(1)).toMatchObject([
    { subject: 'Spillway: the drain of a ended forced', message: expect.stringContaining('forced default/db-0') },
  ]);
  expect(asg.getFiringAlarms()).toEqual(['blocked', 'forced', 'refresh-at-risk']);
});

test('a failed drain fires the failed alarm, and a reconciler that does not run fires the unhealthy alarm', async () => {
  const checkInvariants = await env.watchInvariants('a');
  expect(asg.getFiringAlarms()).toEqual(['unhealthy']);
  const instanceId = await asg.createDrainableNode(withDrainTimeout(10));
  await env.proxy.stop();

  await env.scaleIn(instanceId);
  await env.waitForDrain(instanceId);

  await checkInvariants({ timeoutMs: 10_000 });
  expect(asg.getFiringAlarms()).toContain('failed');
  expect(env.aws.notifications.at(-1).message).toMatch(/cannot reach[^]*spillway doctor --stack Spillway-demo/);
});

test('a Spot interruption whose instance cannot be tagged sends a notification, and doctor reports the cause', async () => {
  const instanceId = await asg.createDrainableNode();
  const checkInvariants = await env.watchInvariants('a');
  env.aws.intercept(({ action }) => action === 'CreateTags' && { code: 'UnauthorizedOperation', status: 403 });

  env.aws.interruptSpotInstance(instanceId);
  const { message } = await waitUntil('a notification', () => env.aws.notifications[0]);
  const failures = getFailedFindings(await runDoctor('--stack', STACK_NAME, '--json'));

  await checkInvariants();
  expect(message).toMatch(
    /tagging the instance failed: UnauthorizedOperation[^]*spillway drain i-\w+ --delete-emptydir-data --stack/,
  );
  expect(asg.getFiringAlarms()).toContain('failed');
  expect(failures).toMatchObject([{ layer: 'aws', message: expect.stringContaining(`could not tag ${instanceId}`) }]);
});

test('an execution that fails before it reports fires the failed alarm, and the reconciler restarts the drain', async () => {
  const instanceId = await asg.createDrainableNode();
  const checkInvariants = await env.watchInvariants('a');
  env.aws.waitScale = 0.001;
  const removeFault = env.aws.lambda.intercept(
    ({ payload }) => payload.task === 'CompleteLifecycleAction' && { error: 'ServiceException' },
  );

  await env.scaleIn(instanceId);
  await waitUntil('the failed alarm', () => asg.getFiringAlarms().includes('failed'));
  removeFault();
  expect(asg.listExecutions(instanceId)).toMatchObject([{ status: 'FAILED' }]);
  await env.aws.runScheduledRules();

  expect(await env.aws.waitForLifecycleCompletion(instanceId)).toMatchObject({ endedBy: 'call' });
  await checkInvariants();
});
