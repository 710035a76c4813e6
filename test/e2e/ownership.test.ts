// One run owns a node at a time, and a run that dies leaves a state that the next one can restore.
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { hostname, userInfo } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { buildPdb, buildStatefulSet } from '../testenv/kubernetes/manifests.ts';
import { createTempDirectory, waitUntil } from '../testenv/processes.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import {
  createWorkerGroup,
  describeGroup,
  FAST_WAIT_STACK,
  getAwsCalls,
  getOutcomes,
  listCordonedNodes,
  placePdbBlockedPod,
  STACK_FLAGS,
} from './manual-drain-fixture.ts';

const env = useTestEnvironment(FAST_WAIT_STACK);
const EXCLUSION_LABEL = 'node.kubernetes.io/exclude-from-external-load-balancers';
const runCommandLine = (commandLine) => env.runCli(commandLine.split(' '));

async function getNodeState(name) {
  const { metadata, spec } = await env.cluster.getNode(name);
  const taints = spec.taints?.filter(({ key }) => !key.startsWith('node.kubernetes.io/')) ?? [];
  // The node lifecycle controller adds this label some time after registration.
  const { 'beta.kubernetes.io/os': _, ...labels } = metadata.labels;
  return { labels, annotations: metadata.annotations, unschedulable: spec.unschedulable, taints };
}

const getDrainState = async (name) => JSON.parse((await getNodeState(name)).annotations['spillway/marks']);
const setAnnotation = (name, value) =>
  env.cluster.api.patch(`/api/v1/nodes/${name}`, {
    metadata: { labels: { 'spillway/marked': 'true' }, annotations: { 'spillway/marks': value } },
  });

function isProcessGroupAlive(pid) {
  try {
    return process.kill(-pid, 0);
  } catch {
    return false;
  }
}

/** Resolves when `maintain a` is in its `--exec` command, which exits with 0 on `finishCommand`. */
async function startMaintenance(...flags) {
  const PID_FILE = join(createTempDirectory('exec'), 'pid');
  // With the CLI's stderr open, the command would keep the result of a killed CLI from resolving.
  const command = 'exec >/dev/null 2>&1; echo $$ > "$PID_FILE"; while [ -e "$PID_FILE" ]; do sleep 0.1; done';
  const cliRun = env.runCli(['maintain', 'a', '--json', '--exec', command, ...flags], { env: { PID_FILE } });
  const pid = await waitUntil('the command', () => existsSync(PID_FILE) && Number(readFileSync(PID_FILE, 'utf8')));
  async function finishCommand() {
    rmSync(PID_FILE);
    await waitUntil('the command to exit', () => !isProcessGroupAlive(pid));
  }
  return { cliRun, finishCommand };
}

/** Resolves when the run has started to drain `nodeName`. It is wrapped, so that `await` does not wait for its end. */
async function startBlockedRun(commandLine, nodeName = 'a') {
  const cliRun = runCommandLine(`${commandLine} --json`);
  await waitUntil(`the drain of ${nodeName} to start`, async () =>
    (await getDrainState(nodeName)).claims.some(
      ({ holder, phase }) => holder?.pid === cliRun.child.pid && ['moving', 'stalled'].includes(phase),
    ),
  );
  return { cliRun };
}

async function killRun(cliRun) {
  cliRun.child.kill('SIGKILL');
  await cliRun;
}

function expectRefusal({ code, stdout, stderr }, ...expectedTexts) {
  for (const text of expectedTexts) expect(stdout + stderr).toContain(text);
  expect(code, stderr).toBe(1);
}

describe('a node that another run owns', () => {
  test('is refused by every action, and status shows the owner', async () => {
    await createWorkerGroup(env, ['a', 'b']);
    const checkInvariants = await env.watchInvariants('a');
    const { cliRun, finishCommand } = await startMaintenance();
    const ownerTexts = ['maintain', `${userInfo().username}@${hostname()}`, String(cliRun.child.pid)];

    const [textStatus, jsonStatus, ...secondRuns] = await Promise.all(
      [
        'status',
        'status --json',
        'drain a',
        'maintain b a --exec true',
        'restart a',
        'uncordon a',
        `replace a ${STACK_FLAGS.join(' ')}`,
      ].map(runCommandLine),
    );
    for (const secondRun of secondRuns) expectRefusal(secondRun, 'is owned by', ...ownerTexts, '--take-over');
    expect(await listCordonedNodes(env)).toEqual(['a']);
    await finishCommand();
    const { code, report } = await cliRun;

    await checkInvariants();
    for (const text of ownerTexts.slice(1)) {
      expect(textStatus.stdout).toContain(text);
      expect(JSON.stringify(jsonStatus.report.nodes[0].owner)).toContain(text);
    }
    expect([code, getOutcomes(report), await listCordonedNodes(env)]).toEqual([0, ['a clean'], []]);
    expect([getAwsCalls(env, 'RebootInstances'), getAwsCalls(env, 'TerminateInstanceInAutoScalingGroup')]).toEqual([
      [],
      [],
    ]);
  });

  test('is refused with the name of the execution that owns it, until --take-over aborts that execution', async () => {
    await createWorkerGroup(env, ['a', 'b']);
    const relaxPdb = await placePdbBlockedPod(env, 'a');
    const checkInvariants = await env.watchInvariants('a');
    const executionArn = await env.startExecution('Drain', { nodes: ['a'] });
    await waitUntil('the drain to be blocked', () => env.aws.listExecutions()[0].states.includes('Wait'));

    expectRefusal(await runCommandLine('drain a'), 'is owned by', executionArn.split(':').at(-1), '--take-over');
    const { cliRun } = await startBlockedRun('maintain a --exec true --take-over');
    const execution = env.attachReport(await env.aws.waitForExecution(executionArn));
    expect([execution.report.outcome, await listCordonedNodes(env)]).toEqual(['aborted', ['a']]);
    await relaxPdb();
    const { code } = await cliRun;

    await checkInvariants();
    expect([code, await listCordonedNodes(env), await env.cluster.listSpillwayMetadata()]).toEqual([0, [], []]);
  });

  test('stays cordoned when a rollout that listed it earlier is interrupted', async () => {
    await createWorkerGroup(env, ['a', 'b', 'c']);
    await env.cluster.runKubectl(['label', 'node', 'b', 'node-role.kubernetes.io/control-plane=']);
    await placePdbBlockedPod(env, 'b');
    const checkInvariants = await env.watchInvariants('a', 'b');
    const { cliRun: rolloutRun } = await startBlockedRun('drain b a', 'b');
    const { cliRun, finishCommand } = await startMaintenance('--take-over');

    rolloutRun.child.kill('SIGINT');
    await rolloutRun;
    expect(await listCordonedNodes(env)).toEqual(['a']);
    await finishCommand();
    const { report } = await cliRun;

    await checkInvariants();
    expect([getOutcomes(report), await listCordonedNodes(env)]).toEqual([['a clean'], []]);
  });
});

describe('a terminating instance', () => {
  test('aborts a blocked drain or restart, and refuses a later one even with --take-over', async () => {
    const instanceIds = (await env.createGroup('workers', ['a', 'b', 'spare'])).slice(0, 2);
    await env.cluster.placeWorkloads(
      [{ manifest: buildStatefulSet('db'), on: { a: 1, b: 1, spare: 1 } }],
      [buildPdb('db', { minAvailable: 3 })],
    );
    const checkInvariants = await env.watchInvariants('a', 'b');
    const runs = await Promise.all([startBlockedRun('drain a'), startBlockedRun('restart b', 'b')]);

    await Promise.all(instanceIds.map(env.scaleIn));
    const results = await Promise.all(runs.map(({ cliRun }) => cliRun));
    expect(results.map(({ code, report }) => [code, ...getOutcomes(report)])).toEqual([
      [1, 'a aborted'],
      [1, 'b aborted'],
    ]);
    expect(await listCordonedNodes(env)).toEqual(['a', 'b']);
    for (const result of await Promise.all(['drain a --take-over', 'restart b --take-over'].map(runCommandLine)))
      expectRefusal(result, 'is terminating');
    await env.cluster.apply([buildPdb('db', { minAvailable: 1 })]);
    await Promise.all(instanceIds.map((instanceId) => env.waitForDrain(instanceId)));

    await checkInvariants();
    expect(getAwsCalls(env, 'RebootInstances')).toEqual([]);
  });

  test('is drained while maintain runs its command, and maintain does not uncordon it', async () => {
    const [instanceId] = await env.createGroup('workers', ['a', 'b']);
    const checkInvariants = await env.watchInvariants('a');
    const { cliRun, finishCommand } = await startMaintenance();
    const [completionStarted, maintenanceEnded] = [Promise.withResolvers(), Promise.withResolvers()];
    env.aws.intercept(({ action }) => {
      if (action !== 'CompleteLifecycleAction') return undefined;
      completionStarted.resolve();
      return maintenanceEnded.promise;
    });

    await env.scaleIn(instanceId);
    await completionStarted.promise;
    await finishCommand();
    const { report } = await cliRun;
    const cordonedNodes = await listCordonedNodes(env);
    maintenanceEnded.resolve();
    const hookDrain = await env.waitForDrain(instanceId);

    await checkInvariants();
    expect([getOutcomes(report), cordonedNodes, hookDrain.report.outcome]).toEqual([['a aborted'], ['a'], 'clean']);
  });
});

describe('after SIGKILL', () => {
  test('of drain, restart takes the node and restores its original state', async () => {
    await createWorkerGroup(env, ['a', 'b']);
    env.instanceNodes.rebootOptions = { downMs: 0 };
    const relaxPdb = await placePdbBlockedPod(env, 'a');
    const originalState = await getNodeState('a');
    const checkInvariants = await env.watchInvariants('a');
    await killRun((await startBlockedRun('drain a --leave-load-balancers')).cliRun);
    await relaxPdb();

    const { code, report, stderr } = await runCommandLine('restart a --json');

    await checkInvariants();
    expect(code, stderr).toBe(0);
    expect(report.nodes[0].cordonedBefore).toBeFalsy();
    expect(await getNodeState('a')).toEqual(originalState);
  });

  test('on another host, the node is refused until the lease expires, and the reconciler then restores it', async () => {
    await createWorkerGroup(env, ['a', 'b']);
    await placePdbBlockedPod(env, 'a');
    const originalState = await getNodeState('a');
    const checkInvariants = await env.watchInvariants('a');
    await killRun((await startBlockedRun('restart a')).cliRun);
    const drainState = await getDrainState('a');
    const updateLeases = (changes) =>
      setAnnotation(
        'a',
        JSON.stringify({ ...drainState, claims: drainState.claims.map((lease) => ({ ...lease, ...changes })) }),
      );

    await updateLeases({ holder: { name: 'operator@bastion', hostId: 'bastion', pid: 4242 } });
    const [refusedRun] = await Promise.all([runCommandLine('drain a'), env.aws.runScheduledRules()]);
    expectRefusal(refusedRun, 'is owned by', 'operator@bastion');
    expect(await listCordonedNodes(env)).toEqual(['a']);
    await updateLeases({ expiresAt: Date.now() });
    await env.aws.runScheduledRules();

    await checkInvariants();
    expect(await getNodeState('a')).toEqual(originalState);
  });

  test('during --exec, the node is refused while the command is alive, and then restored by the next run', async () => {
    await createWorkerGroup(env, ['a', 'b']);
    const originalState = await getNodeState('a');
    const checkInvariants = await env.watchInvariants('a');
    const { cliRun, finishCommand } = await startMaintenance();
    await waitUntil(
      'the lease to record the command',
      async () => (await getDrainState('a')).claims[0].step.commandPid,
    );
    await killRun(cliRun);

    expectRefusal(await runCommandLine('maintain a --exec true'), 'may still be running');
    expect(await listCordonedNodes(env)).toEqual(['a']);
    await finishCommand();
    const { code, stderr } = await runCommandLine('maintain a --exec true --json');

    await checkInvariants();
    expect(code, stderr).toBe(0);
    expect(await getNodeState('a')).toEqual(originalState);
  });

  test('of restart, the node is refused until its boot ID has changed', async () => {
    await createWorkerGroup(env, ['a', 'b']);
    const originalState = await getNodeState('a');
    const checkInvariants = await env.watchInvariants('a');
    const rebootRequested = Promise.withResolvers();
    // The call never returns, so the test decides when the node reboots.
    env.aws.intercept(({ action }) => {
      if (action !== 'RebootInstances') return undefined;
      rebootRequested.resolve();
      return cliRun.then(() => ({ code: 'RequestExpired' }));
    });
    const cliRun = runCommandLine('restart a');
    await rebootRequested.promise;
    await killRun(cliRun);

    expectRefusal(await runCommandLine('maintain a --exec true'), 'may still be running');
    await env.cluster.rebootNode('a', { downMs: 0 });
    const { code, stderr } = await runCommandLine('maintain a --exec true --json');

    await checkInvariants();
    expect(code, stderr).toBe(0);
    expect(await getNodeState('a')).toEqual(originalState);
  });

  test('of retire at size zero, a second run resumes the Launch process', async () => {
    await env.addNodes('spare');
    await createWorkerGroup(env, ['a']);
    const checkInvariants = await env.watchInvariants('a');
    const stopIntercepting = env.aws.intercept(async ({ action }) => {
      if (action !== 'ResumeProcesses') return undefined;
      stopIntercepting();
      await killRun(cliRun);
      return { code: 'RequestExpired' };
    });
    const cliRun = runCommandLine('retire --group workers');
    await cliRun;
    expect(await describeGroup(env, 'workers')).toMatchObject({ instanceCount: 0, suspended: ['Launch'] });

    const { code, stderr } = await runCommandLine('retire --group workers');

    await checkInvariants();
    expect(code, stderr).toBe(0);
    expect(await describeGroup(env, 'workers')).toEqual({
      size: [0, 0, 0],
      instanceCount: 0,
      suspended: [],
      spillwayTagKeys: [],
    });
  });
});

describe('an invalid spillway/marks annotation', () => {
  test('that is truncated makes uncordon name the exclusion label that remains', async () => {
    await env.addNodes('a', 'b');
    await runCommandLine('drain a --leave-load-balancers');
    const { annotations } = await getNodeState('a');
    await setAnnotation('a', annotations['spillway/marks'].slice(0, -10));
    const checkInvariants = await env.watchInvariants('a');

    const { report } = await runCommandLine('uncordon a --json');

    await checkInvariants();
    expect(report.nodes[0].summary).toContain(EXCLUSION_LABEL);
    expect([await listCordonedNodes(env), await env.cluster.listSpillwayMetadata()]).toEqual([[], []]);
  });

  test('with a deadline of 1e99 is named by status, which still shows the other nodes', async () => {
    await env.addNodes('a', 'b', 'c');
    await runCommandLine('drain b --leave-load-balancers');
    const lease = { id: 'local:x', trigger: 'manual', action: 'drain', startedAt: 1, deadline: 1e99, phase: 'moving' };
    await setAnnotation('a', JSON.stringify({ version: 1, claims: [lease] }));

    const { code, stdout, stderr } = await runCommandLine('status');

    expect(code, stderr).toBe(0);
    expect(stdout).toMatch(/^a {2}.*(\n .*)*spillway\/marks.* is invalid/m);
    expect(stdout).toMatch(/^b {2}/m);
  });
});

test('a rollout that cannot reach the API server at its end names the nodes that stay cordoned', async () => {
  await createWorkerGroup(env, ['node-1', 'node-2', 'node-3', 'spare']);
  await placePdbBlockedPod(env, 'node-1');
  const checkInvariants = await env.watchInvariants('node-1', 'node-2', 'node-3');
  env.aws.waitScale = 0.01;
  env.aws.lambda.intercept(({ payload }) => {
    if (payload.task === 'ReleaseNodes') env.proxy.stop();
  });

  const { report } = await env.runExecution('Rollout', { nodes: ['node-1', 'node-2', 'node-3'], timeout: '1s' });

  const cordonedNodes = await listCordonedNodes(env);
  await checkInvariants({ allowCordoned: cordonedNodes });
  expect(cordonedNodes).toEqual(['node-2', 'node-3']);
  expect(report.detail).toMatch(/spillway uncordon (node-1 )?node-2 node-3/);
});

test('the CLI renews its lease while the --exec command runs', async () => {
  await env.addNodes('a', 'b');
  const checkInvariants = await env.watchInvariants('a');
  const { cliRun, finishCommand } = await startMaintenance();
  const getExpiry = async () => new Date((await getDrainState('a')).claims[0].expiresAt).getTime();
  const firstExpiry = await getExpiry();

  await expect.poll(getExpiry, { interval: 500 }).toBeGreaterThan(firstExpiry);
  await finishCommand();
  const { report } = await cliRun;

  await checkInvariants();
  expect(getOutcomes(report)).toEqual(['a clean']);
});
