// CloudFormation replaces a resource whose logical ID or physical name changes, which would abort running executions.
import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { CDK_APP_PATH } from '../testenv/environment.ts';
import { createIsolatedEnv, createTempDirectory, runCommand } from '../testenv/processes.ts';

const FIXTURE_DIRECTORY = join(import.meta.dirname, '..', 'fixtures', 'format-v1');
const NAME_PROPERTY_PATTERN = /^(StateMachine|Function|Role|Policy|Topic|Queue|Alarm|LogGroup|Dashboard|Group)?Name$/;
const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));
const releasedStacks = readJson(FIXTURE_DIRECTORY, 'stacks.json');
const appDirectory = createTempDirectory('upgrade');
const assemblyDirectory = join(appDirectory, 'cdk.out');

function getResourceIdentity({ Type, Properties = {} }) {
  const names = Object.entries(Properties).filter(([key]) => NAME_PROPERTY_PATTERN.test(key));
  return { type: Type, names: Object.fromEntries(names) };
}

beforeAll(async () => {
  copyFileSync(join(FIXTURE_DIRECTORY, 'spillway.yaml'), join(appDirectory, 'spillway.yaml'));
  const env = createIsolatedEnv({ CDK_OUTDIR: assemblyDirectory });
  const { code, stderr } = await runCommand(process.execPath, [CDK_APP_PATH], { cwd: appDirectory, env });
  expect(code, stderr).toBe(0);
});

test.for(Object.keys(releasedStacks))(
  'stack %s keeps every logical ID, resource type, physical name and output of format version 1',
  (stackName) => {
    const { resources, outputs } = releasedStacks[stackName];
    const { Resources, Outputs } = readJson(assemblyDirectory, `${stackName}.template.json`);

    const identities = Object.keys(resources).map((id) => [id, Resources[id] && getResourceIdentity(Resources[id])]);
    expect(Object.fromEntries(identities)).toEqual(resources);
    expect(Object.keys(Outputs)).toEqual(expect.arrayContaining(outputs));
  },
);
