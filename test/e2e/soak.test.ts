// Random workloads, PDBs, triggers, signals and faults. For a long run: SOAK_SEED=100 SOAK_ROUNDS=50.
import { setTimeout as sleep } from 'node:timers/promises';
import { mapValues } from 'es-toolkit';
import { expect, test } from 'vitest';
import { formatKubernetesCall } from '../testenv/call-keys.ts';
import { isRecoveryExecution } from '../testenv/drain-records.ts';
import { getForceDeleteSchedule } from '../testenv/invariants.ts';
import { runCommand, waitUntil } from '../testenv/processes.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import { createManualRuns } from './soak-manual-runs.ts';
import {
  ALL_NODES,
  createFaultSchedule,
  DEFAULT_SEEDS,
  DRAINED_NODES,
  formatEventKey,
  formatTaskKey,
  planSoakRound,
} from './soak-plan.ts';

const { SOAK_SEED, SOAK_ROUNDS } = process.env;
const SEEDS =
  (SOAK_SEED ?? SOAK_ROUNDS)
    ? Array.from({ length: Number(SOAK_ROUNDS ?? 3) }, (_, round) => Number(SOAK_SEED ?? 1) + round)
    : DEFAULT_SEEDS;
const TIMEOUT_MS = 20_000;
const SPOT_NOTICE_MS = 120_000;
const MAX_LATER_POD_COUNT = 4;

const env = useTestEnvironment({ stack: { policy: { timeout: `${TIMEOUT_MS}ms`, maxConcurrentDrains: 2 } } });

// Each starts a drain, and resolves to its node report.
const AUTOMATIC_TRIGGERS = {
  async hook(instanceId) {
    await env.scaleIn(instanceId);
    return (await env.waitForDrain(instanceId)).report;
  },
  async spot(instanceId) {
    await env.aws.events.emit({
      source: 'aws.ec2',
      'detail-type': 'EC2 Spot Instance Interruption Warning',
      // Backdated, so that the notice expires with the other drains' timeout.
      time: new Date(Date.now() - SPOT_NOTICE_MS + TIMEOUT_MS).toISOString(),
      detail: { 'instance-id': instanceId, 'instance-action': 'terminate' },
    });
    return (await env.waitForDrain(instanceId, 'spot')).report;
  },
};

const TIMED_FAULTS = {
  async apiOutage({ durationMs }, { triggers }) {
    // An outage at a run's first request would end it before it has changed anything.
    const hasStarted = (node) =>
      env.proxy.requests.some(({ method, path }) => method === 'PATCH' && path === `/api/v1/nodes/${node}`) ||
      env.cliRuns.some(({ args, endedAt }) => args[1] === node && endedAt);
    for (const { node } of triggers.filter(({ action }) => action))
      await waitUntil(`the manual action on node ${node} to start`, () => hasStarted(node));
    env.proxy.stop();
    await sleep(durationMs);
    await env.proxy.start();
  },
  // The instance may have been drained and terminated by now.
  deadKubelet: () => env.cluster.hasKubelet('c') && env.cluster.killKubelet('c'),
  kubectlDrain() {
    const kubeconfig = env.cluster.createKubeconfig({ user: 'kubectl', groups: ['system:masters'] });
    return runCommand('kubectl', ['drain', 'b', '--ignore-daemonsets', '--timeout=8s', '--kubeconfig', kubeconfig]);
  },
};

function installCallFaults(seed, plan) {
  const { networkErrors, killedTasks } = plan.faults;
  // The CLI exits if its first request, for the node, fails. Faults skip that request, or no manual action would run.
  const exemptCalls = plan.triggers
    .filter(({ action, secondRun }) => action ?? secondRun)
    .map(({ node }) => `GET /api/v1/nodes/${node}`);
  const { nodeNames } = env.instanceNodes;
  const getEventFault = createFaultSchedule(seed, 'duplicateEvents');
  const getNetworkFault = createFaultSchedule(seed, 'networkErrors');
  const getTaskFault = createFaultSchedule(seed, 'killedTasks');
  env.aws.events.intercept((event) => getEventFault(formatEventKey(event, nodeNames)));
  if (networkErrors)
    env.interceptKubernetes((request) => {
      const callKey = formatKubernetesCall(request);
      return exemptCalls.includes(callKey) ? undefined : getNetworkFault(callKey);
    });
  if (killedTasks)
    env.aws.lambda.intercept(({ payload }) =>
      payload.task && payload.task !== 'Reconcile' ? getTaskFault(formatTaskKey(payload, nodeNames)) : undefined,
    );
}

/** Runs the trigger and the CLI runs on its node. Resolves to the result of an automatic drain, if there is one. */
async function runTrigger(trigger, instanceId, manualRuns, apiOutage) {
  const { node, kind, delayMs, secondRun } = trigger;
  await sleep(delayMs);
  if (kind === 'manual') {
    const { exited, finish } = manualRuns.startFirst(trigger);
    const secondRunEnd = secondRun && manualRuns.runSecond(trigger, exited);
    await Promise.all([finish(Promise.all([apiOutage, secondRunEnd])), secondRunEnd]);
    return [];
  }
  const drain = AUTOMATIC_TRIGGERS[kind](instanceId);
  const [report] = await Promise.all([drain, secondRun && manualRuns.runSecond(trigger, drain)]);
  return [{ node, role: 'automatic', action: kind, report }];
}

/** A failure is expected only as a refusal, or with an injected fault as its cause. */
function isFailureExpected({ node, role, action, report: { summary } }, results, { faults }) {
  const others = results.filter((other) => other.node === node && other.role !== role);
  if (/is owned by/.test(summary))
    return role === 'rerun' ? others.some((other) => other.signal === 'SIGKILL') : role === 'second';
  if (others.some((other) => other.role === 'automatic'))
    if (/is terminating|not found|no node/i.test(summary)) return true;
  const staysNotReady = faults.deadKubelet && node === 'c' && action !== 'drain';
  return Boolean(staysNotReady || (role === 'second' && faults.apiOutage));
}

function listExpectedOutcomes(result, results, plan) {
  const { role, signal, node } = result;
  if (role === 'automatic') return ['clean', 'disrupted', 'forced'];
  if (role === 'uncordon') return ['clean'];
  const hasDeadKubelet = plan.faults.deadKubelet && node === 'c';
  return [
    'clean',
    'disrupted',
    'aborted',
    ...(hasDeadKubelet ? ['forced'] : []),
    // A signal also ends a run that has not installed its handlers or started its first node yet.
    ...(signal ? [signal, 'not-started'] : []),
    ...(isFailureExpected(result, results, plan) ? ['failed'] : []),
  ];
}

function listAppsAllowedDowntime({ apps, faults }, results) {
  const namesDowntime = (app) => (disruption) =>
    disruption.reason === 'Downtime' && disruption.workload === `Deployment default/${app}`;
  // A killed run has no report.
  const isDowntimeReported = (app) =>
    results.some(({ signal, report }) => signal === 'SIGKILL' || report?.disruptions?.some(namesDowntime(app)));
  // Without a PDB, a dead kubelet or kubectl can remove the replica that Spillway has just counted as available.
  const hasExternalDisruption = faults.deadKubelet || faults.kubectlDrain;
  return apps
    .filter(
      ({ name, strategy, pdb }) =>
        (hasExternalDisruption && !pdb) || (strategy?.type === 'Recreate' && isDowntimeReported(name)),
    )
    .map(({ name }) => name);
}

test.each(SEEDS)('concurrent drains under random faults keep every invariant, seed %i', async (seed) => {
  const plan = planSoakRound(seed);
  const { triggers, faults } = plan;
  // A round must not inherit warm Lambda environments, or it would differ when its seed runs alone.
  await env.aws.lambda.stopIdleEnvironments();
  const instanceIds = await env.createGroup('workers', ALL_NODES);
  await env.cluster.placeWorkloads(plan.apps, plan.extraManifests);
  const checkInvariants = await env.watchInvariants(...DRAINED_NODES);
  installCallFaults(seed, plan);

  const startedAt = Date.now();
  const manualRuns = createManualRuns(env, TIMEOUT_MS);
  const timedFaults = mapValues(
    TIMED_FAULTS,
    (injectFault, kind) => faults[kind] && sleep(faults[kind].delayMs).then(() => injectFault(faults[kind], plan)),
  );
  const [automaticResults] = await Promise.all([
    Promise.all(
      triggers.map((trigger, index) => runTrigger(trigger, instanceIds[index], manualRuns, timedFaults.apiOutage)),
    ),
    ...Object.values(timedFaults),
  ]);
  // The execution that checks whether a disrupted workload recovers waits for five minutes.
  await waitUntil('every drain execution to end', () =>
    env.aws.listExecutions().every((execution) => execution.status !== 'RUNNING' || isRecoveryExecution(execution)),
  );

  const results = [...automaticResults.flat(), ...manualRuns.results];
  const context = [
    `faults: ${Object.keys(faults).join(', ') || 'none'}`,
    ...results.map(
      ({ node, role, action, signal, report }) =>
        `${node} ${role} ${action}${signal ? ` after ${signal}` : ''} ${report?.outcome}: ${report?.summary}`,
    ),
  ].join(' | ');
  const spotSchedule = getForceDeleteSchedule(
    startedAt - SPOT_NOTICE_MS + TIMEOUT_MS,
    SPOT_NOTICE_MS,
    MAX_LATER_POD_COUNT,
  );
  const hookSchedule = getForceDeleteSchedule(startedAt - 1000, TIMEOUT_MS, MAX_LATER_POD_COUNT);
  const isSpotNode = (name) => triggers.some(({ node, kind }) => node === name && kind === 'spot');
  await checkInvariants({
    context,
    timeoutMs: TIMEOUT_MS,
    forceDeleteTime: (pod) => (isSpotNode(pod.node) ? spotSchedule : hookSchedule)(pod),
    allowEarlyCompletion: faults.deadKubelet ? [instanceIds[ALL_NODES.indexOf('c')]] : [],
    allowDowntime: listAppsAllowedDowntime(plan, results),
  });
  for (const result of results)
    expect(result.report?.outcome, context).toBeOneOf(listExpectedOutcomes(result, results, plan));
});
