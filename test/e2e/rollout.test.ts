// Rollouts over several nodes: their order and batches, their reports, and their input.
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { buildDeployment } from '../testenv/kubernetes/manifests.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import {
  describeGroup,
  EXECUTORS,
  getAwsCalls,
  getOutcomes,
  listCordonedNodes,
  placePdbBlockedPod,
  STACK_FLAGS,
} from './manual-drain-fixture.ts';

const env = useTestEnvironment({ stack: {} });
const POD_SHUTDOWN_MS = 1500;

/** Creates a group whose nodes each run one pod. `nodes` maps node names to node options. */
async function createGroupWithPods(nodes, stopMs) {
  const nodeNames = Object.keys(nodes);
  const instanceIds = await env.createGroup(
    'workers',
    nodeNames.map(() => null),
    { reconcile: false },
  );
  await Promise.all(
    nodeNames.map((name, index) => env.instanceNodes.registerNode(instanceIds[index], name, nodes[name])),
  );
  await env.addNodes('spare');
  const on = Object.fromEntries([...nodeNames, 'spare'].map((name) => [name, 1]));
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web', { stopMs }), on }]);
  return nodeNames;
}

/**
 * The interval in which each node was drained. A cold start can take longer than a pod's shutdown, so on a stack it is
 * that of the child execution. In process it is the pod's shutdown, counted from the audit log's time of its eviction.
 */
function getDrainIntervals({ timeline, evictions }) {
  const children = env.aws.listExecutions().filter(({ input }) => input.parent);
  if (children.length > 0)
    return children.map(({ input, startedAt, stoppedAt }) => ({ node: input.nodes[0], startedAt, stoppedAt }));
  return evictions.map(({ uid, at }) => ({
    node: timeline.pods.find((pod) => pod.uid === uid).node,
    startedAt: at,
    stoppedAt: at + POD_SHUTDOWN_MS,
  }));
}

/** Merges overlapping intervals into batches, in chronological order. */
function groupIntoBatches(intervals) {
  const batches = [];
  for (const { node, startedAt, stoppedAt } of intervals.toSorted((a, b) => a.startedAt - b.startedAt)) {
    if (!(startedAt < batches.at(-1)?.stoppedAt)) batches.push({ nodes: [], startedAt, stoppedAt });
    const batch = batches.at(-1);
    Object.assign(batch, { nodes: [...batch.nodes, node].sort(), stoppedAt: Math.max(batch.stoppedAt, stoppedAt) });
  }
  return batches;
}

describe.each(EXECUTORS)('$executor', ({ executorFlags }) => {
  async function drainInBatches(nodes, ...flags) {
    const nodeNames = await createGroupWithPods(nodes, executorFlags.length > 0 ? 0 : POD_SHUTDOWN_MS);
    const checkInvariants = await env.watchInvariants(...nodeNames);
    const { code, report, stderr } = await env.runCli(['drain', ...nodeNames, ...flags, ...executorFlags, '--json']);
    const { timeline, evictions, appsEvictedTwice } = await checkInvariants({ reports: report.nodes });
    expect(code, stderr).toBe(0);
    expect(appsEvictedTwice, 'no pod is scheduled onto a later target').toEqual([]);
    return groupIntoBatches(getDrainIntervals({ timeline, evictions }));
  }

  test('control-plane nodes are drained first and one at a time, then workers in batches of --max-unavailable', async () => {
    const labels = { 'node-role.kubernetes.io/control-plane': '' };
    const batches = await drainInBatches(
      { a: {}, b: {}, c: {}, x: { labels }, y: { labels } },
      '--max-unavailable',
      '2',
    );
    expect(batches.map(({ nodes }) => nodes.join())).toEqual(['x', 'y', 'a,b', 'c']);
  });

  test('a --max-unavailable percentage counts all targets, --by-zone keeps a batch in one zone, and --pause delays the next', async () => {
    const [zoneA, zoneB] = [{ zone: 'us-east-1a' }, { zone: 'us-east-1b' }];
    const batches = await drainInBatches(
      { a: zoneB, b: zoneA, c: zoneB },
      '--max-unavailable=70%',
      '--by-zone',
      '--pause=2s',
    );
    expect(batches.map(({ nodes }) => nodes.join())).toEqual(['b', 'a,c']);
    expect(batches[1].startedAt - batches[0].stoppedAt).toBeGreaterThan(1900);
  });
});

test('maintain keeps evicted pods off its later targets without cordoning them early', async () => {
  await env.addNodes('a', 'b', 'c', 'spare');
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 4, spare: 4 } }]);
  const checkInvariants = await env.watchInvariants('a', 'b', 'c');

  const { code } = await env.runCli(['maintain', 'a', 'b', 'c', '--exec', 'true']);

  const { appsEvictedTwice, timeline } = await checkInvariants();
  expect([code, appsEvictedTwice]).toEqual([0, []]);
  const [nodeA, nodeB] = ['a', 'b'].map((nodeName) => timeline.nodes.find(({ name }) => name === nodeName));
  expect(nodeB.cordonedAt).toBeGreaterThanOrEqual(nodeA.uncordonedAt);
});

test('a rollout continues after a forced drain, lists the force-deleted pods, and exits with 3', async () => {
  await env.addNodes('a', 'b', 'spare');
  await placePdbBlockedPod(env, 'a');
  const checkInvariants = await env.watchInvariants('a', 'b');
  const forceDeleteTime = Date.now() + 6000;

  const { code, report, stderr } = await env.runCli([
    'drain',
    'a',
    'b',
    '--timeout=12s',
    '--on-deadline=force',
    '--json',
  ]);

  await checkInvariants({ reports: report.nodes, forceDeleteTime });
  expect([code, report.outcome, getOutcomes(report)]).toEqual([3, 'forced', ['a forced', 'b clean']]);
  expect(stderr).toMatch(
    /\ndrain: 1 forced, 1 clean; the disrupted workloads include StatefulSet default\/db\nForced pods and impacts on a:\n {2}default\/db-0 {2}was forced \(blocked by PDB default\/db/,
  );
});

test('a stack rejects invalid input with its cause, before any change', async () => {
  await env.createGroup('workers', ['a'], { reconcile: false });
  const checkInvariants = await env.watchInvariants();

  for (const [args, expectedText] of [
    [['drain', 'nope', ...STACK_FLAGS], 'the cluster has no node nope'],
    [['restart', '-l', 'role=none', ...STACK_FLAGS], 'no node matches the selector'],
    [['retire', '--group', 'nope', ...STACK_FLAGS], 'there is no group nope'],
    [['drain', 'a', '--stack', 'nope'], 'there is no stack nope'],
  ])
    expect(await env.runCli(args)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(new RegExp(`(^|\\n)spillway: ${expectedText}.*Fix: .*\\n$`)),
    });
  for (const [input, expectedText] of [
    [{ nodes: ['a'], timout: '5m' }, 'timout: unknown option. Fix: did you mean timeout?'],
    [{ nodes: ['a'], timeout: 300 }, 'timeout: 300 has no unit'],
  ])
    expect(await env.runExecution('Rollout', input)).toMatchObject({
      error: 'InvalidInput',
      cause: expect.stringContaining(expectedText),
    });

  expect((await checkInvariants()).writes).toEqual([]);
});

test('the JSON inputs in docs/examples run unchanged', async () => {
  const runExample = async (name) =>
    (
      await env.runExecution(
        'Rollout',
        JSON.parse(readFileSync(new URL(`../../docs/examples/${name}.json`, import.meta.url), 'utf8')),
      )
    ).report.summary;
  const exampleNodeName = 'ip-10-0-3-17.ec2.internal';
  await env.createGroup('new', [exampleNodeName, 'b'], { reconcile: false });
  await env.createGroup('old', ['c', 'd'], {
    reconcile: false,
    tags: { 'alpha.eksctl.io/nodegroup-name': 'ng-old' },
    node: { labels: { role: 'worker' } },
  });
  env.aws.waitScale = 0.2;
  const checkInvariants = await env.watchInvariants(exampleNodeName, 'c', 'd');

  expect(await runExample('drain-node')).toBe('drain: 1 clean');
  expect(await runExample('rolling-restart')).toBe('restart: 2 clean');
  expect([await listCordonedNodes(env), getAwsCalls(env, 'RebootInstances').length]).toEqual([[exampleNodeName], 2]);
  expect(await runExample('retire-group')).toBe('retire: 2 clean; group old is scaled to zero and can be deleted');

  await checkInvariants();
  expect((await describeGroup(env, 'old')).instanceCount).toBe(0);
});
