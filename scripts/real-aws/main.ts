import { mkdtempDisposableSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { Command } from 'commander';
import { stringify } from 'yaml';
import { EXIT_CODES } from '../../cli/exit-codes.ts';
import { getErrorMessage } from '../../functions/api/errors.ts';
import { createAssumptionChecker } from './assumptions.ts';
import { type CommandRunner, createCommandRunner } from './commands.ts';
import { NAMESPACE } from './manifests.ts';
import { type CheckOptions, type CheckTarget, runPreflightChecks, STACK_NAME } from './preflight.ts';
import { type CleanupSteps, runChecks } from './run-checks.ts';

async function promptForConfirmation({ cluster, group, originalSize, yes }: CheckTarget): Promise<boolean> {
  console.error(`On cluster ${cluster}, this will:
  deploy the stack ${STACK_NAME}, and apply the output of \`spillway rbac\` unless those objects exist
  run two small pods in the namespace ${NAMESPACE}
  TERMINATE two instances of ${group}, evicting every pod on them and force-deleting blocked pods
  delete everything that it created, and restore the group's desired capacity to ${originalSize.DesiredCapacity}`);
  if (yes) return true;
  process.stderr.write('Continue? [y/N] ');
  // readline's question() never settles when stdin is at EOF.
  for await (const line of createInterface({ input: process.stdin })) return /^y(es)?$/i.test(line.trim());
  return false;
}

/** Runs the steps in reverse order of registration. Returns one message per failed step. */
async function runCleanupSteps(cleanupSteps: CleanupSteps, runner: CommandRunner): Promise<string[]> {
  const failures: string[] = [];
  for (const [description, runStep] of [...cleanupSteps].reverse()) {
    console.error(`Cleaning up: ${description}`);
    await runStep(runner).catch((error: unknown) =>
      failures.push(`Manual cleanup required: ${description}. The step failed with: ${getErrorMessage(error)}`),
    );
  }
  return failures;
}

async function main(options: CheckOptions): Promise<number> {
  using workingDirectory = mkdtempDisposableSync(join(tmpdir(), 'spillway-check-'));
  const uninterruptibleRunner = createCommandRunner(workingDirectory.path, options.context);
  const target = await runPreflightChecks(options, uninterruptibleRunner);
  if (!(await promptForConfirmation(target))) {
    console.error('Nothing was changed.');
    return EXIT_CODES.usage;
  }
  const clusterConfig = {
    name: target.cluster,
    stackName: STACK_NAME,
    groups: [target.group],
    policy: { timeout: '15m' },
  };
  writeFileSync(join(workingDirectory.path, 'spillway.yaml'), stringify({ clusters: [clusterConfig] }));

  const abortController = new AbortController();
  const { signal } = abortController;
  for (const signalName of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signalName, () => abortController.abort());
  // A write error on a closed terminal must not abort the cleanup.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  const checker = createAssumptionChecker(signal);
  const cleanupSteps: CleanupSteps = new Map();
  const runner = createCommandRunner(workingDirectory.path, options.context, signal);
  await runChecks(target, runner, checker.checkAssumption, cleanupSteps).catch((error: unknown) =>
    console.error(signal.aborted ? 'Interrupted.' : `Cannot run the remaining checks: ${getErrorMessage(error)}`),
  );
  const cleanupFailures = await runCleanupSteps(cleanupSteps, uninterruptibleRunner);
  console.log([...checker.formatResults(), ...cleanupFailures].join('\n'));
  return checker.hasPassedAllChecks() && cleanupFailures.length === 0 ? EXIT_CODES.clean : EXIT_CODES.failed;
}

const options = new Command('scripts/check-aws')
  .description('Runs Spillway on a disposable EKS cluster, and reports which assumptions about AWS held.')
  .requiredOption('--cluster <name>', 'name of the EKS cluster')
  .requiredOption('--group <name>', "self-managed Auto Scaling group with three or more of the cluster's nodes")
  .option('--context <name>', 'kubeconfig context with cluster-admin permissions')
  .option('--image <image>', 'container image of the test pods', 'registry.k8s.io/pause:3.10')
  .option('--yes', 'skip the confirmation prompt')
  .exitOverride(({ exitCode }) => process.exit(exitCode && EXIT_CODES.usage))
  .parse()
  .opts<CheckOptions>();
process.exitCode = await main(options).catch((error: unknown) => {
  console.error(`check-aws: ${getErrorMessage(error)}`);
  return EXIT_CODES.usage;
});
