// Computes whether a removal left its pod's workload with zero Ready pods.
import { DECISION_LATENCY_MS, isUnreachable, WATCH_LATENCY_MS } from './evidence.ts';
import { getObjectAt, getObjectAtIndex, holdsSometime, holdsThroughout } from './kubernetes/object-history.ts';
import { isReady, isTerminating } from './kubernetes/pod-state.ts';

const isRunning = (pod) => pod.status.phase === 'Running' && !isTerminating(pod);
const isSurged = ({ metadata }) => metadata.annotations?.['spillway/surged'] !== undefined;

/** Whether the pod was Ready, or Running on an unreachable node, at some time in the window or throughout it. */
function getServingState({ nodes }, { pod, drains }, start, end) {
  const isPoweredDown = drains.some(({ trigger }) => trigger === 'down');
  const wasServing = (holds) =>
    holds(pod, isReady, start, end) ||
    (holds(pod, isRunning, start, end) && (isPoweredDown || holds(nodes.get(pod.node), isUnreachable, start, end)));
  return { sometime: wasServing(holdsSometime), throughout: wasServing(holdsThroughout) };
}

/** The Ready condition of a pod on an unreachable node is stale, so such a pod may count as unavailable. */
function mayHaveHadNoReadyPeer({ nodes }, peers, start, end) {
  const reachablePeers = peers.filter(({ node }) => !holdsSometime(nodes.get(node), isUnreachable, start, end));
  if (reachablePeers.some((peer) => holdsThroughout(peer, isReady, start, end))) return false;
  const changeTimes = reachablePeers.flatMap(({ versions }) => versions.map(({ until }) => until));
  const isReadyAt = (peer, time) => isReady(getObjectAt(peer, time) ?? { metadata: {} });
  return [start, ...changeTimes.filter((time) => time > start && time <= end)].some(
    (time) => !reachablePeers.some((peer) => isReadyAt(peer, time)),
  );
}

/**
 * Returns undefined if no view of the cluster that Spillway could have had shows a downtime. Otherwise `witnesses`
 * lists the removals of which at least one must be reported as a downtime. It is empty if a race excuses all of them.
 */
export function assessDowntime(evidence, removal) {
  const { pod, at, isForceDeleteDue } = removal;
  const lastVersion = pod.versions.findLast(({ object }) => !isTerminating(object));
  if (!pod.workload || !lastVersion) return undefined;
  const decidedAt = at - DECISION_LATENCY_MS;
  const removedAt = Math.min(lastVersion.until, at + DECISION_LATENCY_MS);
  const serving = getServingState(evidence, removal, decidedAt, Math.max(decidedAt, removedAt - 1));
  if (!serving.sometime) return undefined;

  const peers = evidence.podsByWorkload.get(pod.workload).filter((peer) => peer !== pod);
  // The eviction of a surged pod is a reaction to its replacement becoming Ready, so the two do not race.
  const isReaction = isSurged(lastVersion.object) && !isForceDeleteDue;
  const windowStart = isReaction ? Math.max(at + WATCH_LATENCY_MS, removedAt) : decidedAt;
  const isGone = (peer) =>
    !holdsThroughout(peer, (object) => !isTerminating(object), removedAt, removedAt + DECISION_LATENCY_MS);
  const hasReadyPeer = peers.some((peer) =>
    isReady(getObjectAtIndex(peer, lastVersion.untilIndex) ?? { metadata: {} }),
  );
  if (hasReadyPeer && !mayHaveHadNoReadyPeer(evidence, peers, windowStart, removedAt + DECISION_LATENCY_MS))
    return undefined;
  // A workload that was scaled to zero needs no replica.
  if (
    holdsSometime(
      pod.controller,
      ({ spec }) => spec?.replicas === 0 && !hasReadyPeer && peers.every(isGone),
      decidedAt,
      removedAt,
    )
  )
    return { witnesses: [] };
  if (hasReadyPeer || !serving.throughout || removedAt < at || lastVersion.until === Infinity) return { witnesses: [] };

  const peerRemovals = peers
    .filter((peer) => holdsSometime(peer, isReady, decidedAt, removedAt))
    .filter((peer) => peer.versions.some(({ object, index }) => isReady(object) && index < lastVersion.untilIndex))
    .map((peer) => evidence.removals.find((other) => other.pod === peer && other.at <= removedAt));
  // A peer that failed, or that another user removed, may still have been Ready in Spillway's view.
  return { witnesses: peerRemovals.includes(undefined) ? [] : [removal, ...peerRemovals] };
}
