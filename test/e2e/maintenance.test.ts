// The maintain, restart and replace commands.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { SuspendProcessesCommand } from '@aws-sdk/client-auto-scaling';
import { describe, expect, test } from 'vitest';
import { CLUSTER_NAME } from '../testenv/environment.ts';
import { buildDeployment } from '../testenv/kubernetes/manifests.ts';
import { createTempDirectory } from '../testenv/processes.ts';
import { getBlockerReasons, useTestEnvironment } from './environment-fixture.ts';
import {
  captureStderr,
  createWorkerGroup,
  EXECUTORS,
  FAST_WAIT_STACK,
  getAwsCalls,
  getOutcomes,
  listCordonedNodes,
  placePdbBlockedPod,
  STACK_FLAGS,
} from './manual-drain-fixture.ts';

const env = useTestEnvironment(FAST_WAIT_STACK);

/** Returns `--exec` flags whose command appends each node name to a file, and a function that reads the names. */
function createExecLog() {
  const LOG = join(createTempDirectory('exec'), 'log');
  const readExecLog = () => (existsSync(LOG) ? readFileSync(LOG, 'utf8').trim().split('\n') : []);
  return { processEnv: { LOG }, execFlags: ['--exec', 'echo "$SPILLWAY_NODE" >> "$LOG"'], readExecLog };
}

describe.each(EXECUTORS)('$executor', ({ executorFlags }) => {
  const runCli = (args, options?) => env.runCli([...args, ...executorFlags, '--json'], options);

  test('maintain --exec uncordons the nodes that it cordoned, and no other', async () => {
    await createWorkerGroup(env, ['a', 'b', 'c']);
    await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1, b: 1, c: 1 } }]);
    await env.cluster.runKubectl(['cordon', 'b']);
    const checkInvariants = await env.watchInvariants('a', 'b', 'c');
    const { processEnv, execFlags, readExecLog } = createExecLog();

    const { code, report, stderr } = await runCli(['maintain', '-l', 'group=workers', ...execFlags], {
      env: processEnv,
    });

    await checkInvariants({ reports: report.nodes });
    expect([code, getOutcomes(report)]).toEqual([0, ['a clean', 'b clean', 'c clean']]);
    expect(readExecLog()).toEqual(['a', 'b', 'c']);
    expect(await listCordonedNodes(env)).toEqual(['b']);
    expect(await env.cluster.listSpillwayMetadata()).toEqual([]);
    expect(report.nodes.map(({ cordonedBefore }) => cordonedBefore)).toEqual([false, true, false]);
    expect(stderr).toMatch(/^b {2}clean .*the node was already cordoned, and stays cordoned until you uncordon it$/m);
    expect(stderr).not.toMatch(/approv/);
  });

  test('restart, maintain and replace do not run their action after a drain that timed out', async () => {
    await createWorkerGroup(env, ['a', 'b']);
    await placePdbBlockedPod(env, 'a');
    const checkInvariants = await env.watchInvariants('a', 'b');
    const { processEnv, execFlags, readExecLog } = createExecLog();

    for (const command of [['restart'], ['maintain', ...execFlags], ['replace']]) {
      const { code, report } = await runCli([...command, 'a', 'b', '--timeout', '2s'], { env: processEnv });
      expect([code, getOutcomes(report)]).toEqual([1, ['a aborted', 'b not-started']]);
    }

    await checkInvariants();
    expect([
      readExecLog(),
      getAwsCalls(env, 'RebootInstances'),
      getAwsCalls(env, 'TerminateInstanceInAutoScalingGroup'),
    ]).toEqual([[], [], []]);
    expect(await listCordonedNodes(env)).toEqual([]);
  });

  test('restart waits for a new boot ID while the node still reports Ready', async () => {
    await createWorkerGroup(env, ['a', 'b']);
    env.instanceNodes.rebootOptions = { readyBeforeReboot: 1000, downMs: 200 };
    const getBootId = async () => (await env.cluster.getNode('a')).status.nodeInfo.bootID;
    const originalBootId = await getBootId();
    const checkInvariants = await env.watchInvariants('a');

    const { code, report } = await runCli(['restart', 'a']);

    expect(await getBootId()).not.toBe(originalBootId);
    await checkInvariants({ reports: report.nodes });
    expect([code, await listCordonedNodes(env), getAwsCalls(env, 'RebootInstances').length]).toEqual([0, [], 1]);
  });

  test('a node that does not become Ready after its reboot stays cordoned and stops the rollout', async () => {
    const instanceIds = await createWorkerGroup(env, ['a', 'b']);
    env.instanceNodes.rebootOptions = { neverReturns: true };
    const checkInvariants = await env.watchInvariants('a', 'b');

    const { code, report } = await runCli(['restart', 'a', 'b', '--join-timeout', '6s']);

    await checkInvariants({ reports: report.nodes });
    expect([code, getOutcomes(report)]).toEqual([1, ['a failed', 'b not-started']]);
    expect(getBlockerReasons(report.nodes[0])).toEqual(['AwaitingReady']);
    expect(getAwsCalls(env, 'RebootInstances')).toHaveLength(1);
    expect(JSON.stringify(getAwsCalls(env, 'RebootInstances'))).toContain(instanceIds[0]);
    expect(await listCordonedNodes(env)).toEqual(['a']);
  });

  test('replace terminates the next instance of a weighted group only after the previous replacement is Ready', async () => {
    const instanceIds = await env.createGroup('workers', ['a', 'b'], {
      reconcile: executorFlags.length > 0,
      weight: 4,
    });
    await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1, b: 1 } }]);
    const checkInvariants = await env.watchInvariants('a', 'b');
    const schedulableCountsAtTermination = [];
    env.aws.intercept(async ({ action }) => {
      if (action === 'TerminateInstanceInAutoScalingGroup')
        schedulableCountsAtTermination.push(
          (await env.cluster.api.list('/api/v1/nodes')).filter(({ spec }) => !spec.unschedulable).length,
        );
    });

    const { code, report } = await runCli(['replace', '--group', 'workers']);

    if (executorFlags.length > 0) await Promise.all(instanceIds.map((instanceId) => env.waitForDrain(instanceId)));
    const { appsEvictedTwice } = await checkInvariants({ reports: report.nodes });
    expect([code, getOutcomes(report)]).toEqual([0, ['a clean', 'b clean']]);
    expect(instanceIds.map((instanceId) => env.aws.getInstance(instanceId).lifecycle)).toEqual([
      'Terminated',
      'Terminated',
    ]);
    expect(schedulableCountsAtTermination).toEqual([1, 1]);
    expect(appsEvictedTwice, 'b was the only schedulable node for the pod of a').toEqual(['web']);
  });

  test("replace is refused before any change when a later node's group has Launch suspended, in a dry run too", async () => {
    await createWorkerGroup(env, ['a']);
    await env.createGroup('stuck', ['b'], { reconcile: false });
    await env.autoScaling.send(
      new SuspendProcessesCommand({ AutoScalingGroupName: 'stuck', ScalingProcesses: ['Launch'] }),
    );
    const checkInvariants = await env.watchInvariants();

    for (const flags of [[], ['--dry-run']])
      expect(await runCli(['replace', 'a', 'b', ...flags])).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('group stuck has its Launch process suspended. Fix: '),
      });
    expect(await runCli(['replace', 'a', '--dry-run'])).toMatchObject({ code: 0, report: { outcome: 'clean' } });

    expect((await checkInvariants()).writes).toEqual([]);
  });

  test('a rollout continues when a later node has been deleted', async () => {
    await createWorkerGroup(env, ['a', 'b', 'c']);
    const relaxPdb = await placePdbBlockedPod(env, 'a');
    const checkInvariants = await env.watchInvariants('a', 'b', 'c');
    const cliRun = runCli(['drain', 'a', 'b', 'c']);
    await captureStderr(cliRun).waitForText('a  blocked');

    await env.cluster.removeNode('b');
    await relaxPdb();
    const { code, report } = await cliRun;

    await checkInvariants({ reports: report.nodes });
    expect([code, getOutcomes(report)]).toEqual([0, ['a disrupted', 'b instance-gone', 'c clean']]);
  });

  test('a rollout continues when EC2 no longer lists a later instance', async () => {
    const [, secondId] = await createWorkerGroup(env, ['a', 'b', 'c']);
    const relaxPdb = await placePdbBlockedPod(env, 'a');
    const checkInvariants = await env.watchInvariants('a', 'b', 'c');
    const cliRun = runCli(['restart', 'a', 'b']);
    await captureStderr(cliRun).waitForText('a  blocked');

    env.aws.purgeInstance(secondId);
    await relaxPdb();
    const { code, report } = await cliRun;

    await checkInvariants({ reports: report.nodes });
    expect([code, getOutcomes(report)]).toEqual([0, ['a disrupted', 'b instance-gone']]);
  });

  test('a failed --exec command leaves its node cordoned, and --resume skips the finished nodes', async () => {
    await createWorkerGroup(env, ['a', 'b', 'c']);
    const checkInvariants = await env.watchInvariants('a', 'b', 'c');
    const { processEnv, execFlags, readExecLog } = createExecLog();
    const maintainArgs = ['maintain', '--group', 'workers'];

    const firstRun = await runCli([...maintainArgs, '--exec', 'test "$SPILLWAY_NODE" != b']);
    expect([firstRun.code, getOutcomes(firstRun.report)]).toEqual([1, ['a clean', 'b failed', 'c not-started']]);
    expect(firstRun.stderr).toContain(`--resume ${firstRun.report.resume}`);
    expect(await listCordonedNodes(env)).toEqual(['b']);
    await runCli(['uncordon', 'b']);
    const resumedRun = await runCli([...maintainArgs, ...execFlags, '--resume', firstRun.report.resume], {
      env: processEnv,
    });

    await checkInvariants();
    expect([resumedRun.code, readExecLog(), await listCordonedNodes(env)]).toEqual([0, ['b', 'c'], []]);
  });
});

test('maintain prompts before and after each node, and stops when a prompt is declined', async () => {
  await createWorkerGroup(env, ['a', 'b', 'c']);
  const checkInvariants = await env.watchInvariants('a', 'b', 'c');

  const { code, report, stderr } = await env.runCli(['maintain', 'a', 'b', 'c', '--json'], {
    input: 'y\r\nYes\nn\n',
  });

  const { timeline } = await checkInvariants({ reports: report.nodes });
  expect(stderr.match(/^\w {2}(Drain it|It is drained)/gm)).toEqual(['a  Drain it', 'a  It is drained', 'b  Drain it']);
  expect([code, getOutcomes(report)]).toEqual([1, ['a clean', 'b aborted', 'c not-started']]);
  expect(timeline.nodes.filter(({ cordonedAt }) => cordonedAt).map(({ name }) => name)).toEqual(['a']);
  expect(await listCordonedNodes(env)).toEqual([]);
});

test('--exec receives the node name and instance ID as environment variables, with no substitution in its command', async () => {
  const [instanceId] = await createWorkerGroup(env, ['a']);
  const checkInvariants = await env.watchInvariants('a');
  const shellMetacharacters = '{} {{node}} %s $1 $SPILLWAY_NODE `id`; --force "';

  const { code, stdout, stderr } = await env.runCli([
    'maintain',
    'a',
    '--json',
    '--exec',
    `printf '%s\\n' '${shellMetacharacters}' "$#" && printenv SPILLWAY_NODE SPILLWAY_INSTANCE_ID`,
  ]);

  await checkInvariants();
  expect(code).toBe(0);
  expect(stderr).toContain(`${shellMetacharacters}\n0\na\n${instanceId}\n`);
  expect(stdout).not.toContain('{{node}}');
});

test('SIGTERM during --exec terminates the command, and its node stays cordoned', async () => {
  await createWorkerGroup(env, ['a', 'b']);
  const checkInvariants = await env.watchInvariants('a', 'b');
  const cliRun = env.runCli(['maintain', 'a', 'b', '--json', '--exec', 'echo begun; sleep 600; true']);
  await captureStderr(cliRun).waitForText('begun');

  cliRun.child.kill('SIGTERM');
  // This waits for stderr to close, which a surviving `sleep` would keep open.
  const { code, report } = await cliRun;

  await checkInvariants({ reports: report.nodes });
  expect([code, getOutcomes(report), await listCordonedNodes(env)]).toEqual([1, ['a failed', 'b not-started'], ['a']]);
});

test('restart refuses a node whose instance does not exist in EC2', async () => {
  await env.addNodes('a', 'b');
  const checkInvariants = await env.watchInvariants();

  const { code, stderr } = await env.runCli(['restart', 'a']);

  await checkInvariants();
  expect(code).toBe(1);
  expect(stderr).toMatch(/^spillway: EC2 has no instance i-\w+, the instance of a\. Fix: /);
});

test('with a stack, maintain refuses a node without an EC2 providerID, because approvals are instance tags', async () => {
  await env.cluster.api.post('/api/v1/nodes', { metadata: { name: 'metal' } });
  const checkInvariants = await env.watchInvariants();

  const { code, stderr } = await env.runCli(['maintain', 'metal', '--exec', 'true', ...STACK_FLAGS]);

  expect([code, (await checkInvariants()).writes]).toEqual([1, []]);
  expect(stderr).toContain('metal has no EC2 provider ID, which maintain needs. Fix: ');
});

test('with a stack, restart and replace refuse a node without the cluster tag before draining it', async () => {
  await env.createGroup('others', ['a'], {
    reconcile: false,
    tags: { [`kubernetes.io/cluster/${CLUSTER_NAME}`]: undefined },
  });
  const checkInvariants = await env.watchInvariants();

  for (const action of ['restart', 'replace'])
    expect(await env.runCli([action, 'a', ...STACK_FLAGS])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`the stack's IAM policy does not allow it to ${action} a. Fix: tag the instance`),
    });

  expect((await checkInvariants()).writes).toEqual([]);
});

test('cancel stops a rollout when EC2 no longer lists one of its later instances', async () => {
  const [, secondId] = await createWorkerGroup(env, ['a', 'b']);
  await placePdbBlockedPod(env, 'a');
  const checkInvariants = await env.watchInvariants('a', 'b');
  const cliRun = env.runCli(['restart', 'a', 'b', '--json', ...STACK_FLAGS]);
  await captureStderr(cliRun).waitForText('a  blocked');

  env.aws.purgeInstance(secondId);
  expect((await env.runCli(['cancel', 'a', ...STACK_FLAGS])).code).toBe(0);
  const { report } = await cliRun;

  await checkInvariants({ reports: report.nodes });
  expect(getOutcomes(report)).toEqual(['a aborted', 'b not-started']);
});
