// Synthesizes, queries and lints CloudFormation templates.
import { join } from 'node:path';
import { expect } from 'vitest';
import { createIsolatedEnv, createTempDirectory, runCommand } from '../testenv/processes.ts';

/** Adds `nodejs26.x` to the Lambda runtimes, which cfn-lint 1.47 does not list. */
const CFN_LINT_OVERRIDES_PATH = join(import.meta.dirname, 'cfn-lint-overrides.json');

/** Runs a CDK app in a child process. Returns its output directory. */
export async function runApp(scriptPath) {
  const outputDirectory = createTempDirectory('assembly');
  const env = createIsolatedEnv({ CDK_OUTDIR: outputDirectory });
  const { code, stderr } = await runCommand(process.execPath, [scriptPath], { env, cwd: outputDirectory });
  expect(code, stderr).toBe(0);
  return outputDirectory;
}

export const listResourceProperties = ({ Resources }, resourceType) =>
  Object.values(Resources).flatMap(({ Type, Properties }) => (Type === resourceType ? [Properties] : []));

/** Returns cfn-lint's findings. It runs through `python -c`, because conda-forge's entry point script is broken. */
export async function runCfnLint(templatePaths, region = 'us-east-1') {
  const { stdout, stderr } = await runCommand('python', [
    '-c',
    'from cfnlint.runner import main; main()',
    '--format=json',
    `--override-spec=${CFN_LINT_OVERRIDES_PATH}`,
    // W3005 is a DependsOn that a reference already implies, which CDK emits for every function and state machine.
    '--ignore-checks=W3005',
    `--regions=${region}`,
    '--',
    ...templatePaths,
  ]);
  expect(stdout, stderr).toMatch(/^\[/);
  return JSON.parse(stdout).map(({ Rule, Message, Location }) => `${Rule.Id} ${Location.Path?.join('.')}: ${Message}`);
}
