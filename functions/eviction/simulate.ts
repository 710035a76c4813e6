import { once } from 'es-toolkit';
import { EMPTY_DRAIN_STATE } from '../api/node-annotation.ts';
import type { Policy } from '../api/policy.ts';
import { allowsUnhealthyEviction, selectsPod } from '../model/pdb.ts';
import { isReady, type Pod } from '../model/pod.ts';
import { indexSnapshot, type PlacementFailure, type Snapshot } from '../model/snapshot.ts';
import { schedulePods } from '../scheduling/forecast.ts';
import { listReplicaGroups } from '../workloads/replacements.ts';
import { listInitialPodUids } from '../workloads/returning-pods.ts';
import { getEvictionDeadlines } from './deadlines.ts';
import { decide } from './decide.ts';
import { type Attempt, isRequest, type PodDecision } from './decision.ts';
import { needsEviction } from './pod-filters.ts';
import type { Victim } from './pod-records.ts';
import { forecastReplacements, listFutureReplacements } from './replacement-forecast.ts';
import { createSimulatedControllers, type SimulationInputs } from './simulated-controllers.ts';

export interface Simulation {
  /** The requests that the API server would accept, with their time since the start. */
  requests: { offsetMs: number; decision: PodDecision }[];
  /** The decisions for the pods that are still on the node at the end. */
  remaining: PodDecision[];
  /** The waits for operators, each of which is assumed to allow one disruption at a time after an eviction attempt. */
  assumedWaits: PodDecision[];
  durationMs: number;
  victims: Victim[];
  /** By UID of a pod of the node, why its controller cannot create the replacement. */
  creationFailures: ReadonlyMap<string, string>;
  /** By UID of a pod of the node, why its replacement has no node at the end, or would have none. */
  placementFailures: ReadonlyMap<string, PlacementFailure>;
}

/** The Eviction API's rule. `decide` sends one eviction per PDB at a time, so the snapshot is current. */
function isEvictionAllowed(pod: Pod, snapshot: Snapshot): boolean {
  const [pdb, secondPdb] = indexSnapshot(snapshot).getPdbs(pod);
  return !pdb || (!secondPdb && (pdb.disruptionsAllowed > 0 || (!isReady(pod) && allowsUnhealthyEviction(pdb))));
}

/**
 * Runs `decide` against a model of the controllers and the scheduler, without force-deleting any pod. It leaves
 * `inputs.cluster` as if every pod of the node had been replaced.
 */
export function simulateDrain(
  initial: Snapshot,
  policy: Policy,
  startedAt: number,
  inputs: SimulationInputs,
): Simulation {
  const deadlines = {
    ...getEvictionDeadlines({ startedAt, deadline: startedAt + policy.timeoutMs }),
    annotationsEndAt: (initial.node.unreachableAt ?? Infinity) + policy.shortTimeoutMs,
  };
  const drainState = {
    ...EMPTY_DRAIN_STATE,
    observedAt: startedAt,
    evictionStartedAt: startedAt,
    initialPodUids: listInitialPodUids(initial),
    replicaGroups: listReplicaGroups(
      initial.pods.filter((pod) => needsEviction(pod, policy)),
      initial,
    ),
  };
  const node = { ...initial.node, drainState };
  const controllers = createSimulatedControllers(initial, policy, startedAt, inputs);
  const nodePodUids = new Set(initial.pods.map((pod) => pod.uid));
  const attempts = new Map<string, Attempt>();
  const requests: Simulation['requests'] = [];
  let now = startedAt;
  let lastProgressAt = startedAt;
  let workloadProgressTimes = {};
  let currentPdbs = initial.pdbs;
  const assumedWaits: PodDecision[] = [];
  const initialIndex = indexSnapshot(initial);

  function takeSnapshot(): Snapshot {
    const allPods = controllers.reconcilePods();
    const pdbs = currentPdbs.map((pdb) => {
      const currentHealthy = allPods.filter((pod) => isReady(pod) && selectsPod(pdb, pod)).length;
      // The disruption controller allows nothing while it expects no pods, as for pods without a controller.
      const allowsNone = pdb.syncFailure || (pdb.expectedPods === 0 && !pdb.statusOutdated);
      const disruptionsAllowed = allowsNone ? 0 : Math.max(0, currentHealthy - pdb.desiredHealthy);
      const resourceVersion = `${requests.length} ${currentHealthy} ${pdb.desiredHealthy}`;
      return { ...pdb, currentHealthy, disruptionsAllowed, statusOutdated: false, resourceVersion };
    });
    return {
      ...initial,
      node,
      pdbs,
      pods: allPods.filter((pod) => nodePodUids.has(pod.uid)),
      workloadPods: allPods.filter((pod) => !nodePodUids.has(pod.uid)),
    };
  }

  function reopenPdb(decision: PodDecision) {
    const [kept, ...deleted] = initialIndex.getPdbs(decision.pod).map(({ uid }) => uid);
    assumedWaits.push(decision);
    currentPdbs = currentPdbs
      .filter(({ uid }) => !deleted.includes(uid))
      .map((pdb) => (pdb.uid === kept ? { ...pdb, desiredHealthy: pdb.expectedPods - 1 } : pdb));
  }

  function applyRequest(decision: PodDecision, snapshot: Snapshot) {
    const { pod, action, pdb, waitReason } = decision;
    const isAccepted = action === 'surge' || (action === 'evict' && (!waitReason || isEvictionAllowed(pod, snapshot)));
    const rejection = isAccepted ? undefined : { retryAt: action === 'evict' ? now : Infinity };
    attempts.set(pod.uid, { action, updatedAt: now, completed: true, rejection, pdb });
    if (!isAccepted && waitReason?.code === 'BudgetOwnedByOperator') reopenPdb(decision);
    if (!isAccepted) return;
    requests.push({ offsetMs: now - startedAt, decision });
    lastProgressAt = now;
    if (action === 'surge') controllers.surgePod(pod);
    else controllers.evictPod(pod);
  }

  const abortPolicy = { ...policy, onDeadline: 'abort' as const };
  for (;;) {
    const snapshot = takeSnapshot();
    const context = {
      policy: abortPolicy,
      deadlines,
      now,
      lastProgressAt,
      workloadProgressTimes,
      attempts,
      attemptedGroupCount: 0,
      failedSurgeKeys: [],
    };
    const getForecast = once(() => forecastReplacements(snapshot, policy, inputs));
    const firstDecision = decide(snapshot, context);
    const decision = firstDecision.usesForecast
      ? decide({ ...snapshot, placementFailures: getForecast() }, context)
      : firstDecision;
    const { podDecisions, nextChangeAt } = decision;
    ({ workloadProgressTimes } = decision);
    const sent = podDecisions.filter(({ action }) => isRequest(action));
    for (const request of sent) applyRequest(request, snapshot);
    if (sent.length > 0) continue;

    const nextEventAt = Math.min(nextChangeAt, controllers.getNextEventTime());
    if (podDecisions.every(({ action }) => action === 'skip') || nextEventAt >= deadlines.deadline) {
      const forecast = getForecast();
      const { placementFailures, creationFailures, victims } = controllers.finish();
      schedulePods(listFutureReplacements(snapshot, policy, inputs), inputs.cluster);
      return {
        requests,
        remaining: podDecisions,
        assumedWaits,
        durationMs: now - startedAt,
        creationFailures,
        victims,
        placementFailures: new Map([...forecast, ...placementFailures]),
      };
    }
    now = nextEventAt;
    controllers.advanceClock(now);
  }
}
