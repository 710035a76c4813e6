// The removals and the time window that one drain's report has to account for.
import { getCordonTime, isCordoned, listPodsOnNode, staysCordoned } from './evidence.ts';
import { isSkipped } from './pod-rules.ts';

/** A lifecycle hook's deadline counts from the EventBridge event's `time`, which has whole seconds. */
const EVENT_TIME_PRECISION_MS = 1000;

/** Eviction ends before the deadline, by at most a tenth of the timeout. */
export const getEarliestDeadline = (startedAt, timeoutMs) => startedAt + timeoutMs * 0.9 - EVENT_TIME_PRECISION_MS;

export const getDrainDeadline = (evidence, { startedAt, timeoutStartedAt = startedAt, timeoutMs }) =>
  getEarliestDeadline(timeoutStartedAt, Math.min(timeoutMs, evidence.timeoutMs));

export const isSoleSender = ({ drains }, drain) => drains.length === 1 && drains[0] === drain;

/** Drains of one node share their records through its annotation, so a drain may report an unfinished one's removal. */
function mayInherit(evidence, drain, { at, drains, node }) {
  const isFinished = ({ report, inferredOutcomes, endedAt }) =>
    (report || inferredOutcomes) && endedAt < drain.startedAt;
  if (at >= drain.startedAt) return at <= drain.endedAt;
  const cordonCheckAt = Math.min(drain.startedAt, at + EVENT_TIME_PRECISION_MS);
  return (
    (drains.length === 0 || !drains.every(isFinished)) && staysCordoned(evidence, node, cordonCheckAt, drain.startedAt)
  );
}

/** Whether the drain may continue work that was done before the watch started, which the history does not show. */
function predatesWatch({ nodes, since }, { node, startedAt }) {
  const [{ object, from } = {}] = nodes.get(node)?.versions ?? [];
  return (
    startedAt < since ||
    (from === -Infinity && isCordoned(object) && 'spillway/marks' in (object.metadata.annotations ?? {}))
  );
}

/**
 * `evictionEndedAt` is the latest time at which the drain can have stopped watching its pods. `pods` are those that it
 * had to wait for. `ownRemovals` are certainly its own, and `possibleRemovals` include those that it may report too.
 */
export function getDrainScope(evidence, drain) {
  const steps = evidence.steps.filter((step) => step.drain === drain && step.at <= drain.endedAt);
  const uncordon = evidence.cordonChanges.find((change) => isSoleSender(change, drain) && !isCordoned(change.object));
  const evictionEndedAt = Math.min(drain.endedAt, steps[0]?.at ?? Infinity, uncordon?.at ?? Infinity);
  const possibleRemovals = evidence.removals.filter(
    (removal) => removal.node === drain.node && mayInherit(evidence, drain, removal),
  );
  const removedPods = new Set(possibleRemovals.map(({ pod }) => pod));
  const cordonedAt = Math.min(drain.startedAt, getCordonTime(evidence, drain.node, evictionEndedAt));
  return {
    drain,
    steps,
    evictionEndedAt,
    earliestDeadline: getDrainDeadline(evidence, drain),
    predatesWatch: predatesWatch(evidence, drain),
    possibleRemovals,
    ownRemovals: possibleRemovals.filter((removal) => isSoleSender(removal, drain)),
    pods: listPodsOnNode(evidence, drain.node).filter(
      (pod) => removedPods.has(pod) || (pod.boundAt <= cordonedAt && !isSkipped(pod.latest, drain)),
    ),
  };
}
