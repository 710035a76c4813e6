import { partition } from 'es-toolkit';
import { SECOND_MS } from '../api/duration.ts';
import type { Policy } from '../api/policy.ts';
import { describeExceededQuota, PLAN_NOTES } from '../messages/plan.ts';
import {
  getOrdinal,
  getWorkloadName,
  isActive,
  isFinished,
  isReady,
  isStatefulSetPod,
  type Pod,
  TEMPLATE_HASH_LABEL,
} from '../model/pod.ts';
import {
  getStatefulSet,
  indexSnapshot,
  type PlacementFailure,
  type Snapshot,
  type SnapshotIndex,
} from '../model/snapshot.ts';
import type { ResourceQuota } from '../model/workload.ts';
import { explainStartup, getStartupMs, POD_STARTUP_TIMEOUT_MS } from '../workloads/pod-startup.ts';
import { getClass3TimeoutMs } from '../workloads/progress.ts';
import { rejectsReplacement, releaseQuota } from '../workloads/quotas.ts';
import { explainBlockedOrdinal } from '../workloads/replacements.ts';
import { listUnavailablePodUids } from '../workloads/surge.ts';
import { type ForecastInputs, getReplacementUid, listReplacedPods } from './replacement-forecast.ts';
import { createSimulatedScheduler } from './simulated-scheduler.ts';

/** Kubernetes does not record how long a pod takes to stop. Most take far less than their grace period. */
const ASSUMED_STOP_MS = 2 * SECOND_MS;
/** The node name of a simulated replacement. It is not a valid name, so no real node has it. */
export const SIMULATED_NODE_NAME = 'another node';

const UNBOUND = { phase: 'Pending', nodeName: undefined, readyAt: undefined, unschedulableMessage: undefined };

export interface SimulationInputs extends ForecastInputs {
  /** By namespace. The simulation updates it, as it does `cluster`. */
  exceededQuotas?: Map<string, ResourceQuota[]>;
}

/** A replacement is assumed to start as fast as the pod did. */
const estimateStartupMs = (pod: Pod) => Math.min(POD_STARTUP_TIMEOUT_MS, Math.max(SECOND_MS, getStartupMs(pod)));

/** A replacement is assumed to fail as the pod does or, if the pod is the only Ready one, as its standby does. */
function findFailingModel(pod: Pod, index: SnapshotIndex, now: number): Pod | undefined {
  const isFailing = (replica: Pod) => !isReady(replica) && explainStartup(replica, now).code === 'ReplacementFailing';
  if (!isReady(pod)) return isFailing(pod) ? pod : undefined;
  const others = index.getReplicas(pod).filter((other) => other.uid !== pod.uid && isActive(other));
  const isStandby = (other: Pod) =>
    isFailing(other) && !isStatefulSetPod(other) && other.templateHash === pod.templateHash;
  return others.some(isReady) ? undefined : others.find(isStandby);
}

/** A model of the controllers, the scheduler and the kubelets, with its own clock. It updates `inputs.cluster`. */
export function createSimulatedControllers(
  initial: Snapshot,
  policy: Policy,
  startedAt: number,
  inputs: SimulationInputs,
) {
  const { cluster } = inputs;
  const { node } = initial;
  const pods = new Map([...initial.pods, ...initial.workloadPods].map((pod) => [pod.uid, pod]));
  const scheduler = createSimulatedScheduler(initial, inputs);
  const index = indexSnapshot(initial);
  const failingModels = new Map(initial.pods.map((pod) => [pod.uid, findFailingModel(pod, index, startedAt)]));
  /** By UID of the replacement. */
  const predecessors = new Map<string, Pod>();
  const placementFailures = new Map<string, PlacementFailure>();
  const creationFailures = new Map<string, string>();
  /** The deleted pods of StatefulSets, until they are recreated. */
  let missingPods: Pod[] = [];
  let timers: { dueAt: number; callback: () => void }[] = [];
  let now = startedAt;

  const setTimer = (delayMs: number, callback: () => void) => timers.push({ dueAt: now + delayMs, callback });

  function updatePod(uid: string, changes: Partial<Pod>) {
    const pod = pods.get(uid);
    if (!pod) return;
    const updated = { ...pod, ...changes };
    pods.set(uid, updated);
    cluster.updatePod(updated);
  }

  function setReady(uid: string) {
    if (!pods.get(uid)?.unschedulableMessage) updatePod(uid, { phase: 'Running', readyAt: now });
  }

  function deletePod(uid: string) {
    pods.delete(uid);
    cluster.removePod(uid);
  }

  function createReplacement(pod: Pod) {
    if (!pod.controller || isFinished(pod)) return;
    const quotas = inputs.exceededQuotas?.get(pod.namespace) ?? [];
    const rejectingQuota = quotas.find((quota) => rejectsReplacement(quota, pod));
    if (rejectingQuota) {
      creationFailures.set(pod.uid, describeExceededQuota(rejectingQuota.name));
      inputs.exceededQuotas?.set(
        pod.namespace,
        quotas.map((quota) => releaseQuota(quota, pod)),
      );
      return;
    }
    const uid = getReplacementUid(pod);
    const { containerFailure, startup } = failingModels.get(pod.uid) ?? {};
    pods.set(uid, {
      ...pod,
      uid,
      name: isStatefulSetPod(pod) ? pod.name : PLAN_NOTES.pendingName,
      phase: 'Pending',
      createdAt: now,
      nodeName: undefined,
      readyAt: undefined,
      deletionTimestamp: undefined,
      surged: false,
      containerFailure,
      startup,
    });
    predecessors.set(uid, pod);
    scheduler.enqueueReplacement(pod);
  }

  const listReplicas = (pod: Pod) =>
    [...pods.values()].filter((other) => getWorkloadName(other) === getWorkloadName(pod));

  /** By default, a StatefulSet creates a pod only when each pod with a lower ordinal is Ready. */
  function waitsForLowerOrdinal(pod: Pod): boolean {
    if (!getStatefulSet(pod, initial)?.isOrdered) return false;
    const missing = missingPods.filter((other) => getWorkloadName(other) === getWorkloadName(pod));
    const unavailable = [...missing, ...listReplicas(pod).filter((other) => !isReady(other))];
    return unavailable.some((other) => getOrdinal(other.name) < getOrdinal(pod.name));
  }

  function createMissingPods(isBlocked: (pod: Pod) => boolean) {
    const [blocked, creatable] = partition(missingPods, isBlocked);
    missingPods = blocked;
    for (const pod of creatable) createReplacement(pod);
  }

  function scheduleReplacements() {
    for (const [uid, failure] of scheduler.scheduleQueue()) {
      const predecessor = predecessors.get(uid) as Pod;
      if (failure) placementFailures.set(predecessor.uid, failure);
      else placementFailures.delete(predecessor.uid);
      if (failure && failure.cause !== 'unknown') {
        updatePod(uid, { ...UNBOUND, scheduledAt: now, unschedulableMessage: failure.message });
        continue;
      }
      updatePod(uid, { ...UNBOUND, scheduledAt: now, nodeName: SIMULATED_NODE_NAME });
      if (!failingModels.get(predecessor.uid)) setTimer(estimateStartupMs(predecessor), () => setReady(uid));
    }
  }

  function evictPod(pod: Pod) {
    const reusesName = isStatefulSetPod(pod);
    const gracePeriodMs = pod.terminationGracePeriodSeconds * SECOND_MS;
    updatePod(pod.uid, { deletionTimestamp: now + gracePeriodMs });
    if (!reusesName && !pod.surged) createReplacement(pod);
    if (node.unreachable && !isFinished(pod)) return;
    setTimer(Math.min(ASSUMED_STOP_MS, gracePeriodMs), () => {
      deletePod(pod.uid);
      if (reusesName) missingPods.push(pod);
    });
  }

  function surgePod(pod: Pod) {
    const unavailablePodUids = listUnavailablePodUids(listReplicas(pod));
    const { [TEMPLATE_HASH_LABEL]: _, ...labels } = pod.labels;
    createReplacement(pod);
    updatePod(pod.uid, {
      surged: true,
      labels,
      surgeReservation: { createdAt: now, expiresAt: now, unavailablePodUids },
    });
  }

  const replacedPods = listReplacedPods(initial, policy);
  for (const pod of pods.values()) {
    if ((pod.deletionTimestamp ?? 0) > now)
      setTimer(ASSUMED_STOP_MS, () => {
        deletePod(pod.uid);
        if (replacedPods.includes(pod)) missingPods.push(pod);
      });
    const isStarting = isActive(pod) && !isReady(pod) && explainStartup(pod, now).code === 'ReplacementStarting';
    if (isStarting) setTimer(ASSUMED_STOP_MS, () => setReady(pod.uid));
  }

  return {
    evictPod,
    surgePod,
    /** Lets the controllers and the scheduler react, and returns the resulting pods. */
    reconcilePods(): Pod[] {
      createMissingPods(waitsForLowerOrdinal);
      scheduleReplacements();
      return [...pods.values()];
    },
    getNextEventTime: () => Math.min(...timers.map(({ dueAt }) => dueAt)),
    advanceClock(time: number) {
      now = time;
      const [dueTimers, laterTimers] = partition(timers, ({ dueAt }) => dueAt <= now);
      timers = laterTimers;
      for (const { callback } of dueTimers) callback();
    },
    /** Creates the pods that wait only for a starting pod. Returns the failures by UID of the replaced pod. */
    finish() {
      for (const pod of missingPods) {
        const cause = explainBlockedOrdinal(pod.name, listReplicas(pod), now, getClass3TimeoutMs(policy));
        if (cause) creationFailures.set(pod.uid, cause);
      }
      createMissingPods(({ uid }) => creationFailures.has(uid));
      scheduleReplacements();
      return { placementFailures, creationFailures, victims: scheduler.preemptedPods };
    },
  };
}
