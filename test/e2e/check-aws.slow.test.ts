import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { ASSUMPTIONS } from '../../scripts/real-aws/assumptions.ts';
import { CLUSTER_NAME } from '../testenv/environment.ts';
import { createTempDirectory, repositoryRoot, runCommand, waitUntil } from '../testenv/processes.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import { captureStderr, describeGroup } from './manual-drain-fixture.ts';

const env = useTestEnvironment({ aws: { waitScale: 0.2 } });
const NODE_NAMES = ['a', 'b', 'c'];

beforeAll(async () => {
  const { account, region, runCdk } = env.aws;
  const { code, stderr } = await runCdk(['bootstrap', `aws://${account}/${region}`], {
    cwd: createTempDirectory('bootstrap'),
  });
  expect(code, stderr).toBe(0);
});

// Bypasses scripts/check-aws, which would install dependencies and rebuild dist/.
const runCheckAws = (flags, input?) =>
  runCommand(
    process.execPath,
    [join(repositoryRoot, 'scripts/real-aws/main.ts'), '--cluster', CLUSTER_NAME, '--group', 'scratch', ...flags],
    {
      cwd: createTempDirectory('check'),
      env: { ...env.aws.processEnv, KUBECONFIG: env.cluster.adminKubeconfig },
      input,
    },
  );
const listAssumptions = (stdout, status) =>
  [...stdout.matchAll(new RegExp(`^${status} +(\\S+)`, 'gm'))].map(([, name]) => name);

async function expectChangesReverted() {
  expect(await describeGroup(env, 'scratch')).toMatchObject({ size: [3, 3, 10], instanceCount: 3 });
  expect(env.aws.listResources('AWS::StepFunctions::StateMachine')).toEqual([]);
  await waitUntil('the namespace spillway-check to be deleted', async () =>
    (await env.cluster.runKubectl(['get', 'namespace', 'spillway-check'])).stderr.includes('NotFound'),
  );
}

test('check-aws changes nothing if the prompt is declined or the group has too few schedulable nodes', async () => {
  await env.createGroup('scratch', NODE_NAMES, { reconcile: false });
  const declinedResult = await runCheckAws([], 'n\n');
  await env.cluster.runKubectl(['cordon', 'a']);
  const tooFewNodesResult = await runCheckAws(['--yes']);

  expect(declinedResult).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/TERMINATE two instances[^]*Nothing was changed/),
  });
  expect(tooFewNodesResult).toMatchObject({ code: 2, stderr: expect.stringContaining('has 2 schedulable nodes') });
  expect(
    env.aws.calls.filter(({ service, action }) => service === 'autoscaling' && !action.startsWith('Describe')),
  ).toEqual([]);
  expect(env.aws.listResources('AWS::StepFunctions::StateMachine')).toEqual([]);
});

test('check-aws reports that every assumption holds in the test environment, and reverts its changes', async () => {
  await env.createGroup('scratch', NODE_NAMES, { min: 3, reconcile: false });
  const checkInvariants = await env.watchInvariants(...NODE_NAMES);

  const { code, stdout, stderr } = await runCheckAws([], 'y\n');

  expect(listAssumptions(stdout, 'held'), stdout + stderr).toEqual(Object.keys(ASSUMPTIONS));
  expect(code).toBe(0);
  // `expire` moves the force-delete time to the time of its CreateTags call.
  await checkInvariants({
    forceDeleteTime: env.aws.calls.findLast(({ principal, action }) => principal === 'admin' && action === 'CreateTags')
      .at,
  });
  await expectChangesReverted();
});

test('check-aws reports a broken assumption, and reverts its changes after SIGINT', async () => {
  await env.createGroup('scratch', NODE_NAMES, { min: 3, reconcile: false });
  await env.cluster.runKubectl(['delete', '--filename=-'], { input: (await env.runCli(['rbac'])).stdout });
  env.aws.intercept(({ principal, action }) =>
    principal === 'admin' && action === 'CompleteLifecycleAction'
      ? { code: 'ValidationError', message: 'Nothing is pending' }
      : undefined,
  );

  const command = runCheckAws(['--yes']);
  await captureStderr(command).waitForText(ASSUMPTIONS.status, 120_000);
  command.child.kill('SIGINT');
  const { code, stdout } = await command;

  expect([code, listAssumptions(stdout, 'BROKEN')]).toEqual([1, ['no-action']]);
  expect(stdout).toContain('\n    Nothing is pending\n');
  expect(listAssumptions(stdout, 'unchecked')).toEqual(expect.arrayContaining(['force', 'destroy']));
  expect((await env.cluster.runKubectl(['get', 'clusterrole', 'spillway'])).stderr).toContain('NotFound');
  await expectChangesReverted();
});

test('the manual lists every assumption that check-aws verifies', () => {
  const manual = readFileSync(join(repositoryRoot, 'docs/real-aws.md'), 'utf8');
  expect([...manual.matchAll(/^\| `([\w-]+)` +\|/gm)].map(([, name]) => name)).toEqual(Object.keys(ASSUMPTIONS));
});
