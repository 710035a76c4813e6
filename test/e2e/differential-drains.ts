// Drains a scenario's cluster with kubectl or with Spillway, and observes the drain from outside.
import { setTimeout as sleep } from 'node:timers/promises';
import { watchInvariants } from '../testenv/invariants.ts';
import { getPodPath, ignoreStatus } from '../testenv/kubernetes/api.ts';
import { getAppLabel, isFinished, isNodeBound, isReady } from '../testenv/kubernetes/pod-state.ts';
import { runCommand } from '../testenv/processes.ts';
import { CLASS_3_TIMEOUT_MS, getExemptWaitMs } from './differential-comparison.ts';
import { countEvictionGroups, DRAINED_NODE, listAppsAllowedDowntime } from './differential-scenario.ts';

const TIMEOUT_MS = 60_000;
const POLL_INTERVAL_MS = 250;
/** No generated pod takes this long to start or to stop, so a cluster with no change for this long is at rest. */
const SETTLE_MS = 2500;
const SHARED_ARGUMENTS = [DRAINED_NODE, '--ignore-daemonsets', '--force', `--timeout=${TIMEOUT_MS / 1000}s`];

// The Job controller can keep its finalizer on a stopped pod for the whole of its backoff.
const isDrainable = (pod) => pod.spec.nodeName === DRAINED_NODE && !isNodeBound(pod) && !isFinished(pod);

/** Sends SIGINT to the `running` drain once `isBlocked(pods, idleMs)`. `idleMs` is the time since a pod changed. */
async function runUntilBlocked(cluster, running, isBlocked) {
  let endedAt;
  running.child.once('exit', () => {
    endedAt = Date.now();
  });
  let change = {};
  for (;;) {
    await Promise.race([running, sleep(POLL_INTERVAL_MS)]);
    if (endedAt) break;
    const pods = await cluster.listPods();
    const versions = pods.map(({ metadata }) => metadata.resourceVersion).join();
    if (versions !== change.versions) change = { versions, at: Date.now() };
    if (!(await isBlocked(pods.filter(isDrainable), Date.now() - change.at))) continue;
    running.child.kill('SIGINT');
    break;
  }
  return { ...(await running), endedAt };
}

async function isEvictionRefused(cluster, pod) {
  const { namespace, name } = pod.metadata;
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace, name } };
  return !(await cluster.api.post(`${getPodPath(pod)}/eviction?dryRun=All`, eviction).catch(ignoreStatus(429, 500)));
}

/** No generated pod is repaired, so a wait for capacity is the only one of class 2 that can end. */
async function listCapacityWaits(cluster) {
  const isCapacityWait = ({ reason, message }) =>
    reason === 'NoCapacity' || (reason === 'ReplacementPending' && message.includes('Insufficient memory'));
  return (await cluster.listEvents())
    .filter(isCapacityWait)
    .map(({ involvedObject: { uid }, firstTimestamp }) => ({ uid, startedAt: Date.parse(firstTimestamp) }));
}

function describeDrain({ code, endedAt, stderr }, { history, timeline, minReady }, capacityWaits?) {
  const initialPods = history.filter(({ collection, type }) => collection === 'pods' && type === 'FOUND');
  const drainedPods = timeline.pods.filter((pod) => pod.node === DRAINED_NODE && !pod.isDaemonOrMirrorPod);
  const startedAt = timeline.nodes.find(({ name }) => name === DRAINED_NODE).cordonedAt;
  const getOffsetMs = (time) => time && time - startedAt;
  return {
    isFinished: code === 0 && drainedPods.every(({ stoppedAt }) => stoppedAt <= endedAt),
    durationMs: endedAt - startedAt,
    exemptWaitMs: getExemptWaitMs(history, { nodeName: DRAINED_NODE, startedAt, endedAt, capacityWaits }),
    minReady,
    placement: initialPods.map(({ object: pod }) => `${getAppLabel(pod)} ${pod.spec.nodeName} ${isReady(pod)}`).sort(),
    // The rest is for diagnosis.
    stderr,
    pods: timeline.pods.map(({ name, node, createdAt, readyAt, deletionStartedAt }) => ({
      name,
      node,
      createdMs: getOffsetMs(createdAt),
      readyMs: getOffsetMs(readyAt),
      deletionMs: getOffsetMs(deletionStartedAt),
    })),
  };
}

export async function drainWithKubectl({ cluster }) {
  const kubeconfig = cluster.createKubeconfig({ user: 'kubectl', groups: ['system:masters'] });
  const observer = await cluster.startObserver({ user: 'kubectl' });
  const running = runCommand('kubectl', ['drain', ...SHARED_ARGUMENTS, '--kubeconfig', kubeconfig]);
  const result = await runUntilBlocked(cluster, running, async (pods, idleMs) => {
    if (idleMs < SETTLE_MS || pods.length === 0) return false;
    return (await Promise.all(pods.map((pod) => isEvictionRefused(cluster, pod)))).every(Boolean);
  });
  return describeDrain(result, await observer.finish());
}

export async function drainWithSpillway(env, scenario) {
  const args = [...SHARED_ARGUMENTS, `--surge-timeout=${CLASS_3_TIMEOUT_MS}ms`, '--json'];
  const planned = await env.runCli(['plan', ...args]);
  if (!planned.report) throw new Error(`spillway plan failed: ${planned.stderr}`);
  const [plan] = planned.report.nodes;

  const watch = await watchInvariants(env, [DRAINED_NODE]);
  // After this time without a change, every class 3 wait is overdue.
  const maxIdleMs = countEvictionGroups(scenario) * CLASS_3_TIMEOUT_MS + SETTLE_MS;
  const result = await runUntilBlocked(env.cluster, env.runCli(['drain', ...args]), (_, idleMs) => idleMs > maxIdleMs);
  if (!result.report) throw new Error(`spillway drain failed: ${result.stderr}`);
  const observation = await watch.finish({ timeoutMs: TIMEOUT_MS, allowDowntime: listAppsAllowedDowntime(scenario) });
  const [{ outcome, blockers, lost }] = result.report.nodes;
  const { invariantViolations } = observation;
  return {
    ...describeDrain(result, observation, await listCapacityWaits(env.cluster)),
    outcome,
    blockers,
    invariantViolations,
    planOutcome: plan.outcome,
    lost,
    plan,
  };
}
