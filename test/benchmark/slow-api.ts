// kubectl and the CLI drain the standard workloads through a proxy that throttles or delays requests.
import { setTimeout as sleep } from 'node:timers/promises';
import { createThrottler } from '../testenv/kubernetes/throttling.ts';
import { withDeployedStack } from './cluster-setup.ts';
import { createCliDrain, KUBECTL } from './implementations.ts';
import { measureWorkload, repeatRuns, summarizeRuns } from './measurement.ts';
import { formatRatio, formatRunDuration } from './report.ts';
import { createInvalidResult, evaluateTarget, validateRuns } from './targets.ts';
import { STANDARD_WORKLOADS } from './workloads.ts';

/** `target` applies to the CLI's time divided by kubectl's. */
const CONDITIONS = [
  { name: '10% throttled', target: { atMost: 2 }, createInterceptor: (seed) => createThrottler(10, seed) },
  { name: '200 ms of latency', target: { under: 1 }, createInterceptor: () => () => sleep(200) },
];

/** The interceptor is installed after the workload is deployed, because a reset removes it. */
const addInterceptor = (implementation, interceptor) => ({
  ...implementation,
  execute(env, ...args) {
    env.proxy.intercept(interceptor);
    return implementation.execute(env, ...args);
  },
});

async function compareImplementations(env, condition, workload, runCount, seed) {
  const runs = await repeatRuns(runCount, (runIndex) =>
    Array.fromAsync([KUBECTL, createCliDrain()], async (implementation) => {
      const interceptor = condition.createInterceptor(`${seed} ${workload.name} ${runIndex}`);
      const run = await measureWorkload(env, addInterceptor(implementation, interceptor), workload);
      if (env.proxy.requests.length === 0) run.errors.push('no request passed the proxy');
      console.error(`${condition.name}, ${workload.name}, ${implementation.name}: ${formatRunDuration(run)}`);
      return run;
    }),
  );
  const [kubectl, cli] = [0, 1].map((index) => summarizeRuns(runs.map((pair) => pair[index])));
  return { condition, workload, kubectl, cli, ratio: cli.durationMs / kubectl.durationMs };
}

function evaluateComparison({ condition, workload, kubectl, cli, ratio }) {
  const name = `${condition.name}, ${workload.name}`;
  return [
    // The invariants do not apply to kubectl.
    ...kubectl.errors.map((error) => createInvalidResult(`${name}, kubectl`, error)),
    ...validateRuns(`${name}, cli`, cli),
    evaluateTarget(`${name}, cli / kubectl`, ratio, condition.target, formatRatio),
  ];
}

export async function measureSlowApi(runCount, seed) {
  const cases = CONDITIONS.flatMap((condition) => STANDARD_WORKLOADS.map((workload) => [condition, workload]));
  const results = await withDeployedStack(
    {},
    (env) => Array.fromAsync(cases, (each) => compareImplementations(env, ...each, runCount, seed)),
    { direct: false },
  );
  const rows = results.map(({ condition, workload, kubectl, cli, ratio }) => ({
    'API server': condition.name,
    workload: workload.name,
    kubectl: formatRunDuration(kubectl),
    cli: formatRunDuration(cli),
    'cli / kubectl': formatRatio(ratio),
  }));
  return { title: `Slow API server, seed ${seed}`, tables: [rows], targetResults: results.flatMap(evaluateComparison) };
}
