// The fastest drain that this machine's control plane allows: no process startup, no checks and unbounded concurrency.
import { setTimeout as sleep } from 'node:timers/promises';
import { unzip } from 'es-toolkit';
import { getPodPath } from '../testenv/kubernetes/api.ts';
import { withDeployedStack } from './cluster-setup.ts';
import { createCliDrain } from './implementations.ts';
import { getLowerBoundMs } from './lower-bound.ts';
import { measureWorkload, repeatRuns, summarizeRuns } from './measurement.ts';
import { formatRunDuration, formatSeconds } from './report.ts';
import { validateRuns } from './targets.ts';
import { getWorkload } from './workloads.ts';

const POLL_INTERVAL_MS = 50;

const buildEviction = ({ metadata: { name } }) => ({ apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } });

const DIRECT_EVICTIONS = {
  name: 'direct evictions',
  auditUser: 'admin',
  drainsNode: true,
  async execute({ cluster }, nodeName) {
    const pods = await cluster.listPods({ node: nodeName });
    const remainingPodPath = `/api/v1/pods?fieldSelector=spec.nodeName=${nodeName}&limit=1`;
    const startTime = performance.now();
    await cluster.api.patch(`/api/v1/nodes/${nodeName}`, { spec: { unschedulable: true } });
    await Promise.all(pods.map((pod) => cluster.api.post(`${getPodPath(pod)}/eviction`, buildEviction(pod))));
    while ((await cluster.api.list(remainingPodPath)).length > 0) await sleep(POLL_INTERVAL_MS);
    return { code: 0, durationMs: performance.now() - startTime };
  },
};

export async function measureControlPlaneBaseline(runCount) {
  const workload = getWorkload('dense');
  const implementations = [DIRECT_EVICTIONS, createCliDrain()];
  const runs = await withDeployedStack({}, (env) =>
    repeatRuns(runCount, () =>
      Array.fromAsync(implementations, (implementation) => measureWorkload(env, implementation, workload)),
    ),
  );
  const summaries = unzip(runs).map((implementationRuns, index) => ({
    name: implementations[index].name,
    ...summarizeRuns(implementationRuns),
  }));
  const row = {
    workload: workload.name,
    'lower bound': formatSeconds(getLowerBoundMs(workload)),
    ...Object.fromEntries(summaries.map((summary) => [summary.name, formatRunDuration(summary)])),
  };
  return {
    title: 'Control plane baseline',
    tables: [[row]],
    targetResults: summaries.flatMap((summary) => validateRuns(summary.name, summary)),
    measurements: summaries,
  };
}
