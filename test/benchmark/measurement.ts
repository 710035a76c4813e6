// Measures one run while the invariants are observed, and summarizes several runs.
import { uniq } from 'es-toolkit';
import { watchInvariants } from '../testenv/invariants.ts';
import { deployWorkload } from './cluster-setup.ts';
import { getMedian } from './statistics.ts';

const DEFAULT_TIMEOUT_MS = 180_000;
const MAX_STDERR_LENGTH = 500;
const METRIC_NAMES = [
  'durationMs',
  'cordonLatencyMs',
  'requestCount',
  'peakMemoryMb',
  'transitionCount',
  'gbSeconds',
  'dollars',
];

/** Runs `implementation` on `nodeName`. It may write only to `writableNodes`. `durationMs` is NaN if it fails. */
export async function measureRun(
  env,
  implementation,
  nodeName,
  { timeoutMs = DEFAULT_TIMEOUT_MS, writableNodes = [nodeName] } = {},
) {
  const { auditUser, drainsNode, isHook } = implementation;
  const invariantWatcher = await watchInvariants(env, writableNodes, auditUser);
  const startTime = performance.now();
  const { code, stderr, stdout: _, startedAt, ...metrics } = await implementation.execute(env, nodeName, timeoutMs);
  const elapsedMs = metrics.durationMs ?? performance.now() - startTime;
  // After a hook the node is deleted, and an invariant checks that its pods stopped first.
  const remainingPods = drainsNode && !isHook ? await env.cluster.listPods({ node: nodeName }) : [];
  const { invariantViolations, requests, evictions, timeline } = await invariantWatcher.finish();

  const hasTimedOut = code !== 0 && elapsedMs >= timeoutMs;
  const errors = [];
  if (code !== 0 && !hasTimedOut) errors.push(`exited with code ${code}: ${stderr.trim().slice(-MAX_STDERR_LENGTH)}`);
  if (code === 0 && remainingPods.length > 0)
    errors.push(`exited with code 0 while ${remainingPods.length} pods remain on ${nodeName}`);
  // Without audit records, the request count and the request invariants would pass vacuously.
  if (code === 0 && drainsNode && evictions.length === 0)
    errors.push(`the audit log has no eviction by user ${auditUser}`);
  return {
    ...metrics,
    durationMs: code === 0 ? elapsedMs : NaN,
    cordonLatencyMs: timeline.nodes.find(({ name }) => name === nodeName)?.cordonedAt - startedAt,
    // Excludes the reconciliation that warms the functions before the lifecycle event.
    requestCount: requests.filter(({ at }) => !isHook || at >= startedAt).length,
    hasTimedOut,
    errors,
    invariantViolations,
  };
}

/** Resets the environment, deploys `workload` and measures one drain. */
export async function measureWorkload(env, implementation, workload, options?) {
  await env.reset();
  return measureRun(env, implementation, await deployWorkload(env, implementation, workload), options);
}

/** Returns the median of each metric, which is NaN if any run lacks it, and the failures of all runs. */
export const summarizeRuns = (runs) => ({
  ...Object.fromEntries(METRIC_NAMES.map((metric) => [metric, getMedian(runs.map((run) => run[metric]))])),
  hasTimedOut: runs.some(({ hasTimedOut }) => hasTimedOut),
  errors: uniq(runs.flatMap(({ errors }) => errors)),
  invariantViolations: uniq(runs.flatMap(({ invariantViolations }) => invariantViolations)),
  durationsMs: runs.map(({ durationMs }) => durationMs),
});

/** Awaits `measure(runIndex)` `runCount` times, sequentially. */
export const repeatRuns = (runCount, measure) =>
  Array.fromAsync({ length: runCount }, (_, runIndex) => measure(runIndex));
