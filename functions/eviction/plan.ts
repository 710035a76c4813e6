import { SECOND_MS } from '../api/duration.ts';
import type { Policy } from '../api/policy.ts';
import { listDisruptions, type NodePlan, type PlannedStep, type PodRecord } from '../api/reports.ts';
import { PLANNED_ABORT } from '../messages/blockers.ts';
import { PLAN_NOTES } from '../messages/plan.ts';
import { getObjectKey, getShortUid } from '../model/object.ts';
import type { Pod } from '../model/pod.ts';
import type { PlacementFailure, Snapshot } from '../model/snapshot.ts';
import { listReplicaGroups } from '../workloads/replacements.ts';
import { getEvictionDeadlines, getForceDeleteTime } from './deadlines.ts';
import type { PodDecision } from './decision.ts';
import {
  createReplacementRecord,
  listImpactRecords,
  listPreemptionRecords,
  mergeImpactRecords,
} from './pod-records.ts';
import { type Simulation, simulateDrain } from './simulate.ts';
import type { SimulationInputs } from './simulated-controllers.ts';
import { formatWait, groupPodWaits } from './waits.ts';

function listSteps({ requests, remaining }: Simulation): PlannedStep[] {
  const surgedUids = new Set(requests.flatMap(({ decision }) => (decision.action === 'surge' ? decision.pod.uid : [])));
  const requestSteps = requests.map(({ offsetMs, decision: { pod, action } }): PlannedStep => {
    const step = { pod: getObjectKey(pod), offsetSeconds: Math.round(offsetMs / SECOND_MS) };
    if (action === 'surge') return { ...step, action, note: PLAN_NOTES.surge };
    return { ...step, action: 'evict', note: surgedUids.has(pod.uid) ? PLAN_NOTES.afterSurge : undefined };
  });
  return [
    ...requestSteps,
    ...remaining.flatMap(({ pod, action, waitReason }): PlannedStep[] =>
      action === 'wait' ? [{ pod: getObjectKey(pod), action: 'blocked', note: waitReason?.code }] : [],
    ),
    ...remaining.flatMap(({ pod, skipReason }): PlannedStep[] =>
      skipReason ? [{ pod: getObjectKey(pod), action: 'skip', note: skipReason }] : [],
    ),
  ];
}

function getCertainFailure({ placementFailures }: Simulation, pod?: Pod): PlacementFailure | undefined {
  const failure = placementFailures.get(pod?.uid ?? '');
  return failure?.cause === 'unknown' ? undefined : failure;
}

function listPlacementProblems({ pods }: Snapshot, { placementFailures }: Simulation) {
  const problems: Pick<NodePlan, 'unschedulablePods' | 'unknownPlacements'> = { unschedulablePods: [] };
  for (const pod of pods) {
    const failure = placementFailures.get(pod.uid);
    if (!failure) continue;
    const problem = { pod: getObjectKey(pod), message: failure.message };
    if (failure.cause === 'unknown') problems.unknownPlacements = [...(problems.unknownPlacements ?? []), problem];
    else problems.unschedulablePods.push({ ...problem, remedy: failure.remedy });
  }
  return problems;
}

/** One record for each group of replicas in which `getDetails` is defined for one of `evictedPods`. */
function listReplacementRecords(
  code: 'Unschedulable' | 'NotRecreated',
  evictedPods: Pod[],
  snapshot: Snapshot,
  getDetails: (pod?: Pod) => string | undefined,
): PodRecord[] {
  const pods = evictedPods.filter(getDetails);
  return listReplicaGroups(pods, snapshot).map((group) =>
    createReplacementRecord(group, code, getDetails(pods.find((pod) => getShortUid(pod) === group.podUid))),
  );
}

function predictOutcome(remaining: PodDecision[], impacts: PodRecord[]): NodePlan['outcome'] {
  if (remaining.some(({ action }) => action === 'wait')) return 'blocked';
  if (remaining.some(({ forced }) => forced)) return 'forced';
  return listDisruptions(impacts).length > 0 ? 'disrupted' : 'clean';
}

/** Predicts the drain of the snapshot's node, and applies it to `inputs.cluster`. `replacedUids` get a new node. */
export function planDrain(
  snapshot: Snapshot,
  policy: Policy,
  now: number,
  inputs: SimulationInputs,
): { plan: NodePlan; replacedUids: string[] } {
  const simulation = simulateDrain(snapshot, policy, now, inputs);
  const { requests, remaining, assumedWaits, creationFailures, durationMs } = simulation;
  const deadlines = getEvictionDeadlines({ startedAt: now, deadline: now + policy.timeoutMs });
  const addForceDeleteTime = (decision: PodDecision): PodDecision => ({
    ...decision,
    forceDeleteAt:
      policy.onDeadline === 'force'
        ? getForceDeleteTime(deadlines, policy.gracePeriodSeconds ?? decision.pod.terminationGracePeriodSeconds)
        : undefined,
  });
  const blocked = remaining.filter(({ action }) => action === 'wait').map(addForceDeleteTime);
  const decisions = [...requests.map(({ decision }) => decision), ...remaining];
  const evictedPods = requests.flatMap(({ decision }) => (decision.action === 'evict' ? decision.pod : []));
  const impacts = mergeImpactRecords(decisions.flatMap(listImpactRecords), [
    ...listReplacementRecords(
      'Unschedulable',
      evictedPods,
      snapshot,
      (pod) => getCertainFailure(simulation, pod)?.message,
    ),
    ...listReplacementRecords('NotRecreated', evictedPods, snapshot, (pod) => creationFailures.get(pod?.uid ?? '')),
    ...simulation.victims.flatMap(listPreemptionRecords),
  ]);
  const plan: NodePlan = {
    name: snapshot.node.name,
    outcome: predictOutcome(remaining, impacts),
    seconds: Math.ceil((blocked.length > 0 ? policy.timeoutMs : durationMs) / SECOND_MS),
    steps: listSteps(simulation),
    blockers: groupPodWaits([...blocked, ...assumedWaits.map(addForceDeleteTime)]).map((wait) =>
      formatWait(wait, now, PLANNED_ABORT, policy.gracePeriodSeconds),
    ),
    impacts,
    disruptions: listDisruptions(impacts),
    ...listPlacementProblems(snapshot, simulation),
  };
  return {
    plan,
    replacedUids: evictedPods
      .filter((pod) => !getCertainFailure(simulation, pod) && !creationFailures.has(pod.uid))
      .map(({ uid }) => uid),
  };
}
