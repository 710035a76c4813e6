// The targets for draining one node. A comparison is `{ workload, summaries }`, with one summary per implementation.
import { getDisruptionsAllowed, getLowerBoundMs, hasBlockedEvictions } from './lower-bound.ts';
import { formatDollars, formatMilliseconds, formatRatio } from './report.ts';
import { getGeometricMean } from './statistics.ts';
import { createInapplicableResult, evaluateTarget, validateRuns } from './targets.ts';
import { countControllers, countTargetPods, STANDARD_WORKLOADS } from './workloads.ts';

const MIN_MEAN_SPEEDUP = 3.3;
const MAX_DRAIN_DOLLARS = 0.001;
const MAX_WARM_CORDON_LATENCY_MS = 1000;
const MAX_COLD_CORDON_LATENCY_MS = 2000;
const NO_BASELINE_REASON = '--no-kubectl excludes the baseline';

/** kubectl does not surge, so it retries forever if a PDB's `disruptionsAllowed` is 0 with all replicas Ready. */
export const blocksKubectl = ({ controllers }) =>
  controllers.some((controller) => getDisruptionsAllowed(controller) === 0);

/** Undefined if evictions are blocked, because waiting takes additional requests. */
export const getMaxRequestCount = (workload) =>
  hasBlockedEvictions(workload)
    ? undefined
    : Math.floor(1.5 * countTargetPods(workload) + 3 * countControllers(workload) + 25);

function getMaxOverheadMs(workload, { isColdStart }) {
  // More than 100 evictions and their replacements occupy a small control plane for an additional second.
  const overheadMs = countTargetPods(workload) > 100 ? 2000 : 1000;
  // The additional cordon latency that a cold start is allowed is part of the drain time.
  return overheadMs + (isColdStart ? MAX_COLD_CORDON_LATENCY_MS - MAX_WARM_CORDON_LATENCY_MS : 0);
}

/** kubectl's invariant violations are expected, but a failed run invalidates every speedup. */
function validateBaseline({ workload, summaries: { kubectl } }) {
  if (blocksKubectl(workload) && kubectl.hasTimedOut && kubectl.errors.length === 0) return [];
  return validateRuns(`${workload.name}, kubectl`, { ...kubectl, invariantViolations: [] });
}

function* evaluateWorkloadTargets(implementation, { workload, summaries }) {
  const summary = summaries[implementation.name];
  const prefix = `${workload.name}, ${implementation.name}`;
  const invalidResults = validateRuns(prefix, summary);
  if (invalidResults.length > 0) return yield* invalidResults;

  yield evaluateTarget(
    `${prefix}, time over the lower bound`,
    summary.durationMs - getLowerBoundMs(workload),
    { atMost: getMaxOverheadMs(workload, implementation) },
    formatMilliseconds,
  );
  if (summaries.kubectl && !blocksKubectl(workload)) {
    const speedup = summaries.kubectl.durationMs / summary.durationMs;
    yield evaluateTarget(`${prefix}, speedup over kubectl`, speedup, { atLeast: 1 }, formatRatio);
  }
  if (!hasBlockedEvictions(workload))
    yield evaluateTarget(`${prefix}, requests`, summary.requestCount, { atMost: getMaxRequestCount(workload) });
  if (implementation.isHook) {
    const under = implementation.isColdStart ? MAX_COLD_CORDON_LATENCY_MS : MAX_WARM_CORDON_LATENCY_MS;
    yield evaluateTarget(`${prefix}, event to cordon`, summary.cordonLatencyMs, { under }, formatMilliseconds);
    yield evaluateTarget(`${prefix}, cost`, summary.dollars, { under: MAX_DRAIN_DOLLARS }, formatDollars);
  }
}

function calculateMeanSpeedup(comparisons, getDurationMs) {
  return getGeometricMean(
    comparisons
      .filter(({ workload }) => !blocksKubectl(workload))
      .map((comparison) => comparison.summaries.kubectl?.durationMs / getDurationMs(comparison)),
  );
}

/** The geometric mean of the speedups over kubectl, on the workloads that kubectl can drain. */
export const getMeanSpeedup = (comparisons, implementationName) =>
  calculateMeanSpeedup(comparisons, ({ summaries }) => summaries[implementationName].durationMs);

/** The mean speedup of drains that take exactly their lower bounds. */
export const getMaxMeanSpeedup = (comparisons) =>
  calculateMeanSpeedup(comparisons, ({ workload }) => getLowerBoundMs(workload));

/** Returns why the mean speedup target does not apply, or undefined if it does. */
function explainInapplicableMean(comparisons, isGenerated) {
  if (comparisons.some(({ summaries }) => !summaries.kubectl)) return NO_BASELINE_REASON;
  if (isGenerated) {
    const maxMeanSpeedup = getMaxMeanSpeedup(comparisons);
    return maxMeanSpeedup < MIN_MEAN_SPEEDUP
      ? `the lower bounds allow at most ${formatRatio(maxMeanSpeedup)}, below the target of ${formatRatio(MIN_MEAN_SPEEDUP)}`
      : undefined;
  }
  const omittedNames = STANDARD_WORKLOADS.map(({ name }) => name).filter(
    (name) => !comparisons.some(({ workload }) => workload.name === name),
  );
  return omittedNames.length > 0
    ? `it requires all standard workloads; not run: ${omittedNames.join(', ')}`
    : undefined;
}

export function evaluateDrainTimeTargets(comparisons, implementations, { isGenerated }) {
  const inapplicableReason = explainInapplicableMean(comparisons, isGenerated);
  return implementations.flatMap((implementation) => {
    if (implementation.isBaseline) return comparisons.flatMap(validateBaseline);
    const meanName = `${implementation.name}, mean speedup over kubectl`;
    const meanSpeedup = getMeanSpeedup(comparisons, implementation.name);
    return [
      ...comparisons.flatMap((comparison) => evaluateWorkloadTargets(implementation, comparison).toArray()),
      inapplicableReason
        ? createInapplicableResult(meanName, inapplicableReason)
        : evaluateTarget(meanName, meanSpeedup, { atLeast: MIN_MEAN_SPEEDUP }, formatRatio),
    ];
  });
}
