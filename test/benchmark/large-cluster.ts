// An operation on one node must take little longer in a large cluster, and every operation must use bounded memory.
import { range, unzip } from 'es-toolkit';
import { STACK_NAME } from '../testenv/environment.ts';
import { buildDeployment } from '../testenv/kubernetes/manifests.ts';
import { createLargeGroup, deployWorkload, INFREQUENT_HEARTBEATS, withDeployedStack } from './cluster-setup.ts';
import { createCliCommand, createCliDrain, createHookDrain, getPeakMemoryMb } from './implementations.ts';
import { measureRun, repeatRuns, summarizeRuns } from './measurement.ts';
import { formatMegabytes, formatMilliseconds, formatRunDuration } from './report.ts';
import { createInapplicableResult, evaluateTarget, validateRuns } from './targets.ts';
import { getWorkload } from './workloads.ts';

const NODE_COUNT = 2000;
const POD_COUNT = 10_000;
const REPLICAS_PER_DEPLOYMENT = 20;
const DEPLOYMENTS_PER_NAMESPACE = 25;
const MAX_SLOWDOWN_MS = 2000;
const MAX_MEMORY_MB = 200;

async function populateCluster(env) {
  await createLargeGroup(env, 'other', NODE_COUNT);
  for (const namespaceIndex of range(POD_COUNT / REPLICAS_PER_DEPLOYMENT / DEPLOYMENTS_PER_NAMESPACE)) {
    // The first namespace is that of the drained workload, so that a namespaced list request is not trivially small.
    const namespace = namespaceIndex === 0 ? 'default' : `team-${namespaceIndex}`;
    const placements = range(DEPLOYMENTS_PER_NAMESPACE).map((index) => {
      const firstPodIndex = (namespaceIndex * DEPLOYMENTS_PER_NAMESPACE + index) * REPLICAS_PER_DEPLOYMENT;
      const podIndexes = range(firstPodIndex, firstPodIndex + REPLICAS_PER_DEPLOYMENT);
      return {
        manifest: buildDeployment(`other-${index}`, { namespace }),
        on: Object.fromEntries(podIndexes.map((podIndex) => [`other-${podIndex % NODE_COUNT}`, 1])),
      };
    });
    await env.cluster.placeWorkloads(placements);
  }
}

const RECONCILIATION = {
  name: 'reconciliation',
  auditUser: 'spillway',
  drainsNode: false,
  async execute({ aws }) {
    const firstInvocationIndex = aws.lambda.invocations.length;
    await aws.runScheduledRules();
    const invocations = aws.lambda.invocations.slice(firstInvocationIndex);
    const isClusterTask = ({ payload }) => payload.task === 'Reconcile';
    // That task's result is its list of failures.
    const failures = invocations.flatMap(
      (invocation) => invocation.error ?? (isClusterTask(invocation) ? invocation.result : []),
    );
    if (!invocations.some(isClusterTask)) failures.push('the cluster function received no reconciliation task');
    return {
      code: failures.length === 0 ? 0 : 1,
      stderr: JSON.stringify(failures),
      peakMemoryMb: getPeakMemoryMb(invocations),
    };
  },
};

const createMeasuredCommand = (name, getArguments) => createCliCommand(name, getArguments, { measureMemory: true });
const createMultiNodeCommand = (name, getArguments) => ({
  ...createMeasuredCommand(name, getArguments),
  isMultiNode: true,
});
const getTargetAndSpare = (nodeName) => [nodeName, nodeName.replace('target', 'spare-0')];

// The operations in each list share one deployed workload. The hook's node name is not derived from its instance, so
// finding the node takes a scan.
const OPERATION_SEQUENCES = [
  [
    createMeasuredCommand('plan NODE', (nodeName) => ['plan', nodeName]),
    createMultiNodeCommand('plan, all nodes', () => ['plan']),
    createMeasuredCommand('status', () => ['status']),
    createMultiNodeCommand('doctor', () => ['doctor']),
    createMultiNodeCommand('doctor --stack', () => ['doctor', '--stack', STACK_NAME]),
    RECONCILIATION,
    createCliDrain({ name: 'drain NODE', measureMemory: true }),
  ],
  [createHookDrain('hook drain', { isColdStart: false })],
  [
    createMultiNodeCommand('maintain, 2 nodes', (nodeName) => [
      'maintain',
      ...getTargetAndSpare(nodeName),
      '--exec',
      'true',
    ]),
  ],
];

/** Returns one summary per operation. Populating the cluster takes minutes, so each run adds nodes and resets nothing. */
async function measureOperations(env, clusterSize, runCount) {
  const runs = await repeatRuns(runCount, async (runIndex) => {
    const operationRuns = [];
    for (const [sequenceIndex, operations] of OPERATION_SEQUENCES.entries()) {
      const nameSuffix = `-${clusterSize}-${runIndex}-${sequenceIndex}`;
      const nodeName = await deployWorkload(env, operations[0], getWorkload('small'), nameSuffix);
      for (const operation of operations) {
        const run = await measureRun(env, operation, nodeName, { writableNodes: getTargetAndSpare(nodeName) });
        console.error(
          `${operation.name}, ${clusterSize}, run ${runIndex + 1}: ${formatRunDuration(run)}, ${formatMegabytes(run.peakMemoryMb)}`,
        );
        operationRuns.push(run);
      }
      // The invariants check every recorded lifecycle action, and the next run's timeline lacks this one's pods.
      env.aws.lifecycleActions.length = 0;
    }
    return operationRuns;
  });
  return unzip(runs).map(summarizeRuns);
}

const evaluateOperationTargets = ({ name, isMultiNode, small, large }) => [
  ...validateRuns(`${name}, small cluster`, small),
  ...validateRuns(`${name}, large cluster`, large),
  isMultiNode
    ? createInapplicableResult(`${name}, slowdown`, 'the target is for operations on one node')
    : evaluateTarget(
        `${name}, slowdown`,
        large.durationMs - small.durationMs,
        { atMost: MAX_SLOWDOWN_MS },
        formatMilliseconds,
      ),
  evaluateTarget(`${name}, peak memory`, large.peakMemoryMb, { under: MAX_MEMORY_MB }, formatMegabytes),
];

export async function measureLargeCluster(runCount) {
  const measurements = await withDeployedStack(INFREQUENT_HEARTBEATS, async (env) => {
    await env.createGroup('workers', ['first']);
    const smallSummaries = await measureOperations(env, 'small', runCount);
    console.error(`Adding ${NODE_COUNT} nodes and ${POD_COUNT} pods`);
    await populateCluster(env);
    const largeSummaries = await measureOperations(env, 'large', runCount);
    return OPERATION_SEQUENCES.flat().map(({ name, isMultiNode }, index) => ({
      name,
      isMultiNode,
      small: smallSummaries[index],
      large: largeSummaries[index],
    }));
  });

  return {
    title: `A small cluster, and one with ${NODE_COUNT} nodes and ${POD_COUNT} pods`,
    tables: [
      measurements.map(({ name, small, large }) => ({
        operation: name,
        time: `${formatRunDuration(small)}, ${formatRunDuration(large)}`,
        memory: `${formatMegabytes(small.peakMemoryMb)}, ${formatMegabytes(large.peakMemoryMb)}`,
        requests: `${small.requestCount}, ${large.requestCount}`,
      })),
    ],
    targetResults: measurements.flatMap(evaluateOperationTargets),
    measurements,
  };
}
