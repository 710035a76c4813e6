// A report and a plan say what happened, or will happen, to each workload.
import { describe, expect, test } from 'vitest';
import { isRecoveryExecution } from '../testenv/drain-records.ts';
import {
  buildBarePod,
  buildDeployment,
  buildPdb,
  buildRollout,
  buildStatefulSet,
  requestMemory,
} from '../testenv/kubernetes/manifests.ts';
import { isReady } from '../testenv/kubernetes/pod-state.ts';
import { waitUntil } from '../testenv/processes.ts';
import { useAutoScalingFixture, withDrainTimeout } from './auto-scaling-fixture.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import { captureStderr, FAST_WAIT_STACK, getOutcomes, STACK_FLAGS } from './manual-drain-fixture.ts';

const env = useTestEnvironment(FAST_WAIT_STACK);
const asg = useAutoScalingFixture(env);
const RECREATE = { type: 'Recreate' };
const getDisruptions = ({ disruptions }) => disruptions.map(({ workload, reason }) => `${workload} ${reason}`).sort();

/** Runs a command on one node. `node` is that node's report, plan or status. */
function runOnNode(commandLine, options?) {
  const cliRun = env.runCli([...commandLine.split(' '), '--json'], options);
  const result = cliRun.then((run) => ({ ...run, node: run.report?.nodes[0] }));
  return Object.assign(result, { child: cliRun.child });
}

describe('a single replica that cannot be surged', () => {
  test('is a disruption in the plan and in the report, which name its workload', async () => {
    await env.addNodes('a', 'b');
    await env.cluster.placeWorkloads([
      { manifest: buildStatefulSet('db'), on: { a: 1 } },
      { manifest: buildDeployment('legacy', { strategy: RECREATE }), on: { a: 1 } },
      { manifest: buildDeployment('web'), on: { a: 1, b: 1 } },
    ]);
    const checkInvariants = await env.watchInvariants('a');

    const plans = await Promise.all([runOnNode('plan a'), runOnNode('plan a --fail-on disrupted')]);
    const drain = await runOnNode('drain a');

    await checkInvariants({ allowDowntime: ['legacy'] });
    expect([...plans, drain].map(({ code }) => code)).toEqual([0, 3, 0]);
    for (const { report, node } of [...plans, drain]) {
      expect([report.outcome, node.outcome]).toEqual(['disrupted', 'disrupted']);
      expect(getDisruptions(node)).toEqual(['Deployment default/legacy Downtime', 'StatefulSet default/db Downtime']);
    }
    for (const workload of ['Deployment default/legacy', 'StatefulSet default/db']) {
      expect(drain.node.summary).toContain(workload);
      expect(drain.stderr).toContain(workload);
    }
  });

  test('makes a rollout with --fail-on disrupted exit with 3', async () => {
    await env.addNodes('a', 'b', 'spare');
    await env.cluster.placeWorkloads([{ manifest: buildStatefulSet('db'), on: { a: 1 } }]);
    const checkInvariants = await env.watchInvariants('a', 'b');

    const { code, report } = await runOnNode('drain a b --fail-on disrupted');

    await checkInvariants();
    expect([code, getOutcomes(report)]).toEqual([3, ['a disrupted', 'b clean']]);
  });
});

describe('a last replica that fits on no other node', () => {
  const podSpec = requestMemory('2Gi');

  function expectUnschedulableDowntime(node, workload) {
    expect(node.outcome).toBe('disrupted');
    expect(getDisruptions(node)).toEqual([`${workload} Downtime`, `${workload} Unschedulable`]);
  }

  /** Node b matches the pod, and is full. Returns the instance ID of a. */
  async function createFullCluster(manifest) {
    const [instanceId] = await env.createGroup('workers', ['a', 'b'], {
      node: { capacity: { memory: '3Gi' } },
      reconcile: false,
    });
    await env.cluster.placeWorkloads([
      { manifest, on: { a: 1 } },
      { manifest: buildDeployment('filler', { podSpec }), on: { b: 1 } },
    ]);
    return instanceId;
  }

  test('is surged and waits past --surge-timeout until the deadline, as the plan predicts', async () => {
    await createFullCluster(buildDeployment('web', { podSpec }));
    const checkInvariants = await env.watchInvariants('a');

    const plan = await runOnNode('plan a');
    const drain = await runOnNode('drain a --surge-timeout 1s --timeout 4s');

    const { evictions, minReady } = await checkInvariants();
    expect([plan.code, plan.node.outcome, drain.code, drain.node.outcome]).toEqual([3, 'blocked', 1, 'aborted']);
    for (const { node } of [plan, drain])
      expect(node.blockers).toMatchObject([{ reason: 'ReplacementPending', class: 2 }]);
    expect([evictions, minReady.web]).toEqual([[], 1]);
  });

  test('is evicted after --surge-timeout with --allow-downtime', async () => {
    await createFullCluster(buildDeployment('web', { podSpec }));
    const checkInvariants = await env.watchInvariants('a');

    const plan = await runOnNode('plan a --allow-downtime');
    const drain = await runOnNode('drain a --allow-downtime --surge-timeout 2s');

    const { evictions, writes } = await checkInvariants({ allowDowntime: ['web'] });
    expect([plan.code, drain.code]).toEqual([0, 0]);
    for (const { node } of [plan, drain]) expectUnschedulableDowntime(node, 'Deployment default/web');
    // Kubernetes timestamps have whole seconds.
    expect(evictions[0].at - writes.find(({ resource }) => resource === 'pods').at).toBeGreaterThan(900);
  });

  test('and cannot be surged holds a manual drain, until --allow-downtime', async () => {
    await createFullCluster(buildStatefulSet('db', { podSpec }));
    const checkInvariants = await env.watchInvariants('a');

    const plan = await runOnNode('plan a');
    const blockedRun = runOnNode('drain a');
    await captureStderr(blockedRun).waitForText('--allow-downtime');
    blockedRun.child.kill('SIGINT');
    const blocked = await blockedRun;
    expect((await env.cluster.listPods({ node: 'a' })).map(isReady)).toEqual([true]);
    const allowed = await runOnNode('drain a --allow-downtime');

    await checkInvariants();
    expect([plan.code, blocked.node.outcome]).toEqual([3, 'aborted']);
    for (const { node } of [plan, blocked])
      expect(node.blockers).toMatchObject([
        { reason: 'NoCapacity', class: 2, remedy: expect.stringContaining('--allow-downtime') },
      ]);
    expect(allowed.code).toBe(0);
    expectUnschedulableDowntime(allowed.node, 'StatefulSet default/db');
  });

  test('and cannot be surged is evicted without a wait from a terminating instance', async () => {
    const instanceId = await createFullCluster(buildStatefulSet('db', { podSpec }));
    await env.aws.runScheduledRules();
    const checkInvariants = await env.watchInvariants('a');

    await env.scaleIn(instanceId);
    const { report, status } = await env.waitForDrain(instanceId);

    const { evictions } = await checkInvariants();
    expect([status, evictions.length]).toEqual(['SUCCEEDED', 1]);
    expectUnschedulableDowntime(report, 'StatefulSet default/db');
  });
});

test('an unschedulable replacement is a disruption, although its workload has another Ready replica', async () => {
  await Promise.all(['a', 'b'].map((name) => env.cluster.addNode(name, { capacity: { memory: '3Gi' } })));
  await env.cluster.placeWorkloads([
    { manifest: buildDeployment('web', { podSpec: requestMemory('2Gi') }), on: { a: 1, b: 1 } },
  ]);
  const checkInvariants = await env.watchInvariants('a');

  const plan = await runOnNode('plan a');
  const drain = await runOnNode('drain a');

  await checkInvariants();
  for (const { code, node } of [plan, drain])
    expect([code, node.outcome, getDisruptions(node)]).toEqual([
      0,
      'disrupted',
      ['Deployment default/web Unschedulable'],
    ]);
});

test('a lifecycle hook drain ends a class 3 wait, and then starts the next eviction group', async () => {
  const [instanceId] = await env.createGroup('workers', ['a'], withDrainTimeout(30));
  await env.cluster.addNode('b', { taints: [{ key: 'reserved', effect: 'NoSchedule' }] });
  const podSpec = { priorityClassName: 'system-cluster-critical' };
  await env.cluster.placeWorkloads([
    { manifest: buildDeployment('web'), on: { a: 1 } },
    { manifest: buildStatefulSet('db', { podSpec }), on: { a: 1 } },
  ]);
  const checkInvariants = await env.watchInvariants('a');

  await env.scaleIn(instanceId);
  const { report } = await env.waitForDrain(instanceId);

  const { evictions } = await checkInvariants({ allowDowntime: ['web'] });
  expect([report.outcome, evictions.map(({ name }) => name.split('-')[0])]).toEqual(['disrupted', ['web', 'db']]);
});

test('a disrupted drain emits a metric, and later notifies only of the workloads that have not recovered', async () => {
  const instanceIds = await env.createGroup('workers', ['a', 'b', 'spare']);
  await env.cluster.runKubectl(['taint', 'node', 'b', 'reserved=true:NoSchedule']);
  await env.cluster.placeWorkloads([
    { manifest: buildRollout('cache'), on: { a: 1 } },
    { manifest: buildStatefulSet('queue'), on: { b: 1 } },
    { manifest: buildStatefulSet('db', { startMs: 600_000 }), on: { b: 1 } },
  ]);
  const checkInvariants = await env.watchInvariants('a', 'b');
  const listRecoveries = () => env.aws.listExecutions().filter(isRecoveryExecution);
  const isRecovered = async (app) => (await env.cluster.listPods({ app, node: 'spare' })).some(isReady);
  env.aws.waitScale = 0.002;

  // The shortened Wait state could otherwise end before the replacement is Ready.
  async function drainUntilRecoveryCheck(index, recoveringApp) {
    const stopIntercepting = env.aws.lambda.intercept(async () => {
      if (listRecoveries()[index]) await waitUntil(`${recoveringApp} to recover`, () => isRecovered(recoveringApp));
    });
    await env.scaleIn(instanceIds[index]);
    await env.waitForDrain(instanceIds[index]);
    const { arn } = await waitUntil('the recovery execution', () => listRecoveries()[index]);
    const { status, startedAt, stoppedAt } = await env.aws.waitForExecution(arn);
    stopIntercepting();
    expect(status).toBe('SUCCEEDED');
    expect(stoppedAt - startedAt).toBeGreaterThanOrEqual(300_000 * env.aws.waitScale);
  }
  await drainUntilRecoveryCheck(0, 'cache');
  expect(env.aws.notifications).toEqual([]);
  await drainUntilRecoveryCheck(1, 'queue');

  await checkInvariants();
  expect(env.aws.notifications).toMatchObject([{ message: expect.stringContaining('StatefulSet default/db') }]);
  expect(env.aws.notifications[0].message).not.toContain('default/queue');
  const workloadDimensions = env.aws.metrics
    .filter(({ name, value }) => name === 'Disrupted' && value > 0)
    .map(({ dimensions }) => dimensions.workload ?? 'none');
  expect(workloadDimensions.sort()).toEqual([
    'Rollout default/cache',
    'StatefulSet default/db',
    'StatefulSet default/queue',
    'none',
    'none',
  ]);
});

test('a pod on an unreachable node makes the plan and the drain forced, because its stop is unconfirmed', async () => {
  await env.addNodes('a', 'b');
  await env.cluster.placeWorkloads([{ manifest: buildStatefulSet('db'), on: { a: 1, b: 1 } }]);
  await env.cluster.killKubelet('a');
  const checkInvariants = await env.watchInvariants('a');

  const plan = await runOnNode('plan a');
  const { code, node } = await runOnNode('drain a');

  await checkInvariants();
  expect([plan.code, plan.node.outcome, code]).toEqual([3, 'forced', 3]);
  expect(node).toMatchObject({
    outcome: 'forced',
    forced: [{ pod: expect.stringMatching(/^default\/db-\d$/), reason: 'Unconfirmed' }],
  });
});

test('a pod with an owner but no controller is evicted, and reported as possibly not recreated', async () => {
  await env.addNodes('a', 'b');
  const [{ metadata }] = await env.cluster.apply([{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'run' } }]);
  const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'run', uid: metadata.uid }];
  await env.cluster.placeWorkloads([], [buildBarePod('task', { node: 'a', ownerReferences })]);
  const checkInvariants = await env.watchInvariants('a');

  const plan = await runOnNode('plan a');
  const drain = await runOnNode('drain a');

  expect((await checkInvariants()).evictions).toHaveLength(1);
  for (const { code, node } of [plan, drain])
    expect([code, node.lost]).toMatchObject([0, [{ pod: 'default/task', reason: 'NoController' }]]);
});

test('the report counts the pods and disruptions of a pass that died after evicting', async () => {
  const [instanceId] = await env.createGroup('workers', ['a', 'b']);
  await env.cluster.placeWorkloads([
    { manifest: buildDeployment('web'), on: { a: 2, b: 1 } },
    { manifest: buildStatefulSet('db'), on: { a: 1 } },
  ]);
  const checkInvariants = await env.watchInvariants('a');
  // The function is killed when its handler returns, so the result of the pass is lost.
  const stopIntercepting = env.aws.lambda.intercept(
    ({ payload }) => payload.task === 'Evict' && stopIntercepting() && { killAfterMs: 600_000 },
  );

  await env.scaleIn(instanceId);
  const { report } = await env.waitForDrain(instanceId);

  await checkInvariants();
  expect(report).toMatchObject({ outcome: 'disrupted', moved: 3, summary: expect.stringContaining('3/3 pods') });
  expect(getDisruptions(report)).toEqual(['StatefulSet default/db Downtime']);
});

test('status counts only the pods that the --pod-selector of the drain matches', async () => {
  await env.addNodes('a', 'b');
  await env.cluster.placeWorkloads(
    ['db', 'queue'].map((name) => ({ manifest: buildStatefulSet(name), on: { a: 1 } })),
    ['db', 'queue'].map((name) => buildPdb(name, { minAvailable: 1 })),
  );
  const checkInvariants = await env.watchInvariants('a');
  const drainRun = runOnNode('drain a --pod-selector app=db');
  await captureStderr(drainRun).waitForText('a  blocked');

  const { node } = await runOnNode('status');
  drainRun.child.kill('SIGINT');
  await drainRun;

  await checkInvariants();
  expect(node).toMatchObject({ left: 1, blockers: [{ pod: 'default/db-0', class: 1 }] });
});

test('--resume with the token of a --by-zone run skips only the finished nodes, also without that flag', async () => {
  const zones = { a: 'us-east-1c', b: 'us-east-1a', c: 'us-east-1b' };
  await Promise.all(Object.entries(zones).map(([name, zone]) => env.cluster.addNode(name, { zone })));
  const checkInvariants = await env.watchInvariants('a', 'b', 'c');
  const runMaintain = (...flags) => env.runCli(['maintain', 'a', 'b', 'c', '--json', ...flags]);

  const firstRun = await runMaintain('--by-zone', '--exec', 'test "$SPILLWAY_NODE" != c');
  await env.runCli(['uncordon', 'c']);
  const { code, report } = await runMaintain('--exec', 'true', '--resume', firstRun.report.resume);

  await checkInvariants();
  expect(getOutcomes(firstRun.report)).toEqual(['b clean', 'c failed', 'a not-started']);
  expect([code, getOutcomes(report).sort()]).toEqual([0, ['a clean', 'c clean']]);
});

test.each([
  ['behind', -180_000],
  ['ahead of', 180_000],
])("a surge waits for minReadySeconds when the client's clock is %s the server's", async (_, skewMs) => {
  const skewModule = `
    const SystemDate = Date;
    globalThis.Date = class extends SystemDate {
      constructor(...args) { super(...(args.length > 0 ? args : [Date.now()])); }
      static now() { return SystemDate.now() + ${skewMs}; }
      static [Symbol.hasInstance](value) { return value instanceof SystemDate; }
    };`;
  const NODE_OPTIONS = `--import=data:text/javascript,${encodeURIComponent(skewModule)}`;
  await env.addNodes('a', 'b');
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web', { minReadySeconds: 2 }), on: { a: 1 } }]);
  const checkInvariants = await env.watchInvariants('a');

  // The timeout is shorter than the skew.
  const { node } = await runOnNode('drain a --timeout 60s', { env: { NODE_OPTIONS } });

  const { evictions } = await checkInvariants();
  const [{ status }] = await env.cluster.listPods({ node: 'b' });
  const readyAt = Date.parse(status.conditions.find(({ type }) => type === 'Ready').lastTransitionTime);
  expect(node.outcome).toBe('clean');
  expect(evictions[0].at - readyAt).toBeGreaterThanOrEqual(2000);
});

test('`node/` with no name is rejected as invalid input', async () => {
  await env.addNodes('a');
  const checkInvariants = await env.watchInvariants();

  const results = await Promise.all([env.runCli(['drain', 'node/']), env.runCli(['uncordon', 'a', 'node/'])]);

  expect((await checkInvariants()).writes).toEqual([]);
  for (const { code, stderr } of results) expect([code, stderr]).toEqual([2, expect.stringContaining('node/')]);
});

test.each([
  {
    condition: 'the cluster has only nodes of other instances',
    injectFault: () => env.addNodes('other-cluster-node'),
  },
  {
    condition: 'joinTimeout has passed',
    injectFault(instanceIds) {
      for (const id of instanceIds) env.aws.getInstance(id).launchTime = new Date(Date.now() - 3_600_000);
    },
  },
])('the health check fails if no in-service instance has a node, once $condition', async ({ injectFault }) => {
  const instanceIds = await env.createGroup('workers', [null, null]);
  expect(asg.getFiringAlarms(), 'new instances may still join').toEqual([]);

  await injectFault(instanceIds);
  const [{ code, report }] = await Promise.all([
    env.runCli(['doctor', '--json', ...STACK_FLAGS]),
    env.aws.runScheduledRules(),
  ]);

  expect([code, asg.getFiringAlarms()]).toEqual([1, ['unhealthy']]);
  expect(report.findings.filter(({ level }) => level === 'fail')).toMatchObject([
    { layer: 'nodes', message: expect.stringMatching(new RegExp(instanceIds.join('|'))) },
  ]);
});

test.each([
  ['drain a', 'clean', []],
  ['maintain a --exec true', 'clean', []],
  ['replace a', 'disrupted', ['Deployment default/skipped']],
  [
    'maintain a --exec true --wait-for-reboot --pod-selector app=web',
    'disrupted',
    ['Deployment default/skipped', 'StatefulSet default/unselected'],
  ],
])('with last replicas that are not evicted, %s is %s', async (commandLine, outcome, workloads) => {
  await env.createGroup('workers', ['a', 'b'], { reconcile: false });
  const annotations = { 'spillway/drain': 'skip' };
  await env.cluster.placeWorkloads([
    { manifest: buildDeployment('web'), on: { a: 1, b: 1 } },
    { manifest: buildDeployment('skipped', { annotations }), on: { a: 1 } },
    { manifest: buildDeployment('replicated', { annotations }), on: { a: 1, b: 1 } },
    { manifest: buildStatefulSet('unselected'), on: commandLine.includes('--pod-selector') ? { a: 1 } : { b: 1 } },
  ]);
  const checkInvariants = await env.watchInvariants('a');

  const cliRun = runOnNode(commandLine);
  if (commandLine.includes('--wait-for-reboot')) {
    await captureStderr(cliRun).waitForText('a new boot ID');
    await env.cluster.rebootNode('a', { downMs: 0 });
  }
  const { report } = await cliRun;

  await checkInvariants();
  expect(getOutcomes(report)).toEqual([`a ${outcome}`]);
  expect(report.nodes[0].disruptions.map(({ workload }) => workload).sort()).toEqual(workloads);
});

test('a skipped last replica of a StatefulSet is a disruption in a lifecycle hook drain', async () => {
  const instanceId = await asg.createDrainableNode();
  const manifest = buildStatefulSet('db', { labels: { 'cluster.x-k8s.io/drain': 'skip' } });
  await env.cluster.placeWorkloads([{ manifest, on: { a: 1 } }]);
  const checkInvariants = await env.watchInvariants('a');

  await env.scaleIn(instanceId);
  const { report } = await env.waitForDrain(instanceId);

  // The lifecycle action does not wait for a skipped pod.
  await checkInvariants({ allowEarlyCompletion: [instanceId] });
  expect((await env.cluster.listPods({ app: 'web', node: 'a' })).filter(isReady)).toEqual([]);
  expect([report.outcome, getDisruptions(report)]).toEqual(['disrupted', ['StatefulSet default/db Downtime']]);
});
