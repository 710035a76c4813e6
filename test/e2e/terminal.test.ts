// The CLI in a pseudo-terminal of 50 columns and 10 rows.
import { stripVTControlCharacters } from 'node:util';
import { expect, test } from 'vitest';
import { CLI_PATH } from '../testenv/environment.ts';
import { buildPdb, buildStatefulSet } from '../testenv/kubernetes/manifests.ts';
import { createIsolatedEnv, runCommand, waitUntil } from '../testenv/processes.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import { listCordonedNodes, placePdbBlockedPod } from './manual-drain-fixture.ts';

const env = useTestEnvironment();
const PTY_SCRIPT = 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))';
const CTRL_C = '\u0003';

function runInTerminal(...args) {
  const command = ['sh', '-c', 'stty cols 50 rows 10; exec "$@"', 'sh', process.execPath, CLI_PATH];
  const processEnv = createIsolatedEnv({ KUBECONFIG: env.kubeconfig });
  const result = runCommand('python', ['-c', PTY_SCRIPT, ...command, ...args], {
    env: processEnv,
    keepStdinOpen: true,
  });
  let output = '';
  result.child.stdout.on('data', (chunk) => {
    output += chunk;
  });
  const getOutput = () => stripVTControlCharacters(output);
  return {
    result,
    getOutput,
    typeKeys: (keys) => result.child.stdin.write(keys),
    waitForText: (expectedText) => waitUntil(expectedText, () => getOutput().includes(expectedText)),
  };
}

test('input typed during a drain does not answer the prompt that follows it', async () => {
  await env.addNodes('a', 'b');
  const relaxPdb = await placePdbBlockedPod(env, 'a');
  const checkInvariants = await env.watchInvariants('a');
  const terminal = runInTerminal('maintain', 'a', '--approve', 'after');

  await terminal.waitForText('blocked by PDB');
  terminal.typeKeys('y\n');
  await relaxPdb();
  await terminal.waitForText('Is the maintenance finished');
  terminal.typeKeys('n\n');
  const { code } = await terminal.result;

  await checkInvariants();
  expect([code, await listCordonedNodes(env)]).toEqual([1, ['a']]);
});

test('a truncated live view keeps its header, and Ctrl-C reverts the drain and prints every blocker', async () => {
  await env.addNodes('a', 'b');
  const names = ['ledger', 'queue', 'vault'];
  await env.cluster.placeWorkloads(
    names.map((name) => ({ manifest: buildStatefulSet(name), on: { a: 1 } })),
    names.map((name) => buildPdb(name, { minAvailable: 1 })),
  );
  const checkInvariants = await env.watchInvariants('a');
  const terminal = runInTerminal('drain', 'a');

  await terminal.waitForText('more lines)');
  expect(terminal.getOutput()).toMatch(/a {2}blocked, 0\/3 pods evicted/);
  terminal.typeKeys(CTRL_C);
  const { code } = await terminal.result;

  await checkInvariants();
  expect([code, await listCordonedNodes(env)]).toEqual([1, []]);
  const finalReport = terminal.getOutput().split('aborted after')[1];
  for (const name of names) expect(finalReport).toContain(`blocked by PDB default/${name}`);
});

test('--take-over takes the drain lease of another run, and both report it', async () => {
  await env.addNodes('a', 'b');
  const relaxPdb = await placePdbBlockedPod(env, 'a');
  const checkInvariants = await env.watchInvariants('a');
  const firstRun = runInTerminal('drain', 'a');
  await firstRun.waitForText('blocked by PDB');

  const secondRun = runInTerminal('drain', 'a', '--take-over');
  await Promise.all([
    secondRun.waitForText('taking over the lease of another run'),
    firstRun.waitForText('another run took over its lease'),
  ]);
  await relaxPdb();

  expect([(await firstRun.result).code, (await secondRun.result).code]).toEqual([1, 0]);
  await checkInvariants();
});
