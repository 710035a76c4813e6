// Drains generated clusters with kubectl and with Spillway. For a long run: DIFFERENTIAL_SEED=1000 DIFFERENTIAL_COUNT=200.
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { once, range } from 'es-toolkit';
import { afterAll, test } from 'vitest';
import { startTestEnvironment } from '../testenv/environment.ts';
import { buildScenarioCluster } from './differential-cluster.ts';
import { listViolations, summarizeResults } from './differential-comparison.ts';
import { drainWithKubectl, drainWithSpillway } from './differential-drains.ts';
import { countEvictionGroups, generateScenario, isOutcomeDetermined } from './differential-scenario.ts';

const DEFAULT_SEEDS = [3, 6, 13, 102, 97];
const { DIFFERENTIAL_SEED, DIFFERENTIAL_COUNT } = process.env;
const isCustomRun = (DIFFERENTIAL_SEED ?? DIFFERENTIAL_COUNT) !== undefined;
const SEEDS = isCustomRun
  ? range(Number(DIFFERENTIAL_COUNT ?? 1)).map((index) => Number(DIFFERENTIAL_SEED ?? 1) + index)
  : DEFAULT_SEEDS;

const idleEnvironments = [];
const results = [];
// Unlike the test environment's directories, it outlives the run.
const getOutputDirectory = once(() => mkdtempSync(join(tmpdir(), 'spillway-differential-')));

/** Concurrent seeds have a control plane each, so vitest's `--maxConcurrency` sets the number of control planes. */
async function drainScenario(scenario) {
  const env = idleEnvironments.pop() ?? (await startTestEnvironment({ direct: true }));
  try {
    await buildScenarioCluster(env.cluster, scenario);
    const kubectl = await drainWithKubectl(env);
    await env.reset();
    await buildScenarioCluster(env.cluster, scenario);
    return { kubectl, spillway: await drainWithSpillway(env, scenario) };
  } finally {
    await env.reset().finally(() => idleEnvironments.push(env));
  }
}

afterAll(async () => {
  if (isCustomRun) console.table(summarizeResults(results));
  await Promise.all(idleEnvironments.map((env) => env.stop()));
});

test.for(SEEDS)(
  'Spillway does no worse than kubectl, seed %i',
  { concurrent: isCustomRun },
  async (seed, { expect }) => {
    const scenario = generateScenario(seed);

    const drains = await drainScenario(scenario);

    expect(drains.spillway.placement, 'the initial placement').toEqual(drains.kubectl.placement);
    const result = {
      evictionGroupCount: countEvictionGroups(scenario),
      isDetermined: isOutcomeDetermined(scenario),
      ...drains,
    };
    results.push(result);
    const violations = listViolations(result);
    if (violations.length === 0) return;
    const outputFile = join(getOutputDirectory(), `seed-${seed}.json`);
    writeFileSync(outputFile, JSON.stringify({ violations, scenario, ...result }, undefined, 2));
    expect(violations, `the scenario and both drains are in ${outputFile}`).toEqual([]);
  },
);
