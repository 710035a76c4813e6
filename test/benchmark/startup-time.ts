// The CLI's startup time, and the import time of each Lambda bundle.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { CLI_PATH } from '../testenv/environment.ts';
import { createIsolatedEnv, repositoryRoot, runCommand } from '../testenv/processes.ts';
import { repeatRuns } from './measurement.ts';
import { formatMilliseconds } from './report.ts';
import { getMedian } from './statistics.ts';
import { evaluateTarget } from './targets.ts';

const RUN_COUNT = 15;

async function runNode(args) {
  const env = createIsolatedEnv({ SPILLWAY_SETTINGS: '{"cluster":"demo"}' });
  const { code, stdout, stderr } = await runCommand(process.execPath, args, { env });
  if (code !== 0) throw new Error(`node ${args.join(' ')} exited with code ${code}: ${stderr}`);
  return stdout;
}

async function measureProcessMs(args) {
  const startTime = performance.now();
  await runNode(args);
  return performance.now() - startTime;
}

async function measureImportMs(bundleName) {
  const bundleUrl = pathToFileURL(join(repositoryRoot, 'dist', 'functions', bundleName, 'index.mjs'));
  const script = `
    const startTime = performance.now();
    await import(${JSON.stringify(bundleUrl)});
    process.stdout.write(String(performance.now() - startTime));`;
  return Number.parseFloat(await runNode(['--input-type=module', '--eval', script]));
}

const OPERATIONS = [
  { name: 'node with an empty script', measureMs: () => measureProcessMs(['--eval', '0']) },
  { name: 'spillway --help', measureMs: () => measureProcessMs([CLI_PATH, '--help']), targetMs: 150 },
  { name: 'import of the cluster bundle', measureMs: () => measureImportMs('cluster'), targetMs: 300 },
  { name: 'import of the control bundle', measureMs: () => measureImportMs('control'), targetMs: 300 },
];

export async function measureStartupTimes() {
  const measurements = await Array.fromAsync(OPERATIONS, async ({ name, measureMs, targetMs }) => ({
    name,
    durationMs: getMedian(await repeatRuns(RUN_COUNT, measureMs)),
    targetMs,
  }));
  return {
    title: `Startup time, median of ${RUN_COUNT} runs`,
    tables: [
      measurements.map(({ name, durationMs, targetMs }) => ({
        operation: name,
        time: formatMilliseconds(durationMs),
        target: targetMs && `under ${formatMilliseconds(targetMs)}`,
      })),
    ],
    targetResults: measurements
      .filter(({ targetMs }) => targetMs)
      .map(({ name, durationMs, targetMs }) =>
        evaluateTarget(name, durationMs, { under: targetMs }, formatMilliseconds),
      ),
    measurements,
  };
}
