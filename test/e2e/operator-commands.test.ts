// Commands that observe or control a running drain: status, approve, cancel, extend, expire, release and uncordon.
import { expect, test } from 'vitest';
import { buildDeployment, buildPdb } from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';
import { getBlockerReasons, useTestEnvironment } from './environment-fixture.ts';
import {
  captureStderr,
  EXECUTORS,
  FAST_WAIT_STACK,
  getOutcomes,
  listCordonedNodes,
  placePdbBlockedPod,
  STACK_FLAGS,
} from './manual-drain-fixture.ts';

const env = useTestEnvironment(FAST_WAIT_STACK);
const runStackCommand = (...args) => env.runCli([...args, ...STACK_FLAGS]);
const waitForStatus = (description, predicate) =>
  waitUntil(description, async () => {
    const { report } = await runStackCommand('status', '--json');
    return predicate(report.nodes) && report;
  });

test('a drain on a stack continues after the CLI gets SIGHUP, and status --watch follows it to its end', async () => {
  await env.createGroup('workers', ['a', 'b'], { reconcile: false });
  const relaxPdb = await placePdbBlockedPod(env, 'a');
  const checkInvariants = await env.watchInvariants('a');
  const drainRun = runStackCommand('drain', 'a');
  await captureStderr(drainRun).waitForText('blocked by PDB default/db');

  drainRun.child.kill('SIGHUP');
  expect((await drainRun).stderr).toContain('The execution continues. Follow it with `spillway status --watch --stack');
  const statusRun = runStackCommand('status', '--watch');
  await captureStderr(statusRun).waitForText('$ spillway extend 30m a --stack');
  await relaxPdb();
  const { code, stdout, stderr } = await statusRun;

  await checkInvariants();
  expect([code, stdout]).toEqual([0, 'No drain is running.\n']);
  expect(stderr).toMatch(/^a {2}disrupted after .*: 1\/1 pod evicted; 0 Ready replicas in StatefulSet default\/db$/m);
  expect(await listCordonedNodes(env)).toEqual(['a']);
});

test('a blocked in-process drain prints periodic progress, appears in status, and is reverted on SIGHUP', async () => {
  await env.addNodes('a', 'b', 'c');
  await placePdbBlockedPod(env, 'a');
  const checkInvariants = await env.watchInvariants('a', 'b');
  const drainRun = env.runCli(['drain', 'a', 'b']);
  const { waitForText, chunkTimes } = captureStderr(drainRun);
  await waitForText('a  blocked');
  const statusRun = env.runCli(['status', '--watch']);
  await captureStderr(statusRun).waitForText('blocked by PDB default/db');

  const { report } = await env.runCli(['status', '--json']);
  expect(report.nodes.map(({ name, phase }) => `${name} ${phase}`)).toEqual(['a blocked', 'b upcoming']);
  expect([report.outcome, getBlockerReasons(report.nodes[0])]).toEqual(['running', ['BudgetNeverAllows']]);
  const lastOutputTime = chunkTimes.at(-1);
  await waitUntil('a periodic progress line', () => chunkTimes.at(-1) > lastOutputTime + 2000);
  // Simulates a dropped SSH connection, after which writes to stderr fail.
  drainRun.child.stderr.destroy();
  drainRun.child.kill('SIGHUP');
  const { code, stderr } = await drainRun;

  await checkInvariants();
  // The CLI guarantees a line at least every 10 s, so this checks a contract and not speed.
  expect(chunkTimes.length).toBeGreaterThan(1);
  expect(Math.max(...chunkTimes.slice(1).map((timeMs, index) => timeMs - chunkTimes[index]))).toBeLessThan(10_000);
  expect([code, await listCordonedNodes(env), await env.cluster.listSpillwayMetadata()]).toEqual([1, [], []]);
  expect(stderr).not.toContain('\u001b');
  expect(await statusRun).toMatchObject({
    code: 0,
    stdout: 'No drain is running.\n',
    stderr: expect.stringContaining('blocked by PDB default/db'),
  });
});

test('extend, expire and release work while the API server is unreachable, and cancel is refused for a terminating instance', async () => {
  const instanceIds = await env.createGroup('workers', ['a', 'b', 'c']);
  const checkInvariants = await env.watchInvariants('a', 'b');
  await env.proxy.stop();
  await Promise.all(instanceIds.slice(0, 2).map(env.scaleIn));
  const { nodes } = await waitForStatus(
    'two blocked drains',
    (statuses) => statuses.filter(({ phase }) => phase === 'blocked').length === 2,
  );
  const getDeadline = (statuses) =>
    Date.parse(statuses.find(({ instanceId }) => instanceId === instanceIds[0]).deadline);
  expect(nodes.flatMap(getBlockerReasons)).toEqual(['ClusterUnreachable', 'ClusterUnreachable']);

  expect(await runStackCommand('expire')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('name a node, or pass --all'),
  });
  expect(await runStackCommand('cancel', instanceIds[0])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('is terminating, so its drain cannot be cancelled'),
  });
  expect((await runStackCommand('extend', '10m', instanceIds[0])).code).toBe(0);
  await waitForStatus('the extended deadline', (statuses) => getDeadline(statuses) === getDeadline(nodes) + 600_000);
  expect(env.aws.lifecycleActions.map(({ endedAt }) => endedAt)).toEqual([undefined, undefined]);
  const commandResults = await Promise.all([
    runStackCommand('expire', instanceIds[0]),
    runStackCommand('release', instanceIds[1]),
  ]);
  const drains = await Promise.all(instanceIds.slice(0, 2).map((instanceId) => env.waitForDrain(instanceId)));

  await checkInvariants({ allowEarlyCompletion: true });
  expect(commandResults.map(({ code }) => code)).toEqual([0, 0]);
  expect(drains.map(({ report }) => report.outcome)).toEqual(['failed', 'released']);
  expect(env.aws.lifecycleActions).toMatchObject([{ endedBy: 'call' }, { endedBy: 'call' }]);
});

test('a detached maintain waits for approve before and after each node, and cancel stops it', async () => {
  await env.createGroup('workers', ['a', 'b', 'c'], { reconcile: false });
  const checkInvariants = await env.watchInvariants('a', 'b', 'c');
  const waitForApprovalRequest = (name, expectedText) =>
    waitForStatus(
      `${name} to ask`,
      ([node]) => node?.name === name && node.blockers[0]?.message.includes(expectedText),
    );

  const { code, report } = await runStackCommand('maintain', 'a', 'b', 'c', '--detach', '--json');
  expect([code, report.outcome]).toEqual([0, 'started']);
  const { rollouts } = await waitForApprovalRequest('a', 'drain the node');
  expect(rollouts).toEqual([{ execution: report.execution, summary: 'maintain: 2 queued, 1 awaiting approval' }]);
  expect(await listCordonedNodes(env)).toEqual([]);
  expect((await runStackCommand('approve')).stdout).toBe('a  the node will be drained\n');
  await waitForApprovalRequest('a', 'return the node');
  expect(await listCordonedNodes(env)).toEqual(['a']);
  expect((await runStackCommand('approve', 'node/a')).stdout).toBe('a  the node will return to service\n');
  await waitForApprovalRequest('b', 'drain the node');
  expect((await runStackCommand('cancel')).code).toBe(0);
  const execution = env.attachReport(await env.aws.waitForExecution(report.execution));

  await checkInvariants();
  expect([execution.error, execution.report.summary]).toEqual([
    'RolloutAborted',
    'maintain: 1 clean, 1 aborted, 1 not started',
  ]);
  expect(await listCordonedNodes(env)).toEqual([]);
});

test.each(EXECUTORS)(
  'uncordon reverts the node drain state and the surge of a killed run, $executor',
  async ({ executorFlags }) => {
    await env.createGroup('workers', ['a', 'b', 'c'], { reconcile: false });
    await env.cluster.placeWorkloads(
      [{ manifest: buildDeployment('slow', { startMs: 600_000 }), on: { a: 1 } }],
      [buildPdb('slow', { minAvailable: 1 })],
    );
    await env.cluster.runKubectl(['taint', 'node', 'b', 'theirs=1:PreferNoSchedule']);
    const getNodeStates = async () =>
      (await env.cluster.api.list('/api/v1/nodes')).map(({ metadata: { labels, annotations }, spec }) => ({
        labels,
        annotations,
        spec,
      }));
    const originalNodeStates = await getNodeStates();
    const checkInvariants = await env.watchInvariants('a', 'b');
    const killedRun = env.runCli(['maintain', 'a', 'b', '--exec', 'true']);
    await waitUntil('the surge', async () => (await env.cluster.listPods()).length === 2);
    killedRun.child.kill('SIGKILL');
    await killedRun;
    expect(await getNodeStates()).not.toEqual(originalNodeStates);

    // A stack cannot see that the process is dead, and the lease has not expired yet.
    const flags = executorFlags.length > 0 ? [...executorFlags, '--take-over'] : [];
    const { code, report } = await env.runCli(['uncordon', 'a', 'b', '--json', ...flags]);

    await waitUntil('the replacement pod to be deleted', async () => (await env.cluster.listPods()).length === 1);
    await checkInvariants({ reports: report.nodes });
    expect([code, getOutcomes(report)]).toEqual([0, ['a clean', 'b clean']]);
    expect([await getNodeStates(), await env.cluster.listSpillwayMetadata()]).toEqual([originalNodeStates, []]);
  },
);
