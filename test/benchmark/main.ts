// The benchmark's entry point. The exit code is 1 if a target is missed or a measurement is invalid.
import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { Argument, InvalidArgumentError, program } from 'commander';
import { renderChart } from './chart.ts';
import { measureConcurrentHooks } from './concurrent-hooks.ts';
import { measureControlPlaneBaseline } from './control-plane-baseline.ts';
import { measureDrainTimes } from './drain-time.ts';
import { IMPLEMENTATIONS } from './implementations.ts';
import { measureLargeCluster } from './large-cluster.ts';
import { measureLargeNode } from './large-node.ts';
import { formatSection } from './report.ts';
import { measureSlowApi } from './slow-api.ts';
import { measureStartupTimes } from './startup-time.ts';
import { getExitCode } from './targets.ts';
import { measureWaitingCost } from './waiting-cost.ts';
import { generateWorkloads } from './workload-generator.ts';
import { NAMED_WORKLOADS } from './workloads.ts';

/** Keyed by command-line argument. Each function takes the run count and the seed, and returns the input of `formatSection`. */
const SECTIONS = {
  'start-up': measureStartupTimes,
  'large-node': measureLargeNode,
  'large-cluster': measureLargeCluster,
  'slow-api': measureSlowApi,
  fleet: measureConcurrentHooks,
  cost: measureWaitingCost,
  floor: measureControlPlaneBaseline,
};

function parsePositiveInteger(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Expected a positive integer.');
  return Number(text);
}

const workloadNames = NAMED_WORKLOADS.map(({ name }) => name);
program
  .name('scripts/bench')
  .description(
    'Compares the drain times of kubectl, the CLI, and the lifecycle hook with warm and cold functions. By default, runs the five standard workloads and singleton.',
  )
  .addArgument(
    new Argument('[names...]', 'workloads and sections to run').choices([...workloadNames, ...Object.keys(SECTIONS)]),
  )
  .option('--runs <n>', 'number of runs per median', parsePositiveInteger, 3)
  .option('--generated <n>', 'number of generated workloads to run', parsePositiveInteger)
  .option('--seed <n>', 'seed of the generated workloads and of the throttling', parsePositiveInteger, 1)
  .option('--json <file>', 'write all measurements and target results to a JSON file')
  .option('--chart <file>', 'write the drain times to an SVG file');
for (const { name } of IMPLEMENTATIONS) program.option(`--no-${name}`, `exclude ${name} from the drain times`);
program.exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2)).parse();

const options = program.opts();
const { runs: runCount, generated: generatedCount, seed } = options;
const selectedNames = program.args.length > 0 || generatedCount ? program.args : workloadNames;
const implementations = IMPLEMENTATIONS.filter(({ name }) => options[name]);
const selectedWorkloads = NAMED_WORKLOADS.filter(({ name }) => selectedNames.includes(name));
if (implementations.length === 0) program.error('error: all implementations are excluded');
if (options.chart && selectedWorkloads.length === 0 && !generatedCount)
  program.error('error: --chart requires a workload name or --generated');

const sections = [];
function reportSection(section) {
  sections.push(section);
  console.log(formatSection(section));
}

const machine = `${availableParallelism()} cores of ${cpus()[0]?.model}, Node.js ${process.version}`;
console.log(`${machine}, runs per median: ${runCount}`);

if (selectedWorkloads.length > 0) {
  const workloads = selectedWorkloads;
  reportSection(await measureDrainTimes({ title: 'Drain time', workloads, implementations, runCount }));
}
if (generatedCount) {
  const title = `Drain time of generated workloads, seed ${seed}`;
  const workloads = await generateWorkloads(generatedCount, seed);
  reportSection(await measureDrainTimes({ title, workloads, implementations, runCount, isGenerated: true }));
}
for (const [name, measureSection] of Object.entries(SECTIONS)) {
  if (selectedNames.includes(name)) reportSection(await measureSection(runCount, seed));
}

if (options.json) writeFileSync(options.json, `${JSON.stringify({ machine, runCount, sections }, null, 2)}\n`);
if (options.chart) writeFileSync(options.chart, renderChart(sections.flatMap(({ comparisons = [] }) => comparisons)));
process.exitCode = getExitCode(sections.flatMap(({ targetResults }) => targetResults));
