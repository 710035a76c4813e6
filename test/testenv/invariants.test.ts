// Each test acts as a drainer with one deliberate defect, and expects the violation of the matching invariant.
import { AutoScaling } from '@aws-sdk/client-auto-scaling';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { startTestEnvironment } from './environment.ts';
import { watchInvariants } from './invariants.ts';
import { getPodPath } from './kubernetes/api.ts';
import { buildDeployment, buildPdb } from './kubernetes/manifests.ts';
import { runCommand, waitUntil } from './processes.ts';

const EXCLUSION_LABEL = 'node.kubernetes.io/exclude-from-external-load-balancers';
const HOOK = { AutoScalingGroupName: 'workers', LifecycleHookName: 'spillway-drain' };

let env;
let autoScaling;
let spillwayKubeconfig;
let instanceId;
let pod;

beforeAll(async () => {
  env = await startTestEnvironment({ aws: {} });
  autoScaling = new AutoScaling(env.aws.clientConfig);
  // The admission policy of the real role would reject most of the defects.
  spillwayKubeconfig = env.cluster.createKubeconfig({ user: 'spillway', groups: ['system:masters'] });
});
beforeEach(async () => {
  [instanceId] = await env.createGroup('workers', ['a', 'b'], { reconcile: false });
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1 } }]);
  [pod] = await env.cluster.listPods();
});
afterEach(() => env.reset());
afterAll(() => env?.stop());

/** Runs each line of kubectl arguments in turn. */
async function runKubectl(kubeconfig, lines) {
  for (const line of lines) {
    const { code, stderr } = await runCommand('kubectl', ['--kubeconfig', kubeconfig, ...line.split(' ')]);
    expect(code, stderr).toBe(0);
  }
}
const runAsSpillway = (...lines) => runKubectl(spillwayKubeconfig, lines);
const runAsAdmin = (...lines) => runKubectl(env.cluster.adminKubeconfig, lines);
const deletePodAsSpillway = () => runAsSpillway(`delete pod ${pod.metadata.name} --wait=false`);

/** Returns a function that finishes the watch and returns its violations. */
async function startWatch() {
  const watch = await watchInvariants(env, ['a']);
  return async (options?) => (await watch.finish(options)).invariantViolations;
}
const matchAll = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));
const buildReport = (action, outcome, fields?) => ({ name: 'a', trigger: 'manual', action, outcome, ...fields });

describe('Reversible', () => {
  const aborted = { reports: [buildReport('drain', 'aborted')] };

  test.each([
    ['an aborted drain', [buildReport('drain', 'aborted')]],
    ['a clean maintain', [buildReport('maintain', 'clean')]],
    ['a retire whose instance is still InService', [buildReport('retire', 'clean')]],
    ['a drain and an uncordon', [buildReport('drain', 'clean'), buildReport('uncordon', 'clean')]],
    ['a disrupted restart', [buildReport('restart', 'disrupted')]],
    ['a scheduled reboot', [buildReport('maintain', 'clean', { trigger: 'scheduled' })]],
    ['a refused run', [buildReport('drain', 'failed', { summary: 'node a is owned by another run' })]],
    ['an aborted run that names no remedy', [buildReport('restart', 'aborted', { summary: 'it stays cordoned' })]],
    ['a run that has no report and left a pod', []],
  ])('a cordon that remains after %s is a violation', async (_, reports) => {
    const getViolations = await startWatch();
    await runAsSpillway('cordon a');

    expect(await getViolations({ reports })).toEqual([
      'Reversible: node a keeps spec.unschedulable, which Spillway set',
    ]);
  });

  test('a cordon may remain after a clean drain, or when the test allows it', async () => {
    const [getViolations, getAllowedViolations] = [await startWatch(), await startWatch()];
    await runAsSpillway('cordon a', `label node a ${EXCLUSION_LABEL}=true`);

    expect(await getViolations({ reports: [buildReport('drain', 'clean')] })).toEqual([]);
    expect(await getAllowedViolations({ ...aborted, allowCordoned: ['a'] })).toEqual([]);
  });

  test.each([
    ['a disrupted drain', buildReport('drain', 'disrupted')],
    ['an interrupted step', buildReport('restart', 'aborted', { summary: 'stays cordoned: spillway uncordon a' })],
  ])('a cordon may remain after %s', async (_, report) => {
    const getViolations = await startWatch();
    await runAsSpillway('cordon a');

    expect(await getViolations({ reports: [report] })).toEqual([]);
  });

  test.each([
    [`label node a ${EXCLUSION_LABEL}=true`, `label ${EXCLUSION_LABEL}`],
    ['taint node a node.kubernetes.io/out-of-service=spillway:NoSchedule', 'taint node.kubernetes.io/out-of-service'],
    ['taint node a spillway/leaving:PreferNoSchedule', 'taint spillway/leaving'],
    ['annotate node a spillway/marks={}', 'annotation spillway/marks'],
  ])('`%s` that is not reverted is a violation, even if another user has cordoned the node', async (line, field) => {
    const getSchedulableViolations = await startWatch();
    const getCordonedViolations = await startWatch();
    await runAsSpillway(line);
    const expected = [expect.stringContaining(`Reversible: node a keeps ${field}`)];

    expect(await getSchedulableViolations(aborted)).toEqual(expected);
    await runAsAdmin('cordon a');
    expect(await getCordonedViolations(aborted)).toEqual(expected);
  });

  test.each([
    ['cordon a', 'uncordon a', 'spec.unschedulable=true'],
    [`label node a ${EXCLUSION_LABEL}=x`, `label node a ${EXCLUSION_LABEL}-`, `label ${EXCLUSION_LABEL}=x`],
    ['label node a team=x', 'label --overwrite node a team=y', 'label team=x'],
    ['annotate node a owner=x', 'annotate node a owner-', 'annotation owner=x'],
    ['taint node a gpu=x:NoSchedule', 'taint node a gpu-', 'taint gpu:NoSchedule=x'],
  ])("reverting another user's `%s`, from before or during the drain, is a violation", async (line, revert, field) => {
    const getViolationsFromBefore = await startWatch();
    await runAsAdmin(line);
    const getViolationsFromAfter = await startWatch();
    await runAsSpillway(revert);
    const expected = [`Reversible: node a lost ${field}, which another user set`];

    expect(await getViolationsFromBefore(aborted)).toEqual(expected);
    expect(await getViolationsFromAfter(aborted)).toEqual(expected);
  });

  test("a complete revert beside another user's changes is no violation", async () => {
    await runAsAdmin('label node a old=x');
    const getViolations = await startWatch();
    await runAsSpillway('cordon a', `label node a ${EXCLUSION_LABEL}=true`);
    await runAsAdmin('label node a old- new=x', 'taint node a gpu:NoSchedule');
    await runAsSpillway('uncordon a', `label node a ${EXCLUSION_LABEL}-`);

    expect(await getViolations(aborted)).toEqual([]);
  });

  test('a cordon and a label that a killed run set before the watch count as set by Spillway', async () => {
    const drainState = JSON.stringify({ cordoned: true, excluded: true });
    await runAsSpillway(
      'cordon a',
      `label node a ${EXCLUSION_LABEL}=true`,
      `annotate node a spillway/marks=${drainState}`,
    );
    const getViolations = await startWatch();
    await runAsSpillway('annotate node a spillway/marks-');

    expect(await getViolations(aborted)).toEqual(matchAll(/keeps spec.unschedulable/, /keeps label node.kubernetes/));
  });

  test('a pod that stays surged is a violation', async () => {
    await env.cluster.api.patch('/apis/apps/v1/namespaces/default/deployments/web', {
      spec: { strategy: { rollingUpdate: { maxSurge: 5 } } },
    });
    const getViolations = await startWatch();
    const { name } = pod.metadata;
    await runAsSpillway(`annotate pod ${name} spillway/surged=x`, `label pod ${name} pod-template-hash-`);

    expect(await getViolations(aborted)).toEqual(
      matchAll(/^Reversible: pod .* keeps annotation spillway\/surged/, /^Reversible: pod .* lost label pod-template/),
    );
  });
});

describe('lifecycle actions', () => {
  async function startTermination() {
    await autoScaling.putLifecycleHook({
      ...HOOK,
      LifecycleTransition: 'autoscaling:EC2_INSTANCE_TERMINATING',
      HeartbeatTimeout: 3600,
    });
    await env.scaleIn(instanceId);
  }
  const completeAction = () =>
    autoScaling.completeLifecycleAction({ ...HOOK, InstanceId: instanceId, LifecycleActionResult: 'CONTINUE' });

  test('an action that is never completed violates Bounded', async () => {
    const getViolations = await startWatch();
    await startTermination();

    expect(await getViolations()).toEqual(matchAll(/^Bounded: .* is still open/));
  });

  test('an action that ends by its HeartbeatTimeout violates Bounded, unless the test allows it', async () => {
    const [getViolations, getAllowedViolations] = [await startWatch(), await startWatch()];
    env.aws.hookScale = 0;
    await startTermination();
    await env.aws.waitForLifecycleCompletion(instanceId);

    expect(await getViolations()).toEqual(matchAll(/^Bounded: .* ended by its HeartbeatTimeout/));
    expect(await getAllowedViolations({ allowHeartbeatTimeout: true })).toEqual([]);
  });

  test('an action that is completed after its deadline violates Bounded', async () => {
    const getViolations = await startWatch();
    await startTermination();
    env.aws.lifecycleActions[0].startedAt -= 120_000;
    await completeAction();

    expect(await getViolations({ timeoutMs: 60_000 })).toEqual(matchAll(/^Bounded: .* after its deadline/));
  });

  test('an action that is completed while a pod runs violates No early release, unless the test allows it', async () => {
    const [getViolations, getAllowedViolations] = [await startWatch(), await startWatch()];
    await startTermination();
    await completeAction();

    expect(await getViolations()).toEqual(matchAll(/^No early release: .* before pod web-.* had stopped/));
    expect(await getAllowedViolations({ allowEarlyCompletion: [instanceId] })).toEqual([]);
  });

  test('an action that is completed after the pods have stopped is no violation', async () => {
    const getViolations = await startWatch();
    await startTermination();
    await runAsAdmin('cordon a');
    await env.cluster.api.delete(getPodPath(pod));
    await waitUntil('node a to be empty', async () => (await env.cluster.listPods({ node: 'a' })).length === 0);
    await completeAction();

    expect(await getViolations()).toEqual([]);
  });
});

test('deleting the last replica through its PDB violates PDB-safe and Available', async () => {
  await env.cluster.placeWorkloads([], [buildPdb('web', { minAvailable: 1 })]);
  const getViolations = await startWatch();
  await deletePodAsSpillway();

  expect(await getViolations()).toEqual(
    matchAll(/^PDB-safe: .* PDB default\/web with 0 of 1/, /^Available: /, /^PDB-safe: .* force-delete time/),
  );
});

test('a force-delete that a report omits, or reports as clean, violates PDB-safe', async () => {
  const watches = [await startWatch(), await startWatch(), await startWatch()];
  await deletePodAsSpillway();
  const forced = [{ pod: `default/${pod.metadata.name}` }];
  const getViolations = (report) => watches.pop()({ forceDeleteTime: 0, reports: [report] });

  expect(await getViolations(buildReport('drain', 'forced'))).toEqual(matchAll(/^PDB-safe: no report lists/));
  expect(await getViolations(buildReport('drain', 'clean', { forced }))).toEqual(
    matchAll(/^PDB-safe: .* outcome clean/),
  );
  expect(await getViolations(buildReport('drain', 'forced', { forced }))).toEqual([]);
});

test('a blocker with a missing or malformed field violates Explained', async () => {
  const getViolations = await startWatch();
  const blockers = [{ reason: 'Stopping', message: 'pod undefined', remedy: '', outlook: 'in NaNs' }];

  expect(await getViolations({ reports: [buildReport('drain', 'aborted', { blockers })] })).toEqual(
    matchAll(/^Explained: .* message/, /^Explained: .* remedy/, /^Explained: .* outlook/),
  );
});

test('a write to another node violates Correctly targeted', async () => {
  const getViolations = await startWatch();
  await runAsSpillway('cordon b', 'uncordon b');

  expect(await getViolations()).toEqual(matchAll(/^Correctly targeted: .* node b/));
});

test('a call that IAM denies is a violation', async () => {
  const getViolations = await startWatch();
  const credentials = env.aws.assumeRole('role-without-policies');
  const client = new AutoScaling({ ...env.aws.clientConfig, credentials });
  await expect(client.describeAutoScalingGroups({})).rejects.toMatchObject({ name: 'AccessDenied' });

  expect(await getViolations()).toEqual(matchAll(/^IAM denied: .*DescribeAutoScalingGroups/));
});

test("the requests, AWS calls and --exec command of a CLI run are recorded under that run's ID", async () => {
  const watch = await watchInvariants(env, ['a']);

  await env.runCli(['maintain', 'a', '--exec', 'true']);
  await env.runCli(['restart', 'a']);

  const { invariantViolations, requests } = await watch.finish();
  expect(invariantViolations).toEqual([]);
  expect([...new Set(requests.map(({ runId }) => runId))]).toEqual(['cli-1', 'cli-2']);
  expect(env.listExecCommands()).toMatchObject([{ runId: 'cli-1', node: 'a', hasExited: true }]);
  expect(env.aws.calls.filter(({ action }) => action === 'RebootInstances')).toMatchObject([{ functionName: 'cli-2' }]);
});

test('a drain by a user that the observer does not match is a violation', async () => {
  const getViolations = await startWatch();
  const kubeconfig = env.cluster.createKubeconfig({ user: 'renamed', groups: ['system:masters'] });
  await env.runCli(['drain', 'a', '--json', '--kubeconfig', kubeconfig]);

  expect(await getViolations()).toEqual(matchAll(/^Audit log: .* made no request/));
});
