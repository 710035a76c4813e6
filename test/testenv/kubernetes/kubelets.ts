// Simulates the kubelet's pod lifecycle with timers. pod-behavior.ts lists what a pod can be told to do.
import { setTimeout as sleep } from 'node:timers/promises';
import { getPodPath, ignoreStatus } from './api.ts';
import { createLeaderElection } from './leader-election.ts';
import { getBehavior, isPlaced } from './pod-behavior.ts';
import { getAppLabel, getCondition, isFinished, isTerminating } from './pod-state.ts';
import {
  buildPodStatus,
  CRASHING,
  CREATING,
  formatTimestamp,
  INITIALIZING,
  KILLED,
  PULL_FAILED,
  SUCCEEDED,
} from './pod-status.ts';

const CREATION_MS = 3000;
const LEASE_RETRY_MS = 50;
// A pod that a test placed has been running for an hour, which satisfies any minReadySeconds.
const PLACED_POD_AGE_MS = 3_600_000;

const sleepUntil = (time, signal) => sleep(Math.max(0, time - Date.now()), undefined, { signal });
const getStageMs = (pod, name) => (isPlaced(pod) ? 0 : Number(getBehavior(pod, name) ?? 0));

// The pod was deleted, or another pod has its name.
const ignoreDeletedPod = ignoreStatus(404, 409, 422);

export function simulateKubelets({ api, pods, volumes }) {
  const liveNodes = new Set();
  const workers = new Map();
  const stopTimes = new Map();
  const election = createLeaderElection();
  let addressCount = 0;

  const listPodsOnNode = (node) => pods.list().filter((pod) => pod.spec.nodeName === node);
  const patchStatus = (pod, status) =>
    api
      .strategicPatch(`${getPodPath(pod)}/status`, { metadata: { uid: pod.metadata.uid }, status })
      .catch(ignoreDeletedPod);
  const deletePod = (pod) =>
    api
      .delete(getPodPath(pod), { gracePeriodSeconds: 0, preconditions: { uid: pod.metadata.uid } })
      .catch(ignoreDeletedPod);

  function logFailure(pod, error) {
    if (!api.closed) console.error(`The simulated kubelet failed on ${getPodPath(pod)}:`, error);
  }

  // The node lifecycle controller caches node health by name, so it can clear Ready on a pod of a new node that has the
  // name of an unreachable one. As on a real node, the kubelet corrects that.
  function restoreReadyCondition(pod) {
    if (getCondition(pod, 'ContainersReady')?.status !== 'True' || getCondition(pod, 'Ready').status === 'True') return;
    const conditions = [{ type: 'Ready', status: 'True', lastTransitionTime: formatTimestamp() }];
    patchStatus(pod, { conditions }).catch((error) => logFailure(pod, error));
  }

  function markUnready(pod) {
    const conditions = ['ContainersReady', 'Ready'].map((type) => ({
      type,
      status: 'False',
      lastTransitionTime: formatTimestamp(),
    }));
    return patchStatus(pod, { conditions });
  }

  function allocateAddress() {
    addressCount += 1;
    return `10.${128 + (addressCount >> 16)}.${(addressCount >> 8) & 255}.${addressCount & 255}`;
  }

  /** Reports `state` for the duration of the startup stage `name`, if the pod has that stage. */
  async function runStage(pod, name, { state, reportStatus, signal }) {
    const durationMs = getStageMs(pod, name);
    if (durationMs > 0) await Promise.all([reportStatus(state), sleep(durationMs, undefined, { signal })]);
  }

  /** Resolves to whether the pod became Ready. */
  async function runContainers(pod, reportStatus, signal) {
    const startMs = getStageMs(pod, 'startMs');
    const readyAt = Date.now() + getStageMs(pod, 'startupProbeMs') + startMs;
    // As on a real node, a pod is Pending while its containers are created, and then runs for a while before it is
    // Ready.
    if (startMs > 0) await sleep(Math.min(startMs * 0.75, CREATION_MS), undefined, { signal });
    const startedAt = formatTimestamp(isPlaced(pod) ? PLACED_POD_AGE_MS : 0);
    const running = { startedAt, lastTransitionTime: startedAt };
    await runStage(pod, 'startupProbeMs', { state: { ...running, started: false }, reportStatus, signal });

    if (getBehavior(pod, 'neverReady')) {
      await reportStatus(running);
      return false;
    }
    const isReadinessDue = () =>
      Date.now() >= readyAt && (!getBehavior(pod, 'leaderElected') || election.tryAcquire(pod));
    if (isReadinessDue()) {
      await reportStatus({ startedAt, ready: true, ...(isPlaced(pod) && running) });
      return true;
    }
    await reportStatus(running);
    await sleepUntil(readyAt, signal);
    while (!isReadinessDue()) await sleep(LEASE_RETRY_MS, undefined, { signal });
    await reportStatus({ startedAt, ready: true });
    return true;
  }

  async function startPod(pod, signal) {
    if (getBehavior(pod, 'pending')) return;
    await volumes.mount(pod, signal);
    const { podIP = allocateAddress(), startTime = formatTimestamp() } = pod.status;
    const reportStatus = (state) =>
      patchStatus(pod, { ...buildPodStatus(pod, state), podIP, podIPs: [{ ip: podIP }], startTime });
    await runStage(pod, 'pullMs', { state: CREATING, reportStatus, signal });
    if (getBehavior(pod, 'imagePullError')) return reportStatus(PULL_FAILED);
    await runStage(pod, 'initMs', { state: INITIALIZING, reportStatus, signal });
    if (getBehavior(pod, 'crash')) return reportStatus(CRASHING);
    if (!(await runContainers(pod, reportStatus, signal))) return;

    if (getBehavior(pod, 'runMs') === undefined) return;
    await sleep(Number(getBehavior(pod, 'runMs')), undefined, { signal });
    await reportStatus(SUCCEEDED);
    await volumes.unmount(pod);
  }

  function isDependencyMissing(pod) {
    const dependencyApp = getBehavior(pod, 'dependsOnApp');
    return (
      dependencyApp &&
      !listPodsOnNode(pod.spec.nodeName).some((other) => getAppLabel(other) === dependencyApp && !isTerminating(other))
    );
  }

  async function stopPod(pod, since, signal) {
    if (pod.status.phase === 'Running') {
      const gracePeriodMs = pod.metadata.deletionGracePeriodSeconds * 1000;
      const stopMs = Math.min(Number(getBehavior(pod, 'stopMs') ?? 200), gracePeriodMs);
      // Like a real pod with no readiness probe, it stays Ready until its containers have stopped.
      await sleepUntil(since + stopMs, signal);
      while (isDependencyMissing(pod)) await sleep(200, undefined, { signal });
    }
    stopTimes.set(pod.metadata.uid, Date.now());
    // The final phase is observable only on a pod that a finalizer retains.
    if (pod.metadata.finalizers && !isFinished(pod)) await patchStatus(pod, buildPodStatus(pod, KILLED));
    await deletePod(pod);
    election.release(pod);
    await volumes.unmount(pod);
  }

  function cancelWorker(uid) {
    workers.get(uid)?.controller.abort();
    workers.delete(uid);
  }

  // A pod has one worker at a time. It is replaced when deletion starts, and when the grace period is shortened.
  function syncPod(pod) {
    if (!isTerminating(pod) && !isFinished(pod)) restoreReadyCondition(pod);
    const { uid, deletionGracePeriodSeconds: gracePeriodSeconds } = pod.metadata;
    const previous = workers.get(uid);
    if (previous && previous.gracePeriodSeconds === gracePeriodSeconds) return;
    if (isFinished(pod) && !isTerminating(pod)) return;

    cancelWorker(uid);
    const controller = new AbortController();
    const { signal } = controller;
    const stoppingSince = isTerminating(pod) ? (previous?.stoppingSince ?? Date.now()) : undefined;
    const done = Promise.resolve(previous?.done)
      .then(() => (stoppingSince ? stopPod(pod, stoppingSince, signal) : startPod(pod, signal)))
      .catch((error) => signal.aborted || logFailure(pod, error));
    workers.set(uid, { controller, gracePeriodSeconds, stoppingSince, done, node: pod.spec.nodeName });
  }

  pods.subscribe((type, pod) => {
    if (!liveNodes.has(pod.spec.nodeName)) return;
    if (type !== 'DELETED') return syncPod(pod);
    cancelWorker(pod.metadata.uid);
    election.release(pod);
    // This fails only if the node was deleted, which leaves nothing to unmount.
    volumes.unmount(pod).catch(() => {});
  });

  return {
    stopTimes,
    reset() {
      stopTimes.clear();
      election.clear();
    },
    start(node) {
      liveNodes.add(node);
      for (const pod of listPodsOnNode(node)) syncPod(pod);
    },
    stop(node) {
      liveNodes.delete(node);
      for (const [uid, worker] of workers) if (worker.node === node) cancelWorker(uid);
    },
    markPodsUnready: (node) => Promise.all(listPodsOnNode(node).map(markUnready)),
    async clearPods(node) {
      await pods.waitForSync();
      await Promise.all(listPodsOnNode(node).map(deletePod));
    },
  };
}
