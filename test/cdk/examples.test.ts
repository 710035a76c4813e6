// Every example in the manual must synthesize.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { mapValues } from 'es-toolkit';
import { expect, test } from 'vitest';
import { readConfig } from '../../lib/config-file.ts';
import { CDK_APP_PATH, synthesizeApp } from '../testenv/environment.ts';
import { createIsolatedEnv, createTempDirectory, repositoryRoot, runCommand } from '../testenv/processes.ts';
import { runApp } from './templates.ts';

const EXAMPLES_DIRECTORY = join(repositoryRoot, 'docs', 'examples');

function readTemplates(assemblyDirectory) {
  const fileNames = readdirSync(assemblyDirectory).filter((name) => name.endsWith('.template.json'));
  return Object.fromEntries(
    fileNames.map((name) => [name.replace('.template.json', ''), readFileSync(join(assemblyDirectory, name), 'utf8')]),
  );
}

test('the example config files synthesize the expected stacks', async () => {
  const configs = readdirSync(EXAMPLES_DIRECTORY)
    .filter((name) => name.endsWith('.yaml'))
    .map((name) => readConfig(join(EXAMPLES_DIRECTORY, name)));
  const clusters = configs.flatMap((config) =>
    config.clusters.map((cluster) => ({ ...cluster, policy: { ...config.policy, ...cluster.policy } })),
  );
  const expectedSubstrings = {
    'Spillway-china': 'cn-north-1',
    'Spillway-government': 'us-gov-west-1',
    'Spillway-kops-example-com': 'spillway-drain-kops/example/com',
    'Spillway-legacy': 'eksctl create iamidentitymapping --cluster legacy',
    'Spillway-private': 'subnet-4e5f6a7b',
    'Spillway-prod-012345678901-eu-west-1': '012345678901:on-call',
    'Spillway-prod-012345678901-us-east-1': 'policy/WorkloadBoundary',
    'Spillway-prod-eu-west-1': 'launchGate',
    'Spillway-staging': '111122223333',
  };

  const templates = readTemplates(await synthesizeApp({ clusters }));

  expect(mapValues(templates, (template, stackName) => template.includes(expectedSubstrings[stackName]))).toEqual(
    mapValues(expectedSubstrings, () => true),
  );
});

test.each([
  ['existing-cluster.ts', 'Drainer', 'on-call@example.com'],
  ['new-cluster.ts', 'Platform', 'spillway/enabled'],
])('the example %s synthesizes the stack %s', async (name, stackName, expectedSubstring) => {
  expect(readTemplates(await runApp(join(EXAMPLES_DIRECTORY, name)))[stackName]).toContain(expectedSubstring);
});

test.each([
  ['clusters: [{name: a}]', { cluster: 'b' }, 'spillway.yaml does not list the cluster b. Fix: add it to clusters'],
  ['clusters: [{name: a.b}, {name: a-b}]', {}, 'clusters[1]: a-b has the name or the stack of an earlier cluster'],
])('the app rejects %s with context %j in a one-line error', async (configText, context, expectedMessage) => {
  const cwd = createTempDirectory('app');
  writeFileSync(join(cwd, 'spillway.yaml'), configText);
  const processEnv = createIsolatedEnv({ CDK_CONTEXT_JSON: JSON.stringify(context) });
  const { code, stderr } = await runCommand(process.execPath, [CDK_APP_PATH], { cwd, env: processEnv });
  expect([code, stderr.trim().split('\n')]).toEqual([1, [expect.stringContaining(`spillway: ${expectedMessage}`)]]);
});
