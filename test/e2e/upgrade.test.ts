// An upgrade from format version 1. Step Functions keeps a running execution on its old definition while the
// functions change under it, and nodes, instances and RBAC objects keep what the old release wrote.
import { beforeAll, describe, expect, test } from 'vitest';
import { isRecoveryExecution } from '../testenv/drain-records.ts';
import { applyRbac } from '../testenv/environment.ts';
import { buildDeployment, buildPdb, buildStatefulSet, buildVolume } from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';
import { getBlockerReasons, useTestEnvironment } from './environment-fixture.ts';
import {
  describeGroup,
  FAST_WAIT_STACK,
  getAwsCalls,
  getOutcomes,
  listCordonedNodes,
  placePdbBlockedPod,
  STACK_FLAGS,
} from './manual-drain-fixture.ts';
import { readFixture, readJsonFixture, useUpgradeFixture } from './upgrade-fixture.ts';

const env = useTestEnvironment(FAST_WAIT_STACK);
const { restoreSnapshot, resumeExecution, waitForReport } = useUpgradeFixture(env);
const EXCLUDE_LABEL = 'node.kubernetes.io/exclude-from-external-load-balancers';
const ORIGINAL_GROUP = { size: [1, 2, 5], instanceCount: 2, suspended: [], spillwayTagKeys: [] };
const COMPLETED_ACTION = { endedBy: 'call', result: 'CONTINUE', completeCallCount: 1 };

const runStackCommand = (...args) => env.runCli([...args, ...STACK_FLAGS, '--json']);
const getPodNodes = async () => [...new Set((await env.cluster.listPods()).map(({ spec }) => spec.nodeName))];
const getTaggedDeadline = (instanceId) => env.aws.getInstance(instanceId).tags['spillway/window-hook'].split(' ')[1];

async function expectNodesRestored() {
  const nodes = await env.cluster.api.list('/api/v1/nodes');
  expect({
    cordoned: await listCordonedNodes(env),
    excluded: nodes.filter(({ metadata }) => EXCLUDE_LABEL in metadata.labels).map(({ metadata }) => metadata.name),
    metadata: await env.cluster.listSpillwayMetadata(),
  }).toEqual({ cordoned: [], excluded: [], metadata: [] });
}

async function expectSurgeReverted() {
  await waitUntil('the replacement pod to be deleted', async () => (await env.cluster.listPods()).length === 1);
  expect(await env.cluster.listPods()).toMatchObject([
    { metadata: { labels: { 'pod-template-hash': expect.any(String) } }, spec: { nodeName: 'a' } },
  ]);
}

/** Resumes the execution of a recorded event, and runs it to its end with only `nodeNames` writable. */
async function runFromEvent(eventName, nodeNames, { startAt, ...invariantOptions } = {}) {
  const snapshot = await restoreSnapshot(eventName);
  const checkInvariants = await env.watchInvariants(...nodeNames);
  const execution = await waitForReport(await resumeExecution(eventName, snapshot, startAt));
  await waitUntil('all executions to end', () =>
    env.aws.listExecutions().every((execution) => execution.status !== 'RUNNING' || isRecoveryExecution(execution)),
  );
  return { ...execution, ...snapshot, observed: await checkInvariants(invariantOptions) };
}

/** Delays the old definition's Check task until the result is called, so the history ends with the recorded state. */
function pauseCheckTask() {
  const { promise, resolve } = Promise.withResolvers();
  env.aws.lambda.intercept(({ payload }) => (payload.task === 'Check' ? promise : undefined));
  return () => resolve();
}

async function applyOldRbac() {
  const { stdout: currentManifests } = await env.runCli(['rbac']);
  const deletion = await env.cluster.runKubectl(['delete', '--filename', '-'], { input: currentManifests });
  expect(deletion.code, deletion.stderr).toBe(0);
  await env.cluster.apply(readFixture('rbac.yaml'));
  await waitUntil('the old role to take effect', async () => (await env.runCli(['status'])).code === 0);
}

// Deploying the stack does not update the RBAC objects, so the tests run under the old ones.
beforeAll(applyOldRbac);

describe('a drain on the old definition', () => {
  test.for([
    { eventName: 'hook/Resolve', outcome: 'disrupted' },
    { eventName: 'hook/Cordon', outcome: 'disrupted' },
    { eventName: 'hook/Evict', outcome: 'disrupted' },
    { eventName: 'hook/Check/caught-error', startAt: 'Wait', outcome: 'disrupted' },
    { eventName: 'hook/Check/blocked', outcome: 'disrupted' },
    { eventName: 'hook/Evict/forced', outcome: 'forced', forced: [{ pod: 'default/queue-0' }] },
    { eventName: 'hook/Complete', outcome: 'clean', lost: [{ reason: 'EmptyDir' }] },
  ])('completes the termination lifecycle action from $eventName', async ({ eventName, startAt, ...expected }) => {
    const { status, report, instanceIds } = await runFromEvent(eventName, ['a'], { startAt });

    expect(status).toBe('SUCCEEDED');
    expect(report).toMatchObject({
      name: 'a',
      instanceId: instanceIds.a,
      moved: 3,
      forced: [],
      lost: [{ reason: 'Downtime', workload: 'StatefulSet default/db' }, { reason: 'EmptyDir' }],
      ...expected,
    });
    expect(env.aws.lifecycleActions).toMatchObject([COMPLETED_ACTION]);
  });

  test('completes the launch lifecycle action from launch/Rejoin', async () => {
    const { status, report } = await runFromEvent('launch/Rejoin', []);

    expect([status, report.trigger, report.outcome]).toEqual(['SUCCEEDED', 'launch', 'clean']);
    expect(env.aws.lifecycleActions).toMatchObject([COMPLETED_ACTION]);
  });

  test('evicts the pods of an interrupted Spot instance from spot/Evict', async () => {
    const { status, report } = await runFromEvent('spot/Evict', ['a']);

    expect([status, report.trigger, report.outcome, report.moved]).toEqual(['SUCCEEDED', 'spot', 'clean', 1]);
    expect([await listCordonedNodes(env), await env.cluster.listPods({ node: 'a' })]).toEqual([['a'], []]);
  });

  test('taints the node of a stopped instance out-of-service from down/Evict', async () => {
    const { status, report } = await runFromEvent('down/Evict', ['a']);

    expect([status, report.trigger, report.outcome]).toEqual(['SUCCEEDED', 'down', 'clean']);
    expect((await env.cluster.getNode('a')).spec.taints).toContainEqual(
      expect.objectContaining({ key: 'node.kubernetes.io/out-of-service', value: 'spillway' }),
    );
  });

  test('keeps the options of a manual drain from drain/Cordon', async () => {
    const { status, report, observed } = await runFromEvent('drain/Cordon', ['a']);

    expect([status, report.outcome, await listCordonedNodes(env)]).toEqual(['SUCCEEDED', 'clean', ['a']]);
    expect(observed.evictions).toMatchObject([{ gracePeriodSeconds: 60 }]);
    expect((await env.cluster.getNode('a')).metadata.labels[EXCLUDE_LABEL]).toBe('true');
  });

  test('obeys a cancel tag from drain/Check/cancel, and restores the node', async () => {
    const { error, report } = await runFromEvent('drain/Check/cancel', ['a']);

    expect([error, report.outcome, await getPodNodes()]).toEqual(['DrainAborted', 'aborted', ['a']]);
    await expectNodesRestored();
  });

  test('reverts a surge from drain/Undo/surged, and restores the node', async () => {
    const { error, report } = await runFromEvent('drain/Undo/surged', ['a']);

    expect([error, report.outcome]).toEqual(['DrainAborted', 'aborted']);
    await expectSurgeReverted();
    await expectNodesRestored();
  });

  test.for([
    { eventName: 'uncordon/Undo', rebootCount: 0 },
    { eventName: 'maintain/Operate/approved', rebootCount: 0 },
    { eventName: 'restart/Operate', rebootCount: 1 },
    { eventName: 'restart/Rejoin/awaiting-ready', rebootCount: 0 },
  ])('returns the node to service from $eventName', async ({ eventName, rebootCount }) => {
    const { status, output } = await runFromEvent(eventName, ['a']);

    // The old rollout definition selects these three fields from a child's output.
    expect([status, output]).toMatchObject(['SUCCEEDED', { name: 'a', outcome: 'clean', summary: expect.any(String) }]);
    expect(getAwsCalls(env, 'RebootInstances')).toHaveLength(rebootCount);
    await expectNodesRestored();
  });

  test.for(['replace/Operate', 'replace/Rejoin'])('replaces the instance from %s', async (eventName) => {
    const { status, report, instanceIds } = await runFromEvent(eventName, ['a']);

    expect([status, report.outcome]).toEqual(['SUCCEEDED', 'clean']);
    expect(env.aws.getInstance(instanceIds.a).lifecycle).toBe('Terminated');
    expect((await describeGroup(env, 'workers')).instanceCount).toBe(2);
  });
});

describe('a rollout on the old definition', () => {
  test.for([
    { eventName: 'rollout-restart/Scope', restarted: ['a', 'b'] },
    { eventName: 'rollout-restart/Plan', restarted: ['a', 'b'] },
    { eventName: 'rollout-restart/Reserve', restarted: ['a', 'b'] },
    { eventName: 'rollout-restart/Tally/after-first-batch', restarted: ['b'] },
    { eventName: 'rollout-restart/Tally/after-last-batch', startAt: 'Pause', restarted: ['b'] },
    { eventName: 'rollout-restart/Unreserve', restarted: [] },
    { eventName: 'rollout-restart/Report', restarted: [] },
  ])('restarts the remaining nodes $restarted from $eventName', async ({ eventName, startAt, restarted }) => {
    const { status, report } = await runFromEvent(eventName, restarted, { startAt });

    expect([status, report]).toMatchObject(['SUCCEEDED', { outcome: 'clean', counts: { clean: 2 }, notStarted: 0 }]);
    const [, ...children] = env.aws.listExecutions();
    expect(children.map(({ output }) => output.name)).toEqual(restarted);
    expect(getAwsCalls(env, 'RebootInstances')).toHaveLength(restarted.length);
    await expectNodesRestored();
  });

  test('restores the retiring group when the old role cannot list PersistentVolumes', async () => {
    const { error, cause } = await runFromEvent('rollout-retire/Tally', ['a', 'b']);

    expect([error, cause]).toEqual(['RolloutFailed', expect.stringContaining('spillway rbac')]);
    expect(await describeGroup(env, 'workers')).toEqual(ORIGINAL_GROUP);
    await expectNodesRestored();
  });

  describe('under the current RBAC manifests', () => {
    beforeAll(async () => {
      await applyRbac(env.cluster);
      return applyOldRbac;
    });

    test.for([
      { eventName: 'rollout-retire/Locate' },
      { eventName: 'rollout-retire/Vet' },
      { eventName: 'rollout-retire/Freeze' },
      { eventName: 'rollout-retire/Settle' },
      { eventName: 'rollout-retire/Settle/scaled-to-zero', startAt: 'Rest' },
    ])('scales the retiring group to zero from $eventName', async ({ eventName, startAt }) => {
      const { status, report } = await runFromEvent(eventName, ['a', 'b'], { startAt });

      expect([status, report]).toMatchObject(['SUCCEEDED', { outcome: 'clean', counts: { clean: 2 } }]);
      expect(await describeGroup(env, 'workers')).toEqual({
        size: [0, 0, 0],
        instanceCount: 0,
        suspended: [],
        spillwayTagKeys: [],
      });
    });
  });

  test.for([
    { eventName: 'rollout-drain/Tally/child-aborted', error: 'RolloutAborted', resumeAt: 'b', cordoned: ['a'] },
    { eventName: 'rollout-drain/Tally/caught-error', error: 'RolloutFailed', resumeAt: 'a', cordoned: [] },
  ])('stops with a resume token from $eventName', async ({ eventName, error, resumeAt, cordoned }) => {
    const execution = await runFromEvent(eventName, ['a', 'b', 'c']);

    expect([execution.error, await listCordonedNodes(env)]).toEqual([error, cordoned]);
    expect(await env.cluster.listSpillwayMetadata()).toEqual([]);
    const { resume } = execution.report;
    expect(execution.cause).toContain(resume);
    const { report } = await env.runCli(['drain', 'a', 'b', '--resume', resume, '--dry-run', '--json']);
    expect(report.nodes[0].name).toBe(resumeAt);
  });

  test('reports its plan from rollout-plan/Report', async () => {
    const { status, report } = await runFromEvent('rollout-plan/Report', []);

    expect([status, report.plan.outcome]).toEqual(['SUCCEEDED', 'blocked']);
    expect(getOutcomes(report.plan)).toEqual(['a blocked', 'b clean']);
    expect(getBlockerReasons(report.plan.nodes[0])).toEqual(['BudgetNeverAllows']);
  });
});

describe('the CLI, on an execution of the old definition,', () => {
  const waitForStatus = (description, predicate) =>
    waitUntil(description, async () => {
      const { report } = await runStackCommand('status');
      return report.nodes.some(predicate) && report;
    });

  test('shows a blocked drain, and extends and expires its deadline', async () => {
    const snapshot = await restoreSnapshot('hook/Check/blocked', { isPdbBlocking: true });
    const deadline = getTaggedDeadline(snapshot.instanceIds.a);
    const checkInvariants = await env.watchInvariants('a');
    const resumeCheckTask = pauseCheckTask();
    const executionArn = await resumeExecution('hook/Check/blocked', snapshot, 'Wait');

    expect((await runStackCommand('status')).report.nodes).toMatchObject([
      { name: 'a', trigger: 'hook', phase: 'blocked', deadline, blockers: [{ reason: 'BudgetNeverAllows' }] },
    ]);
    expect((await runStackCommand('extend', '10m', 'a')).code).toBe(0);
    resumeCheckTask();
    await waitForStatus(
      'the extended deadline',
      (node) => Date.parse(node.deadline) === Date.parse(deadline) + 600_000,
    );
    const forceDeleteTime = Date.now();
    expect((await runStackCommand('expire', 'a')).code).toBe(0);
    const { report } = await waitForReport(executionArn);

    await checkInvariants({ forceDeleteTime, allowEarlyCompletion: true, allowShortenedGracePeriod: true });
    expect(report).toMatchObject({ outcome: 'forced', forced: [{ pod: 'default/db-0' }] });
    expect(env.aws.lifecycleActions).toMatchObject([COMPLETED_ACTION]);
  });

  test('releases the instance of a blocked drain', async () => {
    const snapshot = await restoreSnapshot('hook/Check/blocked', { isPdbBlocking: true });
    const checkInvariants = await env.watchInvariants('a');
    const resumeCheckTask = pauseCheckTask();
    const executionArn = await resumeExecution('hook/Check/blocked', snapshot);

    expect((await runStackCommand('release', 'a')).code).toBe(0);
    resumeCheckTask();
    const { report } = await waitForReport(executionArn);

    await checkInvariants({ allowEarlyCompletion: true });
    expect([report.outcome, env.aws.lifecycleActions]).toMatchObject(['released', [COMPLETED_ACTION]]);
  });

  test('approves maintenance before and after the drain', async () => {
    const snapshot = await restoreSnapshot('maintain/Approve');
    const checkInvariants = await env.watchInvariants('a');
    const executionArn = await resumeExecution('maintain/Approve', snapshot);

    for (const cordoned of [[], ['a']]) {
      await waitUntil('the drain to reach its next approval', async () => {
        // Pods are read first, so the status cannot be that of the earlier approval.
        const isDrained = (await env.cluster.listPods({ node: 'a' })).length === 0;
        const { report } = await runStackCommand('status');
        return report.nodes[0]?.blockers[0]?.reason === 'AwaitingApproval' && isDrained === cordoned.length > 0;
      });
      expect(await listCordonedNodes(env)).toEqual(cordoned);
      expect((await runStackCommand('approve')).code).toBe(0);
    }
    const { report } = await waitForReport(executionArn);

    await checkInvariants();
    expect(report).toMatchObject({ outcome: 'clean', moved: 1 });
    await expectNodesRestored();
  });

  test('shows and cancels a rollout, which stops with a resume token', async () => {
    const snapshot = await restoreSnapshot('rollout-restart/Tally');
    await placePdbBlockedPod(env, 'a');
    const checkInvariants = await env.watchInvariants('a', 'b');
    const executionArn = await resumeExecution('rollout-restart/Tally', snapshot);

    const { rollouts } = await waitForStatus('a to be blocked', ({ phase }) => phase === 'blocked');
    expect(rollouts).toMatchObject([{ execution: executionArn }]);
    expect((await runStackCommand('cancel')).code).toBe(0);
    const { error, report } = await waitForReport(executionArn);

    await checkInvariants();
    expect([error, report]).toMatchObject([
      'RolloutAborted',
      { counts: { aborted: 1 }, notStarted: 1, resume: expect.any(String) },
    ]);
    await expectNodesRestored();
  });
});

describe('annotations, tags and tokens of format version 1', () => {
  test('status reads the phase of each node', async () => {
    await restoreSnapshot('rollout-drain/Tally/child-stopped', { isPdbBlocking: true });

    const { report } = await env.runCli(['status', '--json']);

    expect(report.nodes.map(({ name, phase }) => `${name} ${phase}`)).toEqual(['a blocked', 'b upcoming']);
  });

  // The last snapshot has the lease of an execution, which a kubeconfig cannot show to have closed.
  test.for([['drain/Complete'], ['killed-cli'], ['drain/Undo/surged', '--take-over']])(
    'uncordon removes those of %s',
    async ([name, ...flags]) => {
      await restoreSnapshot(name);
      expect(await listCordonedNodes(env)).toEqual(['a']);
      const checkInvariants = await env.watchInvariants('a', 'b');

      const { code, stderr } = await env.runCli(['uncordon', 'a', 'b', ...flags]);

      await checkInvariants();
      expect(code, stderr).toBe(0);
      await expectNodesRestored();
    },
  );

  test('the reconciler restores the nodes and the group of a retirement whose execution has ended', async () => {
    await restoreSnapshot('rollout-retire/Tally');
    const checkInvariants = await env.watchInvariants('a', 'b');
    expect((await describeGroup(env, 'workers')).suspended).toEqual(['Launch']);

    await env.aws.runScheduledRules();

    await checkInvariants();
    expect(await describeGroup(env, 'workers')).toEqual(ORIGINAL_GROUP);
    await expectNodesRestored();
  });

  test('the reconciler removes the taints of an instance refresh that has ended', async () => {
    await restoreSnapshot('instance-refresh');
    const checkInvariants = await env.watchInvariants('a', 'b');
    expect(await env.cluster.listSpillwayMetadata()).toContain('node a taint spillway/leaving=:PreferNoSchedule');

    await env.aws.runScheduledRules();

    await checkInvariants();
    await expectNodesRestored();
  });

  test('a new drain keeps the tagged deadline, and reports the force-deleted pods of the annotation', async () => {
    const { instanceIds } = await restoreSnapshot('hook/Check/forced', { isPdbBlocking: true });
    const deadline = getTaggedDeadline(instanceIds.a);
    const checkInvariants = await env.watchInvariants('a');

    await env.aws.runScheduledRules();
    await expect
      .poll(async () => (await runStackCommand('status')).report.nodes, { timeout: 30_000 })
      .toMatchObject([{ name: 'a', deadline }]);
    await env.cluster.apply([buildPdb('db', { minAvailable: 0 })]);
    const { report } = await env.waitForDrain(instanceIds.a);

    await checkInvariants();
    expect(report).toMatchObject({
      outcome: 'forced',
      forced: [{ pod: 'default/queue-0', reason: 'BudgetNeverAllows' }],
      lost: [{ reason: 'Downtime', workload: 'StatefulSet default/db' }, { reason: 'EmptyDir' }],
    });
    expect(env.aws.lifecycleActions).toMatchObject([COMPLETED_ACTION]);
  });

  test('--resume skips the nodes that the old rollout finished', async () => {
    await env.addNodes('a', 'b', 'c');
    const checkInvariants = await env.watchInvariants('b', 'c');
    const { resume } = readJsonFixture('reports.json').rolloutAborted;

    const { code, report } = await env.runCli(['drain', 'a', 'b', 'c', '--resume', resume, '--json']);

    await checkInvariants({ reports: report.nodes });
    expect([code, getOutcomes(report)]).toEqual([0, ['b clean', 'c clean']]);
  });
});

test('the old RBAC manifests allow a drain that surges a Deployment and moves a volume', async () => {
  const [instanceId] = await env.createGroup('workers', ['a', 'b']);
  await env.cluster.placeWorkloads(
    [
      { manifest: buildDeployment('web'), on: { a: 1 } },
      { manifest: buildStatefulSet('db', { pvcNames: ['data'] }), on: { a: 1 } },
    ],
    [buildVolume('data'), buildPdb('web', { minAvailable: 1 })],
  );
  const checkInvariants = await env.watchInvariants('a');

  await env.scaleIn(instanceId);
  const { report } = await env.waitForDrain(instanceId);

  const { minReady, requests } = await checkInvariants();
  expect([report.outcome, report.moved, minReady.web]).toEqual(['disrupted', 2, 1]);
  const deniedResources = new Set(requests.filter(({ code }) => code === 403).map(({ resource }) => resource));
  expect(deniedResources).toEqual(new Set(['statefulsets', 'mutatingwebhookconfigurations']));
});
