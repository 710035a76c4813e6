// Many simultaneous lifecycle actions, in an account with a low Lambda concurrency limit.
import { SetDesiredCapacityCommand } from '@aws-sdk/client-auto-scaling';
import { range } from 'es-toolkit';
import { isRecoveryExecution } from '../testenv/drain-records.ts';
import { watchInvariants } from '../testenv/invariants.ts';
import { buildDeployment, buildPdb } from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';
import { createLargeGroup, INFREQUENT_HEARTBEATS, withDeployedStack } from './cluster-setup.ts';
import { calculateCost, formatCostColumns } from './pricing.ts';
import { formatSeconds } from './report.ts';
import { getMaximum } from './statistics.ts';
import { evaluateTarget, validateRuns } from './targets.ts';

const HOOK_COUNT = 200;
const LAMBDA_CONCURRENCY = 10;
const SPARE_NODE_COUNT = 20;
const DEPLOYMENT_COUNT = 60;
const REPLICAS_PER_DEPLOYMENT = 10;
const MAX_CORDON_LATENCY_MS = 30_000;
const RECONCILIATION_INTERVAL_MS = 60_000;
/** The default drain timeout, plus two reconciliation intervals. */
const COMPLETION_TIMEOUT_MS = 30 * 60_000 + 2 * RECONCILIATION_INTERVAL_MS;

const NODE_NAMES = range(HOOK_COUNT).map((index) => `old-${index}`);

async function populateCluster(env) {
  await createLargeGroup(env, 'old', HOOK_COUNT);
  await createLargeGroup(env, 'new', SPARE_NODE_COUNT);
  const placements = range(DEPLOYMENT_COUNT).map((deploymentIndex) => ({
    manifest: buildDeployment(`app-${deploymentIndex}`, { startMs: 3000, stopMs: 1000 }),
    on: Object.fromEntries(
      range(REPLICAS_PER_DEPLOYMENT).map((replicaIndex) => [
        NODE_NAMES[(deploymentIndex * REPLICAS_PER_DEPLOYMENT + replicaIndex * 7) % HOOK_COUNT],
        1,
      ]),
    ),
  }));
  const pdbs = range(0, DEPLOYMENT_COUNT, 2).map((index) => buildPdb(`app-${index}`, { maxUnavailable: 1 }));
  await env.cluster.placeWorkloads(placements, pdbs);
}

const listDrainExecutions = (aws) => aws.listExecutions().filter((execution) => !isRecoveryExecution(execution));

async function waitForAllDrains(aws) {
  const isComplete = () =>
    aws.lifecycleActions.filter(({ endedAt }) => endedAt).length >= HOOK_COUNT &&
    listDrainExecutions(aws).every(({ status }) => status !== 'RUNNING');
  const reconciliationTimer = setInterval(aws.runScheduledRules, RECONCILIATION_INTERVAL_MS);
  await waitUntil(`${HOOK_COUNT} lifecycle actions to complete`, isComplete, {
    timeoutMs: COMPLETION_TIMEOUT_MS,
    intervalMs: 500,
  }).finally(() => clearInterval(reconciliationTimer));
}

export const measureConcurrentHooks = () =>
  withDeployedStack(INFREQUENT_HEARTBEATS, async (env) => {
    const { aws } = env;
    await populateCluster(env);
    const invariantWatcher = await watchInvariants(env, NODE_NAMES);
    const firstInvocationIndex = aws.lambda.invocations.length;
    aws.lambda.concurrency = LAMBDA_CONCURRENCY;

    const startedAt = Date.now();
    await env.autoScaling.send(new SetDesiredCapacityCommand({ AutoScalingGroupName: 'old', DesiredCapacity: 0 }));
    await waitForAllDrains(aws);

    const { invariantViolations, timeline, appsEvictedTwice, requests } = await invariantWatcher.finish();
    const invocations = aws.lambda.invocations.slice(firstInvocationIndex);
    const executions = listDrainExecutions(aws);
    const errors = executions
      .filter(({ output }) => output?.outcome !== 'clean')
      .map(({ name, output, cause }) => `execution ${name}: ${output?.summary ?? cause}`);
    const cleanDrainCount = executions.length - errors.length;
    const getCordonTime = (nodeName) => timeline.nodes.find(({ name }) => name === nodeName)?.cordonedAt;
    const cordonLatencyMs = getMaximum(NODE_NAMES.map(getCordonTime)) - startedAt;
    const durationMs = getMaximum(aws.lifecycleActions.map(({ endedAt }) => endedAt)) - startedAt;
    const row = {
      'all cordoned': formatSeconds(cordonLatencyMs),
      'all completed': formatSeconds(durationMs),
      clean: `${cleanDrainCount} of ${executions.length}`,
      'Deployments with a replacement evicted': appsEvictedTwice.length,
      throttled: invocations.filter(({ rejected }) => rejected).length,
      requests: requests.length,
      ...formatCostColumns(calculateCost(aws, executions, invocations)),
    };
    return {
      title: `${HOOK_COUNT} simultaneous lifecycle actions, Lambda concurrency ${LAMBDA_CONCURRENCY}, ${DEPLOYMENT_COUNT * REPLICAS_PER_DEPLOYMENT} pods, half of them with PDBs`,
      tables: [[row]],
      targetResults: [
        ...validateRuns(`${HOOK_COUNT} hooks`, { durationMs, errors, invariantViolations }),
        evaluateTarget('clean drains', cleanDrainCount, { atLeast: HOOK_COUNT }),
        evaluateTarget('time to cordon all nodes', cordonLatencyMs, { atMost: MAX_CORDON_LATENCY_MS }, formatSeconds),
      ],
    };
  });
