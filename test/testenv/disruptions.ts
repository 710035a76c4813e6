// Computes a drain's disruptions. One that a race leaves open has `isCertain: false`.
import { assessDowntime } from './downtime.ts';
import { isDrainedOutcome, isTerminatingTrigger } from './drain-records.ts';
import { isSoleSender } from './drain-scope.ts';
import {
  DECISION_LATENCY_MS,
  getStopTime,
  hasReturnedTwice,
  listPodsOnNode,
  listPodsUnderStep,
  WATCH_LATENCY_MS,
} from './evidence.ts';
import { findFirstTime, holdsSometime, holdsThroughout } from './kubernetes/object-history.ts';
import { getCondition, isReady, isTerminating } from './kubernetes/pod-state.ts';
import { findPacingViolations } from './pacing.ts';
import { isSkipped } from './pod-rules.ts';

/** How long after the node is empty Spillway waits for the scheduler's verdict on a replacement. */
const TRACKING_MS = 2000;

/** A pod with a nominated node only waits for the pods that it has preempted. */
const isUnschedulable = (pod) =>
  !(pod.spec.nodeName || pod.status?.nominatedNodeName || isTerminating(pod)) &&
  getCondition(pod, 'PodScheduled')?.reason === 'Unschedulable';

const hasReplicaFailure = (replicaSet) => getCondition(replicaSet, 'ReplicaFailure')?.status === 'True';

/** The eviction itself can free a quota, so that only the controller's backoff delays the replacement. */
const isRejectedByAdmission = (replicaSet) =>
  hasReplicaFailure(replicaSet) && !getCondition(replicaSet, 'ReplicaFailure').message.includes('exceeded quota');

const getOrdinal = ({ name }) => Number(name.split('-').at(-1));

function* findDowntimes(evidence, { drain, possibleRemovals }) {
  for (const removal of possibleRemovals) {
    const { witnesses } = assessDowntime(evidence, removal) ?? {};
    if (!witnesses) continue;
    const isCertain = witnesses.length > 0 && witnesses.every((witness) => isSoleSender(witness, drain));
    yield { workload: removal.pod.workload, reason: 'Downtime', isCertain };
  }
}

/** The pods that can be the replacement of a removed pod. A Deployment's pod has no reference to the one it replaces. */
function listReplacements({ podsByWorkload, podWrites }, { workload, removedPods }) {
  const firstWriteAt = podWrites.find(({ pod }) => removedPods.includes(pod)).at;
  const isStatefulSet = workload.startsWith('StatefulSet ');
  return podsByWorkload
    .get(workload)
    .filter(({ name }) => !isStatefulSet || removedPods.some((removed) => removed.name === name))
    .filter(({ createdAt }) => createdAt >= firstWriteAt);
}

/** Whether the drain had to see the pod as Unschedulable, whenever it stopped tracking it. */
function staysUnschedulable(pod, { drain, evictionEndedAt, earliestDeadline }, emptyAt) {
  const markedAt = findFirstTime(pod, isUnschedulable);
  const isTrackingCutShort = evictionEndedAt >= earliestDeadline && markedAt > evictionEndedAt - WATCH_LATENCY_MS;
  // A pod that is bound to the drained node had to wait for its uncordon.
  const endsAt = evictionEndedAt + (pod.node === drain.node ? -1 : WATCH_LATENCY_MS);
  return (
    markedAt <= emptyAt + TRACKING_MS - DECISION_LATENCY_MS / 2 &&
    !isTrackingCutShort &&
    holdsThroughout(pod, isUnschedulable, markedAt, Math.max(markedAt, endsAt))
  );
}

/** Whether the controller of the removed `pod` could not create its replacement, or undefined if nothing shows that. */
function assessMissingReplacement({ podsByWorkload }, pod, replacements, [start, end]) {
  if (!pod.workload.startsWith('StatefulSet ')) {
    if (pod.workload.startsWith('ReplicationController ')) return undefined;
    if (!holdsSometime(pod.controller, hasReplicaFailure, start, end)) return undefined;
    return {
      isCertain: replacements.length === 0 && holdsThroughout(pod.controller, isRejectedByAdmission, start, end),
    };
  }
  if (replacements.some(({ name, createdAt }) => name === pod.name && createdAt < start)) return undefined;
  const predecessors = podsByWorkload.get(pod.workload).filter((other) => getOrdinal(other) < getOrdinal(pod));
  if (!predecessors.some((other) => holdsSometime(other, (object) => !isReady(object), start, end))) return undefined;
  const isBlocked = predecessors.some((other) => holdsThroughout(other, isUnschedulable, start, end));
  return { isCertain: replacements.length === 0 && isBlocked };
}

function* findUnreplacedWorkloads(evidence, scope) {
  const { drain, evictionEndedAt, possibleRemovals, ownRemovals } = scope;
  const outcome = drain.report?.outcome ?? drain.inferredOutcomes[0];
  const hasStopped = (pod) => getStopTime(evidence, pod) <= evictionEndedAt;
  const emptyAt = Math.max(
    ...possibleRemovals.map(({ pod, at }) => (hasStopped(pod) ? getStopTime(evidence, pod) : at)),
  );
  // The other outcomes can end a drain at any time, with pods still on the node.
  const earliestEnd = ['clean', 'disrupted'].includes(outcome) ? emptyAt - DECISION_LATENCY_MS : -Infinity;

  for (const [workload, removals] of Map.groupBy(possibleRemovals, ({ pod }) => pod.workload)) {
    // Only the replacements of Kubernetes' own controllers are predictable.
    if (!workload || !(removals[0].pod.controller || /^(Deployment|StatefulSet) /.test(workload))) continue;
    const removedPods = [...new Set(removals.map(({ pod }) => pod))];
    const replacements = listReplacements(evidence, { workload, removedPods });
    // A StatefulSet replaces a pod only after it has stopped.
    const replacedPods = removedPods.filter(
      (pod) =>
        ownRemovals.some((removal) => removal.pod === pod && !(pod.finishedAt <= removal.at)) &&
        (!workload.startsWith('StatefulSet ') || hasStopped(pod)),
    );
    const window = [earliestEnd, evictionEndedAt + WATCH_LATENCY_MS];
    for (const pod of removedPods) {
      const missing = assessMissingReplacement(evidence, pod, replacements, window);
      const isCertain = missing?.isCertain && isDrainedOutcome(outcome) && replacedPods.includes(pod);
      if (missing) yield { workload, reason: 'NotRecreated', isCertain };
    }

    const unschedulableCount = replacements.filter((pod) => staysUnschedulable(pod, scope, emptyAt)).length;
    const mayHaveBeenSeen = (pod) => holdsSometime(pod, isUnschedulable, ...window);
    if (unschedulableCount === 0 && !replacements.some(mayHaveBeenSeen)) continue;
    const isCertain =
      isDrainedOutcome(outcome) &&
      unschedulableCount > 0 &&
      replacements.length - unschedulableCount < replacedPods.length;
    yield { workload, reason: 'Unschedulable', isCertain };
  }
}

function* findReturnedWorkloads(evidence, { drain, steps, evictionEndedAt }) {
  if (drain.action === 'drain' && !isTerminatingTrigger(drain.trigger)) return;
  const podsUnderSteps = new Set(steps.flatMap((step) => listPodsUnderStep(evidence, step)));
  for (const pod of listPodsOnNode(evidence, drain.node)) {
    const wasOnNode = pod.boundAt <= evictionEndedAt + WATCH_LATENCY_MS && getStopTime(evidence, pod) > drain.startedAt;
    if (wasOnNode && hasReturnedTwice(evidence, pod))
      yield { workload: pod.owner, reason: 'Returned', isCertain: podsUnderSteps.has(pod) };
  }
}

const stopsInstance = ({ trigger, action, options }) =>
  isTerminatingTrigger(trigger) ||
  trigger === 'scheduled' ||
  ['restart', 'replace', 'retire'].includes(action) ||
  (action === 'maintain' && options.waitForReboot);

/** The workloads whose only Ready replicas are skipped pods, which stop with the instance. */
function* findRemainingWorkloads(evidence, { drain, evictionEndedAt }) {
  if (!stopsInstance(drain)) return;
  const window = [drain.startedAt, evictionEndedAt];
  for (const pod of listPodsOnNode(evidence, drain.node)) {
    if (!pod.workload || !isSkipped(pod.latest, drain) || !holdsSometime(pod, isReady, ...window)) continue;
    const peers = evidence.podsByWorkload.get(pod.workload).filter(({ node }) => node !== drain.node);
    if (peers.some((peer) => holdsThroughout(peer, isReady, ...window))) continue;
    // A scheduled event makes the pod unready before the drain ends, so only its start is certain.
    const wasReady = holdsThroughout(pod, isReady, window[0], drain.trigger === 'scheduled' ? window[0] : window[1]);
    const isCertain =
      ['clean', 'disrupted'].includes(drain.report?.outcome) &&
      wasReady &&
      !peers.some((peer) => holdsSometime(peer, isReady, ...window));
    yield { workload: pod.workload, reason: 'Downtime', isCertain };
  }
}

const isPreempted = (pod) => getCondition(pod, 'DisruptionTarget')?.reason === 'PreemptionByScheduler';

/** The workloads that lost their last Ready replica to a preemption, or whose new pod is unschedulable after one. */
function* findPreemptedWorkloads({ podsByWorkload, drains }, { drain, evictionEndedAt, possibleRemovals }) {
  const endsAt = evictionEndedAt + WATCH_LATENCY_MS;
  for (const [workload, pods] of podsByWorkload) {
    for (const victim of workload ? pods : []) {
      const at = findFirstTime(victim, isPreempted);
      if (!(at >= drain.startedAt && at <= endsAt) || victim.latest.spec.priority < 0) continue;
      const peers = pods.filter((pod) => pod !== victim);
      const staysAvailable = peers.some((pod) => holdsThroughout(pod, isReady, at - WATCH_LATENCY_MS, endsAt));
      if (staysAvailable && !peers.some((pod) => holdsSometime(pod, isUnschedulable, at, endsAt))) continue;
      const isCertain =
        drains.length === 1 &&
        possibleRemovals.some(({ pod }) => pod.latest.spec.priority > victim.latest.spec.priority) &&
        at < evictionEndedAt - DECISION_LATENCY_MS &&
        holdsSometime(victim, isReady, at - WATCH_LATENCY_MS, at) &&
        !peers.some((pod) => holdsSometime(pod, isReady, at, at + DECISION_LATENCY_MS));
      yield { workload, reason: 'Preempted', isCertain };
    }
  }
}

export const listDisruptions = (evidence, scope) => [
  ...findDowntimes(evidence, scope),
  ...findPacingViolations(evidence, scope),
  ...findUnreplacedWorkloads(evidence, scope),
  ...findPreemptedWorkloads(evidence, scope),
  ...findReturnedWorkloads(evidence, scope),
  ...findRemainingWorkloads(evidence, scope),
];
