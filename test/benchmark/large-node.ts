// Drain time and memory must grow at most linearly with the number of pods on the node.
import { withDeployedStack } from './cluster-setup.ts';
import { createCliDrain } from './implementations.ts';
import { measureWorkload, repeatRuns, summarizeRuns } from './measurement.ts';
import { formatMegabytes, formatRatio, formatRunDuration } from './report.ts';
import { evaluateTarget, validateRuns } from './targets.ts';
import { createControllerSpec } from './workloads.ts';

const POD_COUNTS = [175, 700];
const PODS_PER_DEPLOYMENT = 5;

async function measurePodCount(env, podCount, runCount) {
  const implementation = createCliDrain({ measureMemory: true });
  const count = podCount / PODS_PER_DEPLOYMENT;
  const controllers = [createControllerSpec({ count, targetPodCount: PODS_PER_DEPLOYMENT, sparePodCount: 1 })];
  const runs = await repeatRuns(runCount, () => measureWorkload(env, implementation, { controllers }));
  return { podCount, ...summarizeRuns(runs) };
}

export async function measureLargeNode(runCount) {
  const summaries = await withDeployedStack({}, (env) =>
    Array.fromAsync(POD_COUNTS, (podCount) => measurePodCount(env, podCount, runCount)),
  );
  const [smaller, larger] = summaries;
  const [podRatio, durationRatio, memoryRatio] = ['podCount', 'durationMs', 'peakMemoryMb'].map(
    (metric) => larger[metric] / smaller[metric],
  );
  return {
    title: 'Large node',
    tables: [
      summaries.map((summary) => ({
        pods: summary.podCount,
        time: formatRunDuration(summary),
        'peak memory': formatMegabytes(summary.peakMemoryMb),
        requests: summary.requestCount,
      })),
    ],
    notes: [
      `${formatRatio(podRatio)} the pods: ${formatRatio(durationRatio)} the time, ${formatRatio(memoryRatio)} the memory`,
    ],
    targetResults: [
      ...summaries.flatMap((summary) => validateRuns(`${summary.podCount} pods`, summary)),
      evaluateTarget('growth in time', durationRatio, { atMost: podRatio }, formatRatio),
      evaluateTarget('growth in peak memory', memoryRatio, { atMost: podRatio }, formatRatio),
    ],
    measurements: summaries,
  };
}
