// The cost of waiting for a slow replacement pod, of a drain that a PDB blocks, and of an idle stack.
import { setTimeout as sleep } from 'node:timers/promises';
import { mapValues } from 'es-toolkit';
import { getBackoffMs } from '../../functions/drain/requeue-delay.ts';
import { buildPdb, buildStatefulSet } from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';
import { withDeployedStack } from './cluster-setup.ts';
import { repeatRuns } from './measurement.ts';
import { calculateCost, formatCostColumns } from './pricing.ts';
import { formatDollars, formatMilliseconds } from './report.ts';
import { evaluateTarget, validateRuns } from './targets.ts';

const POD_STARTUP_SECONDS = [30, 60, 120];
const HOUR_MS = 3_600_000;
const RECONCILIATIONS_PER_MONTH = 30 * 24 * 60;
const SAMPLED_ITERATION_COUNT = 2;
const SAMPLED_RECONCILIATION_COUNT = 10;
const MAX_EVICTION_LATENCY_MS = 1000;
const MAX_BLOCKED_REQUESTS_PER_SECOND = 1;
const MAX_BLOCKED_HOUR_DOLLARS = 0.02;
const MAX_IDLE_MONTH_DOLLARS = 0.5;

/** The name of both the StatefulSet and its node. */
const getSlowAppName = (startupSeconds) => `slow-${startupSeconds}`;
const formatRate = (rate) => rate.toFixed(2);
const scaleCost = (cost, factor) => mapValues(cost, (value) => value * factor);
const listInstanceInvocations = (aws, instanceId) =>
  aws.lambda.invocations.filter(({ payload }) =>
    [payload.input?.id, payload.input?.execution, payload.detail?.EC2InstanceId].join().includes(instanceId),
  );

/** Each node has two pods, and the PDB allows the second eviction only when the first pod's replacement is Ready. */
async function measureSlowStartups(env, instanceIds) {
  const { aws } = env;
  const observer = await env.cluster.startObserver();
  await Promise.all(instanceIds.map((instanceId) => env.scaleIn(instanceId)));
  const actions = await Promise.all(instanceIds.map((instanceId) => aws.waitForLifecycleCompletion(instanceId)));
  const executions = await Promise.all(instanceIds.map((instanceId) => env.waitForDrain(instanceId)));
  const { timeline, evictions, violations } = await observer.finish();
  return POD_STARTUP_SECONDS.map((startupSeconds, index) => {
    const name = `drain with a ${startupSeconds} s pod startup`;
    const appName = getSlowAppName(startupSeconds);
    const replacement = timeline.pods.find(({ app, isPreexisting }) => app === appName && !isPreexisting);
    const lastEviction = evictions.findLast((eviction) => eviction.name.startsWith(`${appName}-`));
    const evictionLatencyMs = lastEviction?.at - replacement?.readyAt;
    const { outcome, summary } = executions[index].report;
    return {
      name,
      cost: calculateCost(aws, [executions[index]], listInstanceInvocations(aws, instanceIds[index])),
      note: `evicted ${formatMilliseconds(evictionLatencyMs)} after the replacement was Ready`,
      targetResults: [
        ...validateRuns(name, {
          durationMs: actions[index].endedAt - actions[index].startedAt,
          errors: outcome === 'clean' ? [] : [`outcome ${outcome}: ${summary}`],
          invariantViolations: violations,
        }),
        evaluateTarget(
          `${name}, Ready to eviction`,
          evictionLatencyMs,
          { under: MAX_EVICTION_LATENCY_MS },
          formatMilliseconds,
        ),
      ],
    };
  });
}

/** Measures complete iterations of a blocked drain, and extrapolates to the iterations in an hour of backoff. */
async function measureBlockedHour({ aws, cluster }, instanceId) {
  const getExecution = () => aws.listExecutions().find(({ name }) => name.startsWith(instanceId));
  const countIterations = () => getExecution().states.filter((state) => state === 'Wait').length;
  async function sampleAfterIterations(iterationCount) {
    const expectedCount = countIterations() + iterationCount;
    await waitUntil(`iteration ${expectedCount} to finish`, () => countIterations() >= expectedCount, {
      timeoutMs: 180_000,
    });
    return { cost: calculateCost(aws, [getExecution()], listInstanceInvocations(aws, instanceId)), at: Date.now() };
  }
  const startSample = await sampleAfterIterations(1);
  const observer = await cluster.startObserver();
  const endSample = await sampleAfterIterations(SAMPLED_ITERATION_COUNT);
  const { requests, violations } = await observer.finish();

  let iterationsPerHour = 0;
  for (let elapsedMs = 0; elapsedMs < HOUR_MS; elapsedMs += getBackoffMs(elapsedMs, elapsedMs)) iterationsPerHour += 1;
  const sampledCost = mapValues(endSample.cost, (value, key) => value - startSample.cost[key]);
  const cost = scaleCost(sampledCost, iterationsPerHour / SAMPLED_ITERATION_COUNT);
  const durationMs = endSample.at - startSample.at;
  const requestsPerSecond = (requests.length * 1000) / durationMs;
  const name = 'one hour blocked';
  const errors = requests.length === 0 ? ['the audit log has no request by user spillway'] : [];
  return {
    name,
    cost,
    note: `${iterationsPerHour} iterations, ${formatRate(requestsPerSecond)} requests per second`,
    targetResults: [
      ...validateRuns(name, { durationMs, errors, invariantViolations: violations }),
      evaluateTarget(`${name}, cost`, cost.dollars, { under: MAX_BLOCKED_HOUR_DOLLARS }, formatDollars),
      evaluateTarget(
        `${name}, requests per second`,
        requestsPerSecond,
        { under: MAX_BLOCKED_REQUESTS_PER_SECOND },
        formatRate,
      ),
    ],
  };
}

async function measureIdleMonth({ aws }) {
  // The first reconciliation includes the cold starts.
  await aws.runScheduledRules();
  const firstInvocationIndex = aws.lambda.invocations.length;
  const startedAt = Date.now();
  await repeatRuns(SAMPLED_RECONCILIATION_COUNT, () => aws.runScheduledRules().then(() => sleep(200)));
  const invocations = aws.lambda.invocations.slice(firstInvocationIndex);
  const cost = scaleCost(calculateCost(aws, [], invocations), RECONCILIATIONS_PER_MONTH / SAMPLED_RECONCILIATION_COUNT);
  const name = 'one month idle';
  const errors = invocations.flatMap(({ error }) => (error ? `an invocation failed: ${JSON.stringify(error)}` : []));
  return {
    name,
    cost,
    note: `${RECONCILIATIONS_PER_MONTH} reconciliations`,
    targetResults: [
      ...validateRuns(name, { durationMs: Date.now() - startedAt, errors, invariantViolations: [] }),
      evaluateTarget(`${name}, cost`, cost.dollars, { under: MAX_IDLE_MONTH_DOLLARS }, formatDollars),
    ],
  };
}

export const measureWaitingCost = () =>
  withDeployedStack({}, async (env) => {
    const slowAppNames = POD_STARTUP_SECONDS.map(getSlowAppName);
    const [blockedInstanceId, , ...slowInstanceIds] = await env.createGroup('workers', [
      'blocked',
      'spare',
      ...slowAppNames,
    ]);
    await env.cluster.placeWorkloads(
      [
        { manifest: buildStatefulSet('blocked'), on: { blocked: 1 } },
        ...slowAppNames.map((name, index) => ({
          manifest: buildStatefulSet(name, { startMs: POD_STARTUP_SECONDS[index] * 1000 }),
          on: { [name]: 2 },
        })),
      ],
      [buildPdb('blocked', { minAvailable: 1 }), ...slowAppNames.map((name) => buildPdb(name, { maxUnavailable: 1 }))],
    );
    const idleMonth = await measureIdleMonth(env);
    await env.scaleIn(blockedInstanceId);
    const measurements = [
      ...(await measureSlowStartups(env, slowInstanceIds)),
      await measureBlockedHour(env, blockedInstanceId),
      idleMonth,
    ];
    return {
      title: 'Cost of waiting',
      tables: [measurements.map(({ name, cost, note }) => ({ scenario: name, ...formatCostColumns(cost), note }))],
      targetResults: measurements.flatMap(({ targetResults }) => targetResults),
      measurements: measurements.map(({ name, cost }) => ({ name, ...cost })),
    };
  });
