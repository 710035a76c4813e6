// Shared steps of the tests of manual drains.
import { DescribeAutoScalingGroupsCommand } from '@aws-sdk/client-auto-scaling';
import { STACK_NAME } from '../testenv/environment.ts';
import { buildPdb, buildStatefulSet } from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';

export const STACK_FLAGS = ['--stack', STACK_NAME];
export const EXECUTORS = [
  { executor: 'in process', executorFlags: [] },
  { executor: 'with a stack', executorFlags: STACK_FLAGS },
];
/** A stack with shortened Wait states, for tests of what happens after them. */
export const FAST_WAIT_STACK = { stack: {}, aws: { waitScale: 0.2 } };

export const getOutcomes = ({ nodes }) => nodes.map(({ name, outcome }) => `${name} ${outcome}`);

export const listCordonedNodes = async ({ cluster }) =>
  (await cluster.api.list('/api/v1/nodes'))
    .filter(({ spec }) => spec.unschedulable)
    .map(({ metadata }) => metadata.name);

/**
 * Places the pod `db-0` on `node`, with a PDB whose disruptionsAllowed is 0. Returns a function that relaxes the PDB.
 */
export async function placePdbBlockedPod({ cluster }, node) {
  await cluster.placeWorkloads(
    [{ manifest: buildStatefulSet('db', { gracePeriodSeconds: 1 }), on: { [node]: 1 } }],
    [buildPdb('db', { minAvailable: 1 })],
  );
  return () => cluster.apply([buildPdb('db', { minAvailable: 0 })]);
}

/**
 * Captures a running command's stderr. `waitForText` waits for a substring. `chunkTimes` has each chunk's arrival time.
 */
export function captureStderr({ child }) {
  let stderr = '';
  const chunkTimes = [];
  child.stderr.on('data', (text) => {
    stderr += text;
    chunkTimes.push(Date.now());
  });
  const waitForText = (text, timeoutMs?) =>
    waitUntil(`"${text}"`, () => stderr.includes(text) || Promise.reject(new Error(`stderr was: ${stderr}`)), {
      timeoutMs,
    });
  return { waitForText, chunkTimes };
}

export async function describeGroup({ autoScaling }, name) {
  const command = new DescribeAutoScalingGroupsCommand({ AutoScalingGroupNames: [name] });
  const [group] = (await autoScaling.send(command)).AutoScalingGroups;
  return {
    size: [group.MinSize, group.DesiredCapacity, group.MaxSize],
    instanceCount: group.Instances?.length ?? 0,
    suspended: group.SuspendedProcesses?.map(({ ProcessName }) => ProcessName) ?? [],
    spillwayTagKeys: group.Tags.map(({ Key }) => Key).filter((key) => key.startsWith('spillway/')),
  };
}

export const getAwsCalls = ({ aws }, action) => aws.calls.filter((call) => call.action === action);

export const createWorkerGroup = (env, nodes) => env.createGroup('workers', nodes, { reconcile: false });
