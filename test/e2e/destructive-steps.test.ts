// A node is cordoned, empty and out of its load balancers when a reboot, a termination or a maintenance starts, and
// stays cordoned until that step is over.
import { StopExecutionCommand } from '@aws-sdk/client-sfn';
import { afterEach, describe, expect, test } from 'vitest';
import { CLI_PATH } from '../testenv/environment.ts';
import {
  buildAlbIngress,
  buildDeployment,
  buildJob,
  buildPdb,
  buildService,
  buildStatefulSet,
} from '../testenv/kubernetes/manifests.ts';
import { isReady } from '../testenv/kubernetes/pod-state.ts';
import { createIsolatedEnv, runCommand, waitUntil } from '../testenv/processes.ts';
import { getForceDeleteOptions, useAutoScalingFixture, withDrainTimeout } from './auto-scaling-fixture.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import {
  captureStderr,
  createWorkerGroup,
  FAST_WAIT_STACK,
  getAwsCalls,
  getOutcomes,
  listCordonedNodes,
  placePdbBlockedPod,
  STACK_FLAGS,
} from './manual-drain-fixture.ts';

const SHORT_TIMEOUT_MS = 3000;
const LOAD_BALANCER_DELAY_MS = 3000;
const LOAD_BALANCER_DELAY = `${LOAD_BALANCER_DELAY_MS / 1000}s`;
/** The delay counts from just before the request that sets the label. */
const TOLERANCE_MS = 250;
const EXCLUSION_LABEL = 'node.kubernetes.io/exclude-from-external-load-balancers';
const env = useTestEnvironment({
  ...FAST_WAIT_STACK,
  stack: {
    policy: { loadBalancerDelay: LOAD_BALANCER_DELAY },
    overrides: { 'short-timeout': { shortTimeout: `${SHORT_TIMEOUT_MS / 1000}s` } },
  },
});
const asg = useAutoScalingFixture(env);
const listNodeVersions = ({ history }, name) =>
  history
    .filter(({ collection, object }) => collection === 'nodes' && object.metadata.name === name)
    .map(({ object }) => object);

/** The boot ID that the node had when it was uncordoned. */
const getBootIdAtUncordon = (observation, name) =>
  listNodeVersions(observation, name).find(
    ({ spec }, index, versions) => !spec.unschedulable && versions[index - 1]?.spec.unschedulable,
  ).status.nodeInfo.bootID;
const getBootId = async (name) => (await env.cluster.getNode(name)).status.nodeInfo.bootID;

describe('a node stays cordoned', () => {
  /** `env.runCli` closes stdin, which would decline the approval. */
  async function startMaintenanceUntilSecondApproval() {
    const cliRun = runCommand(process.execPath, [CLI_PATH, 'maintain', 'a', '--approve', 'after', '--json'], {
      env: createIsolatedEnv({ KUBECONFIG: env.kubeconfig }),
      keepStdinOpen: true,
    });
    await captureStderr(cliRun).waitForText('Is the maintenance finished');
    return { cliRun };
  }

  async function expectAbortedAndCordoned(code, report) {
    expect([code, getOutcomes(report), await listCordonedNodes(env)]).toEqual([1, ['a aborted'], ['a']]);
    expect(report.nodes[0].summary).toMatch(/stays cordoned.*spillway uncordon a/);
  }

  test('after SIGHUP at the second approval of maintain, until the command that the report names', async () => {
    await env.addNodes('a', 'b');
    const checkInvariants = await env.watchInvariants('a');
    const { cliRun } = await startMaintenanceUntilSecondApproval();

    cliRun.child.kill('SIGHUP');
    const { code, stdout } = await cliRun;

    await expectAbortedAndCordoned(code, JSON.parse(stdout));
    expect(await env.runCli(['uncordon', 'a'])).toMatchObject({ code: 0 });
    await checkInvariants();
    expect([await listCordonedNodes(env), await env.cluster.listSpillwayMetadata()]).toEqual([[], []]);
  });

  test.each(['uncordon a', 'maintain a --exec true --take-over'])(
    'after SIGKILL at the second approval of maintain, until `%s`',
    async (commandLine) => {
      await createWorkerGroup(env, ['a', 'b']);
      const checkInvariants = await env.watchInvariants('a');
      const { cliRun } = await startMaintenanceUntilSecondApproval();

      cliRun.child.kill('SIGKILL');
      await cliRun;
      const [refusedRun] = await Promise.all([env.runCli(['restart', 'a']), env.aws.runScheduledRules()]);

      expect(refusedRun).toMatchObject({ code: 1, stderr: expect.stringContaining('may still be running') });
      expect(await listCordonedNodes(env)).toEqual(['a']);
      expect(await env.runCli(commandLine.split(' '))).toMatchObject({ code: 0 });
      await checkInvariants();
      expect([await listCordonedNodes(env), await env.cluster.listSpillwayMetadata()]).toEqual([[], []]);
    },
  );

  test('after SIGINT once restart has requested the reboot', async () => {
    await createWorkerGroup(env, ['a', 'b']);
    env.instanceNodes.rebootOptions = { neverReturns: true };
    const checkInvariants = await env.watchInvariants('a');
    const cliRun = env.runCli(['restart', 'a', '--json']);
    await waitUntil('the reboot', () => getAwsCalls(env, 'RebootInstances').length > 0);

    cliRun.child.kill('SIGINT');
    const { code, report } = await cliRun;

    await expectAbortedAndCordoned(code, report);
    await checkInvariants({ allowCordoned: ['a'] });
  });

  test('after cancel during --exec', async () => {
    await createWorkerGroup(env, ['a', 'b']);
    const checkInvariants = await env.watchInvariants('a');
    const cliRun = env.runCli(['maintain', 'a', '--json', '--exec', 'echo begun; sleep 600', ...STACK_FLAGS]);
    await captureStderr(cliRun).waitForText('begun');

    await env.runCli(['cancel', ...STACK_FLAGS]);
    const { code, report } = await cliRun;

    await expectAbortedAndCordoned(code, report);
    await checkInvariants({ allowCordoned: ['a'] });
  });

  test('when its execution is stopped during a reboot, until the reconciler sees a new boot ID', async () => {
    await createWorkerGroup(env, ['a', 'b']);
    env.instanceNodes.rebootOptions = { neverReturns: true };
    const checkInvariants = await env.watchInvariants('a');
    const executionArn = await env.startExecution('Rollout', { action: 'restart', nodes: ['a'] });
    await waitUntil('the reboot', () => getAwsCalls(env, 'RebootInstances').length > 0);

    await env.sfn.send(new StopExecutionCommand({ executionArn }));
    await waitUntil('every execution to close', () =>
      env.aws.listExecutions().every(({ status }) => status !== 'RUNNING'),
    );
    await env.aws.runScheduledRules();
    expect(await listCordonedNodes(env)).toEqual(['a']);
    await env.cluster.startNode('a');
    await env.aws.runScheduledRules();

    expect([await listCordonedNodes(env), await env.cluster.listSpillwayMetadata()]).toEqual([[], []]);
    await checkInvariants();
  });

  test('with --wait-for-reboot until it has a new boot ID, although the command has returned', async () => {
    await env.addNodes('a', 'b');
    const checkInvariants = await env.watchInvariants('a');
    const cliRun = env.runCli(['maintain', 'a', '--exec', 'true', '--wait-for-reboot', '--json']);

    await captureStderr(cliRun).waitForText('a new boot ID');
    await env.cluster.rebootNode('a', { downMs: 0 });
    const { code, report } = await cliRun;

    const observation = await checkInvariants();
    expect([code, getOutcomes(report)]).toEqual([0, ['a clean']]);
    expect(getBootIdAtUncordon(observation, 'a')).toBe(await getBootId('a'));
  });

  test('until the reboot that restart requested, although it also rebooted during the drain', async () => {
    await createWorkerGroup(env, ['a', 'b']);
    const relaxPdb = await placePdbBlockedPod(env, 'a');
    env.instanceNodes.rebootOptions = { readyBeforeReboot: 500, downMs: 0 };
    const checkInvariants = await env.watchInvariants('a');
    const cliRun = env.runCli(['restart', 'a', '--json']);
    await captureStderr(cliRun).waitForText('a  blocked');

    await env.cluster.startNode('a');
    await relaxPdb();
    const { code } = await cliRun;
    await Promise.all(env.instanceNodes.pendingOperations);

    const observation = await checkInvariants();
    expect([code, getBootIdAtUncordon(observation, 'a')]).toEqual([0, await getBootId('a')]);
  });
});

test('retire drains a node again if it was uncordoned and received a pod', async () => {
  await env.addNodes('spare');
  await createWorkerGroup(env, ['a', 'b']);
  const relaxPdb = await placePdbBlockedPod(env, 'b');
  const checkInvariants = await env.watchInvariants('a', 'b');
  const cliRun = env.runCli(['retire', '--group', 'workers', '--json']);
  await captureStderr(cliRun).waitForText('b  blocked');

  await env.cluster.runKubectl(['uncordon', 'a']);
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1, spare: 1 } }]);
  await relaxPdb();
  const { code, report } = await cliRun;

  const { evictions, timeline } = await checkInvariants();
  expect([code, report.nodes.map(({ name }) => name).sort()]).toEqual([0, ['a', 'a', 'b']]);
  const { uid, stoppedAt } = timeline.pods.find(({ app, node }) => app === 'web' && node === 'a');
  expect(evictions.map((eviction) => eviction.uid)).toContain(uid);
  expect(stoppedAt).toBeLessThanOrEqual(getAwsCalls(env, 'UpdateAutoScalingGroup').at(-1).at);
});

describe('a pod that tolerates every taint and returns to the node', () => {
  const preference = { matchFields: [{ key: 'metadata.name', operator: 'In', values: ['a'] }] };
  const podSpec = {
    tolerations: [{ operator: 'Exists' }],
    affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] } },
  };
  const placeTolerantPod = (pdbs = []) =>
    env.cluster.placeWorkloads(
      [{ manifest: buildDeployment('tolerant', { podSpec, gracePeriodSeconds: 1 }), on: { a: 1 } }],
      pdbs,
    );
  const PDB = buildPdb('tolerant', { minAvailable: 1 });

  test('is evicted once more before the command of maintain, and its second return is a disruption', async () => {
    await env.addNodes('a', 'b');
    await placeTolerantPod();
    const checkInvariants = await env.watchInvariants('a');

    const { code, report, stderr } = await env.runCli(['maintain', 'a', '--exec', 'echo begun', '--json']);

    const { evictions } = await checkInvariants({ allowDowntime: ['tolerant'] });
    expect([code, getOutcomes(report), evictions.length]).toEqual([0, ['a disrupted'], 2]);
    expect(report.nodes[0].disruptions).toContainEqual(
      expect.objectContaining({ workload: 'Deployment default/tolerant', reason: 'Returned' }),
    );
    expect(stderr).toContain('begun');
  });

  test('aborts maintain before its command if its PDB refuses the eviction', async () => {
    await env.addNodes('a', 'b');
    await placeTolerantPod([PDB]);
    const checkInvariants = await env.watchInvariants('a');

    const { code, report, stderr } = await env.runCli(['maintain', 'a', '--exec=echo begun', '--timeout=4s', '--json']);

    const { minReady } = await checkInvariants();
    expect([code, getOutcomes(report), minReady.tolerant]).toEqual([1, ['a aborted'], 1]);
    expect(stderr).not.toContain('begun');
  });

  test('makes the drain of a terminating instance forced if its PDB refuses the eviction', async () => {
    const [instanceId] = await env.createGroup('workers', ['a', 'b'], withDrainTimeout(8));
    await placeTolerantPod([PDB]);
    const checkInvariants = await env.watchInvariants('a');

    await env.scaleIn(instanceId);
    const { report } = await env.waitForDrain(instanceId);

    expect(report).toMatchObject({ outcome: 'forced', summary: expect.stringContaining('default/tolerant-') });
    // The last replacement is on the node again when the lifecycle action is completed.
    await checkInvariants({ ...getForceDeleteOptions(env.aws.lifecycleActions[0], 8), allowEarlyCompletion: true });
  });
});

describe('a node that becomes unreachable during the drain of its terminating instance', () => {
  /** Blocks the drain with an annotated Job and a PDB. */
  async function startBlockedDrain(groupName) {
    const [instanceId] = await env.createGroup(groupName, ['a', 'b']);
    const annotations = { 'spillway/drain': 'wait' };
    await env.cluster.placeWorkloads(
      [
        { manifest: buildJob('backup', { annotations, gracePeriodSeconds: 1 }), on: { a: 1 } },
        { manifest: buildStatefulSet('db', { gracePeriodSeconds: 1 }), on: { a: 1 } },
      ],
      [buildPdb('db', { minAvailable: 1 })],
    );
    const checkInvariants = await env.watchInvariants('a');
    await asg.scaleInUntilBlocked(instanceId);
    return { instanceId, checkInvariants };
  }

  test('keeps its annotated and PDB-blocked pods for shortTimeout from that moment', async () => {
    const { instanceId, checkInvariants } = await startBlockedDrain('short-timeout');

    const forceDeleteTime = Date.now() + SHORT_TIMEOUT_MS;
    await env.cluster.killKubelet('a');
    const { report } = await env.waitForDrain(instanceId);

    const { evictions, forcedDeletes } = await checkInvariants({
      forceDeleteTime,
      allowEarlyCompletion: true,
      allowShortenedGracePeriod: true,
    });
    const removals = [...evictions, ...forcedDeletes];
    expect([report.outcome, removals.length]).toEqual(['forced', 2]);
    for (const { name, at } of removals) expect(at, name).toBeGreaterThanOrEqual(forceDeleteTime);
  });

  test('gets its force-delete times back when it recovers, and is released at once when EC2 reports it stopped', async () => {
    const { instanceId, checkInvariants } = await startBlockedDrain('workers');
    async function getForceDeleteTime() {
      const { report } = await env.runCli(['status', '--json', ...STACK_FLAGS]);
      const { outlook } = report.nodes[0].blockers.find(({ reason }) => reason === 'JobRunning');
      return /\d\d:\d\d:\d\d/.exec(outlook)[0];
    }
    const originalTime = await getForceDeleteTime();

    await env.cluster.killKubelet('a');
    await waitUntil('another force-delete time', async () => (await getForceDeleteTime()) !== originalTime);
    await env.cluster.startNode('a');
    await waitUntil('the original force-delete time', async () => (await getForceDeleteTime()) === originalTime);
    expect((await env.cluster.listPods({ node: 'a' })).map(({ metadata }) => metadata.deletionTimestamp)).toEqual([
      undefined,
      undefined,
    ]);
    const stoppedAt = Date.now();
    await asg.createEc2Client().stopInstances({ InstanceIds: [instanceId] });
    const { report } = await env.waitForDrain(instanceId);

    await checkInvariants({ forceDeleteTime: stoppedAt, allowEarlyCompletion: true });
    expect(report.outcome).toBe('instance-gone');
  });
});

test('the rollback of a surge does not evict the last Ready replica', async () => {
  await env.addNodes('a', 'b');
  const options = { replicas: 1, strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 1 } } };
  await env.cluster.placeWorkloads([
    { manifest: buildDeployment('web', { ...options, startMs: 600_000 }), on: { a: 1 } },
  ]);
  const [{ metadata }] = await env.cluster.listPods();
  const cliRun = env.runCli(['drain', 'a', '--json']);
  await waitUntil('the surge', async () => (await env.cluster.listPods()).length === 2);

  await env.cluster.apply([buildDeployment('web', { ...options, crash: true })]);
  await waitUntil('the crashing pod to replace the starting one', async () => {
    const pods = await env.cluster.listPods({ node: 'b' });
    return pods.length === 1 && pods[0].status.containerStatuses[0].restartCount > 0;
  });
  // The Deployment controller does not count the surged pod, so its rolling update briefly exceeded maxSurge.
  const checkInvariants = await env.watchInvariants('a');
  cliRun.child.kill('SIGINT');
  const { report } = await cliRun;

  // The pod keeps its surge annotation, because its ReplicaSet has no replicas and would delete it.
  const { evictions, minReady } = await checkInvariants({ allowStaleState: true });
  expect([getOutcomes(report), evictions, minReady.web]).toEqual([['a aborted'], [], 1]);
  expect(report.nodes[0].summary).toContain(metadata.name);
});

/** The index in `history` of the change that set the exclusion label, and the time of its request. */
function findExclusion({ history, writes }) {
  const index = history.findIndex(
    ({ collection, object }) => collection === 'nodes' && EXCLUSION_LABEL in object.metadata.labels,
  );
  const version = Number(history[index].object.metadata.resourceVersion);
  return { index, at: writes.find(({ resultVersion }) => resultVersion === version).at };
}

describe('a LoadBalancer Service with externalTrafficPolicy Local', () => {
  const SERVICE = buildService('ingress', { type: 'LoadBalancer', spec: { externalTrafficPolicy: 'Local' } });

  test('is served by another node before the exclusion, and loses its pod after loadBalancerDelay', async () => {
    await env.addNodes('a', 'b');
    await env.cluster.placeWorkloads(
      [
        { manifest: buildDeployment('ingress', { startMs: 500 }), on: { a: 1 } },
        { manifest: buildDeployment('web'), on: { a: 1, b: 1 } },
      ],
      [SERVICE],
    );
    const checkInvariants = await env.watchInvariants('a');

    const { report } = await env.runCli([
      'maintain',
      'a',
      '--exec=true',
      `--load-balancer-delay=${LOAD_BALANCER_DELAY}`,
      '--json',
    ]);

    const observation = await checkInvariants();
    const { history, evictions } = observation;
    const exclusion = findExclusion(observation);
    const otherEndpointIndex = history.findIndex(
      ({ collection, object }) =>
        collection === 'pods' &&
        object.metadata.labels.app === 'ingress' &&
        object.spec.nodeName === 'b' &&
        isReady(object),
    );
    expect(getOutcomes(report)).toEqual(['a clean']);
    expect(otherEndpointIndex).toBeLessThan(exclusion.index);
    expect(evictions.map(({ name }) => name.split('-')[0])).toEqual(['web', 'ingress']);
    expect(evictions[0].at, 'the other pod does not wait').toBeLessThan(
      exclusion.at + LOAD_BALANCER_DELAY_MS - TOLERANCE_MS,
    );
    expect(evictions[1].at).toBeGreaterThan(exclusion.at + LOAD_BALANCER_DELAY_MS - TOLERANCE_MS);
  });
});

describe('an ALB Ingress over a NodePort Service', () => {
  afterEach(() => env.cluster.api.delete('/apis/networking.k8s.io/v1/namespaces/default/ingresses'));
  const placeIngress = (options?) =>
    env.cluster.placeWorkloads(
      [{ manifest: buildDeployment('web'), on: { a: 1, b: 1 } }],
      [buildService('web', { type: 'NodePort' }), buildAlbIngress('web', options)],
    );

  test('delays the termination in replace, and not again in the lifecycle hook', async () => {
    const [instanceId] = await env.createGroup('workers', ['a', 'b']);
    await placeIngress();
    const checkInvariants = await env.watchInvariants('a');

    const { report } = await env.runCli(['replace', 'a', '--json', ...STACK_FLAGS]);
    const hookDrain = await env.waitForDrain(instanceId);

    const exclusion = findExclusion(await checkInvariants());
    const [termination] = getAwsCalls(env, 'TerminateInstanceInAutoScalingGroup');
    const waitingExecutionArns = env.aws.lambda.invocations
      .filter(({ result }) => JSON.stringify(result?.progress ?? {}).includes('LoadBalancerDelay'))
      .map(({ result }) => result.id);
    expect(getOutcomes(report)).toEqual(['a clean']);
    expect(termination.at - exclusion.at).toBeGreaterThan(LOAD_BALANCER_DELAY_MS - TOLERANCE_MS);
    expect(waitingExecutionArns).not.toContain(hookDrain.arn);
    expect(hookDrain.states).not.toContain('Wait');
  });

  test('with IP targets causes no delay', async () => {
    await env.addNodes('a', 'b');
    await placeIngress({ targetType: 'ip' });
    const checkInvariants = await env.watchInvariants('a');

    const { code, stderr } = await env.runCli(['maintain', 'a', '--exec=true']);

    await checkInvariants();
    expect([code, stderr]).toEqual([0, expect.not.stringContaining('load balancer')]);
  });
});
