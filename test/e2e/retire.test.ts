// The retire command, which drains an Auto Scaling group and scales it to zero.
import { SetDesiredCapacityCommand } from '@aws-sdk/client-auto-scaling';
import { StopExecutionCommand } from '@aws-sdk/client-sfn';
import { describe, expect, test } from 'vitest';
import { buildDaemonSet, buildDeployment, buildPdb } from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import {
  captureStderr,
  describeGroup,
  EXECUTORS,
  FAST_WAIT_STACK,
  getOutcomes,
  listCordonedNodes,
  placePdbBlockedPod,
  STACK_FLAGS,
} from './manual-drain-fixture.ts';

const env = useTestEnvironment(FAST_WAIT_STACK);
const ORIGINAL_GROUP = { size: [1, 2, 5], instanceCount: 2, suspended: [], spillwayTagKeys: [] };
const tags = { 'alpha.eksctl.io/nodegroup-name': 'ng-1' };

async function createOldGroup({ reconcile = false, spare = {} } = {}) {
  await env.cluster.addNode('spare', spare);
  return env.createGroup('old', ['a', 'b'], { min: 1, max: 5, tags, reconcile });
}
const setDesiredCapacity = (DesiredCapacity) =>
  env.autoScaling.send(new SetDesiredCapacityCommand({ AutoScalingGroupName: 'old', DesiredCapacity }));

describe.each(EXECUTORS)('$executor', ({ executorFlags }) => {
  const runRetire = (...flags) => env.runCli(['retire', '--group', 'ng-1', '--json', ...executorFlags, ...flags]);

  test('retire drains every node and scales the group to zero', async () => {
    const instanceIds = await createOldGroup({ reconcile: executorFlags.length > 0 });
    await env.cluster.placeWorkloads(
      [
        { manifest: buildDeployment('single'), on: { a: 1 } },
        {
          manifest: buildDeployment('cache', { podSpec: { volumes: [{ name: 'tmp', emptyDir: {} }] } }),
          on: { a: 1, b: 1 },
        },
      ],
      [buildDaemonSet('logs'), buildPdb('single', { minAvailable: 1 })],
    );
    const checkInvariants = await env.watchInvariants('a', 'b');

    const { code, report, stderr } = await runRetire('--delete-emptydir-data');

    if (executorFlags.length > 0) await Promise.all(instanceIds.map((instanceId) => env.waitForDrain(instanceId)));
    const { minReady, appsEvictedTwice } = await checkInvariants({ reports: report.nodes });
    expect([code, getOutcomes(report)]).toEqual([0, ['a clean', 'b clean']]);
    expect([minReady.single, appsEvictedTwice]).toEqual([1, []]);
    expect(await describeGroup(env, 'old')).toEqual({
      size: [0, 0, 0],
      instanceCount: 0,
      suspended: [],
      spillwayTagKeys: [],
    });
    expect(stderr).toMatch(
      /group old is scaled to zero and can be deleted\nForced pods and impacts on a:\n {2}default\/cache-.*emptyDir.*\nForced pods and impacts on b:\n/,
    );
  });

  test('retire refuses a group whose pods would be unschedulable', async () => {
    await createOldGroup({ spare: { capacity: { memory: '1Gi' } } });
    const containers = [{ name: 'main', image: 'simulated', resources: { requests: { memory: '2Gi' } } }];
    await env.cluster.placeWorkloads([{ manifest: buildDeployment('big', { podSpec: { containers } }), on: { a: 1 } }]);
    const checkInvariants = await env.watchInvariants();

    const [{ code, stderr }, dryRun] = await Promise.all([runRetire(), runRetire('--dry-run')]);

    expect((await checkInvariants()).writes).toEqual([]);
    expect([code, dryRun.code, dryRun.report.outcome]).toEqual([1, 3, 'refused']);
    expect(stderr).toMatch(/^spillway: a: default\/big-\S+ would be unschedulable: .*memory.*--no-capacity-check/m);
    expect(await describeGroup(env, 'old')).toEqual(ORIGINAL_GROUP);
  });

  test('retire refuses a group with an instance that has no node, until its join timeout has elapsed', async () => {
    await env.addNodes('spare');
    const [, unjoinedId] = await env.createGroup('old', ['a', null], { min: 1, max: 5, tags, reconcile: false });
    const checkInvariants = await env.watchInvariants('a');

    for (const { code, stderr } of await Promise.all([runRetire(), runRetire('--dry-run')]))
      expect([code, stderr]).toEqual([1, expect.stringContaining(`${unjoinedId} of group old has no node yet`)]);
    expect([await describeGroup(env, 'old'), await listCordonedNodes(env)]).toEqual([ORIGINAL_GROUP, []]);
    env.aws.getInstance(unjoinedId).launchTime = new Date(Date.now() - 3_600_000);
    const { code, report } = await runRetire();

    await checkInvariants({ reports: report.nodes });
    expect([code, (await describeGroup(env, 'old')).instanceCount]).toEqual([0, 0]);
  });

  test('retire continues when an autoscaler terminates the instance that it is draining', async () => {
    const [firstId] = await createOldGroup();
    await placePdbBlockedPod(env, 'a');
    const checkInvariants = await env.watchInvariants('a', 'b');
    const cliRun = runRetire();
    await captureStderr(cliRun).waitForText('a  blocked');

    await env.scaleIn(firstId);
    const { code, report } = await cliRun;

    await checkInvariants({ reports: report.nodes });
    expect([code, getOutcomes(report)]).toEqual([0, ['a instance-gone', 'b clean']]);
  });

  test('a retiring group cannot scale out, and cancellation restores it', async () => {
    await createOldGroup();
    await placePdbBlockedPod(env, 'b');
    const checkInvariants = await env.watchInvariants('a', 'b');
    const cliRun = runRetire();
    await captureStderr(cliRun).waitForText('b  blocked');
    expect(await listCordonedNodes(env)).toEqual(['a', 'b']);
    await expect(setDesiredCapacity(3)).rejects.toThrow('max size:2');

    if (executorFlags.length > 0) expect((await env.runCli(['cancel', ...STACK_FLAGS])).code).toBe(0);
    else cliRun.child.kill('SIGINT');
    const { code, report } = await cliRun;

    await checkInvariants({ reports: report.nodes });
    expect([code, getOutcomes(report)]).toEqual([1, ['a clean', 'b aborted']]);
    expect([await describeGroup(env, 'old'), await listCordonedNodes(env)]).toEqual([ORIGINAL_GROUP, []]);
    expect((await env.cluster.getNode('a')).metadata.labels).not.toHaveProperty([
      'node.kubernetes.io/exclude-from-external-load-balancers',
    ]);
  });
});

test('the reconciler restores a group whose retirement was stopped with StopExecution', async () => {
  await createOldGroup();
  await placePdbBlockedPod(env, 'b');
  const checkInvariants = await env.watchInvariants('a', 'b');
  const executionArn = await env.startExecution('Rollout', { action: 'retire', group: 'old' });
  await waitUntil('the drain of b to be blocked', () => env.aws.listExecutions()[2]?.states.includes('Wait'));

  await env.sfn.send(new StopExecutionCommand({ executionArn }));
  await waitUntil('the reconciler to uncordon the nodes', () =>
    env.aws.runScheduledRules().then(async () => (await listCordonedNodes(env)).length === 0),
  );

  await checkInvariants();
  expect(await describeGroup(env, 'old')).toEqual(ORIGINAL_GROUP);
});

test('retire fails without changes when the group scales out during planning', async () => {
  await createOldGroup();
  const checkInvariants = await env.watchInvariants();
  const stopIntercepting = env.interceptKubernetes(async () => {
    stopIntercepting();
    await setDesiredCapacity(3);
  });

  const { code, stderr } = await env.runCli(['retire', '--group', 'old']);

  await checkInvariants();
  expect(code).toBe(1);
  expect(stderr).toContain('group old launched an instance after the plan was made. Fix: run the command again');
  expect(await describeGroup(env, 'old')).toEqual({ ...ORIGINAL_GROUP, size: [1, 3, 5], instanceCount: 3 });
});

test('cancel by node name stops the retirement even if that node finishes before it reads the command', async () => {
  await createOldGroup();
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1, spare: 1 } }]);
  const checkInvariants = await env.watchInvariants('a', 'b');
  const [evictionStarted, cancelSent] = [Promise.withResolvers(), Promise.withResolvers()];
  env.aws.lambda.intercept(({ payload }) => {
    if (payload.task === 'Evict') evictionStarted.resolve();
    return payload.task === 'Evict' ? cancelSent.promise : undefined;
  });
  const cliRun = env.runCli(['retire', '--group', 'old', '--json', ...STACK_FLAGS]);

  await evictionStarted.promise;
  expect((await env.runCli(['cancel', 'a', ...STACK_FLAGS])).code).toBe(0);
  cancelSent.resolve();
  const { code, report } = await cliRun;

  await checkInvariants({ reports: report.nodes });
  expect([code, getOutcomes(report)]).toEqual([1, ['a clean', 'b aborted']]);
  expect([await describeGroup(env, 'old'), await listCordonedNodes(env)]).toEqual([ORIGINAL_GROUP, []]);
});

test('cancel fails and names the instances when it cannot tag them with the command', async () => {
  await createOldGroup();
  await placePdbBlockedPod(env, 'a');
  const checkInvariants = await env.watchInvariants('a', 'b');
  const executionArn = await env.startExecution('Rollout', { action: 'retire', group: 'old' });
  await waitUntil('the drain of a to be blocked', () => env.aws.listExecutions()[1]?.states.includes('Wait'));
  const stopIntercepting = env.aws.intercept(
    ({ action }) => action === 'CreateTags' && { code: 'UnauthorizedOperation', status: 403 },
  );

  const failedCancel = await env.runCli(['cancel', 'a', ...STACK_FLAGS]);
  stopIntercepting();
  const secondCancel = await env.runCli(['cancel', 'a', ...STACK_FLAGS]);
  await env.aws.waitForExecution(executionArn);

  await checkInvariants();
  expect([failedCancel.code, secondCancel.code]).toEqual([1, 0]);
  expect(failedCancel.stdout).toMatch(/the rollout may continue, because i-\w+, i-\w+ could not be tagged/);
  expect([await describeGroup(env, 'old'), await listCordonedNodes(env)]).toEqual([ORIGINAL_GROUP, []]);
});
