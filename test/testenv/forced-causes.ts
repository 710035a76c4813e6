// Computes why a drain's outcome is `forced`. A cause that a race leaves open has `isCertain: false`.
import {
  DECISION_LATENCY_MS,
  getLastListTime,
  getStopTime,
  isUnreachable,
  listPodsOnNode,
  WATCH_LATENCY_MS,
} from './evidence.ts';
import { listInstanceStates } from './instance-states.ts';
import { isPodDelete } from './kubernetes/audit.ts';
import { holdsSometime, holdsThroughout } from './kubernetes/object-history.ts';
import { isTerminating } from './kubernetes/pod-state.ts';
import { hasDoNotEvictAnnotation, isSkipped } from './pod-rules.ts';

function* findOverrides({ drain, possibleRemovals, ownRemovals }) {
  for (const removal of possibleRemovals) {
    const { pod, request, at } = removal;
    const isOwn = ownRemovals.includes(removal);
    const isProtected = (object) => hasDoNotEvictAnnotation(object, drain.options, at);
    const window = [at - DECISION_LATENCY_MS, at];
    if (isPodDelete(request)) yield { cause: `pod ${pod.name} was force-deleted`, isCertain: isOwn };
    else if (holdsSometime(pod, isProtected, window[0], at + WATCH_LATENCY_MS))
      yield {
        cause: `pod ${pod.name} was evicted despite its do-not-evict annotation`,
        isCertain: isOwn && holdsThroughout(pod, (object) => isProtected(object) && !isTerminating(object), ...window),
      };
  }
}

/** Whether the drain may have stopped waiting for a pod that stopped at `stoppedAt`, before `evictionEndedAt`. */
function mayHaveSkippedWait(evidence, { drain, evictionEndedAt, earliestDeadline }, pod, stoppedAt) {
  const { deletionStartedAt = Infinity, gracePeriodSeconds } = pod.timelinePod;
  // `deletionTimestamp` is rounded down to a whole second.
  const skipSeconds = gracePeriodSeconds + (drain.options.skipWaitForDeleteTimeout || Infinity) - 1;
  const waitStartedAt = Math.max(drain.startedAt, deletionStartedAt - DECISION_LATENCY_MS);
  return (
    stoppedAt >= Math.min(earliestDeadline, getLastListTime(evidence, drain.node, evictionEndedAt)) ||
    stoppedAt >= deletionStartedAt + skipSeconds * 1000 - DECISION_LATENCY_MS ||
    drain.trigger === 'down' ||
    holdsSometime(evidence.nodes.get(drain.node), isUnreachable, waitStartedAt, stoppedAt + DECISION_LATENCY_MS)
  );
}

function* findUnconfirmedStops(evidence, scope) {
  const { drain, evictionEndedAt, pods, predatesWatch } = scope;
  const { node, trigger, startedAt } = drain;
  const states =
    trigger === 'down' ? listInstanceStates(evidence.instanceStates, node, startedAt, evictionEndedAt) : [];
  // The first state may be the one from before the event that started the drain.
  const powerStates = states.map(({ state }) => state).filter((state, index) => index > 0 || state !== 'running');
  const isEverStopped = powerStates.includes('stopped');
  if (isEverStopped && powerStates.every((state) => state === 'stopped')) return;

  for (const pod of listPodsOnNode(evidence, node)) {
    const isAwaited = pods.includes(pod);
    if (!isAwaited && (isSkipped(pod.latest, drain) || !(pod.boundAt <= evictionEndedAt))) continue;
    const stoppedAt = getStopTime(evidence, pod);
    const cause = `the stop of pod ${pod.name} was not confirmed`;
    const isDeleted = pod.timelinePod.deletionStartedAt <= evictionEndedAt + WATCH_LATENCY_MS;
    if (stoppedAt > evictionEndedAt) {
      if (isAwaited || isDeleted) yield { cause, isCertain: isAwaited && !isEverStopped && !predatesWatch };
    } else if (stoppedAt > startedAt && isDeleted && mayHaveSkippedWait(evidence, scope, pod, stoppedAt))
      yield { cause, isCertain: false };
  }
}

export const listForcedCauses = (evidence, scope) => [
  ...findOverrides(scope),
  ...findUnconfirmedStops(evidence, scope),
];
