// The main section: every implementation drains the same workloads, each time in a reset cluster.
import { mapValues, maxBy } from 'es-toolkit';
import { withDeployedStack } from './cluster-setup.ts';
import {
  blocksKubectl,
  evaluateDrainTimeTargets,
  getMaxMeanSpeedup,
  getMaxRequestCount,
  getMeanSpeedup,
} from './drain-time-targets.ts';
import { getLowerBoundMs } from './lower-bound.ts';
import { measureWorkload, summarizeRuns } from './measurement.ts';
import { formatCostColumns } from './pricing.ts';
import { formatMilliseconds, formatRatio, formatRunDuration, formatSeconds } from './report.ts';
import { countTargetPods } from './workloads.ts';

/** Four of kubectl's 5 s retry intervals, which is enough to show that it makes no progress. */
const BLOCKED_KUBECTL_TIMEOUT_MS = 20_000;

async function compareImplementations(env, workload, implementations, runCount) {
  const runsByImplementation = Object.fromEntries(implementations.map(({ name }) => [name, []]));
  // Runs are interleaved so that a temporary slowdown of the machine affects all implementations.
  for (let runNumber = 1; runNumber <= runCount; runNumber++) {
    for (const implementation of implementations) {
      const { name, isBaseline } = implementation;
      // kubectl's duration is set by its rate limiter and retry interval, so it barely varies.
      if (isBaseline && runNumber > 1) continue;
      const timeoutMs = isBaseline && blocksKubectl(workload) ? BLOCKED_KUBECTL_TIMEOUT_MS : undefined;
      const run = await measureWorkload(env, implementation, workload, { timeoutMs });
      console.error(`${workload.name}, ${name}, run ${runNumber}: ${formatRunDuration(run)}`);
      runsByImplementation[name].push(run);
    }
  }
  return { workload, summaries: mapValues(runsByImplementation, summarizeRuns) };
}

const formatDurationRow = ({ workload, summaries }) => ({
  workload: workload.name,
  pods: countTargetPods(workload),
  'lower bound': formatSeconds(getLowerBoundMs(workload)),
  ...mapValues(summaries, formatRunDuration),
});

function formatResourceUsageRow({ workload, summaries }) {
  const hookSummaries = [summaries.warm, summaries.cold].filter(Boolean);
  return {
    workload: workload.name,
    [`requests: ${Object.keys(summaries).join(', ')}`]: Object.values(summaries)
      .map(({ requestCount }) => requestCount)
      .join(', '),
    'request target': getMaxRequestCount(workload) ?? 'inapplicable: evictions block',
    ...(hookSummaries.length > 0 && {
      'event to cordon': hookSummaries.map(({ cordonLatencyMs }) => formatMilliseconds(cordonLatencyMs)).join(', '),
      ...formatCostColumns(hookSummaries[0]),
    }),
  };
}

function* formatNotes(comparisons, implementations) {
  const speedupCount = comparisons.filter(
    ({ workload, summaries }) => summaries.kubectl && !blocksKubectl(workload),
  ).length;
  const formatMean = (speedup) => `${formatRatio(speedup)} kubectl (geometric mean of ${speedupCount})`;
  if (speedupCount > 0) yield `lower bounds: ${formatMean(getMaxMeanSpeedup(comparisons))}`;
  for (const { name } of implementations.filter(({ isBaseline }) => !isBaseline)) {
    if (speedupCount > 0) yield `${name}: ${formatMean(getMeanSpeedup(comparisons, name))}`;
    const getRatio = ({ workload, summaries }) => summaries[name].durationMs / getLowerBoundMs(workload);
    const worstCase = maxBy(comparisons, getRatio);
    yield `${name}: at most ${formatRatio(getRatio(worstCase))} the lower bound, on ${worstCase.workload.name}`;
  }
  for (const { workload, summaries } of comparisons) {
    const violations = summaries.kubectl?.invariantViolations ?? [];
    if (violations.length > 0)
      yield `${workload.name}, kubectl: ${violations.length} invariant violations, such as ${violations[0]}`;
  }
}

export async function measureDrainTimes({ title, workloads, implementations, runCount, isGenerated }) {
  const comparisons = await withDeployedStack({}, (env) =>
    Array.fromAsync(workloads, (workload) => compareImplementations(env, workload, implementations, runCount)),
  );
  return {
    title,
    tables: [comparisons.map(formatDurationRow), comparisons.map(formatResourceUsageRow)],
    notes: formatNotes(comparisons, implementations).toArray(),
    targetResults: evaluateDrainTimeTargets(comparisons, implementations, { isGenerated }),
    comparisons,
  };
}
