import { SECOND_MS } from '../api/duration.ts';
import { isEvictionLease } from '../api/node-annotation.ts';
import { getDeletionStartTime, isActive, isReady, type Pod } from '../model/pod.ts';
import { getStartupMs } from '../workloads/pod-startup.ts';
import { getEvictionStartTime } from '../workloads/progress.ts';
import { getForceDeleteTime } from './deadlines.ts';
import type { CheckContext } from './pod-state-checks.ts';

/** Covers the one-second resolution of timestamps, and the update of a PDB's status. */
const TOLERANCE_MS = 2 * SECOND_MS;

const getGracePeriodSeconds = (pod: Pod, { policy }: CheckContext) =>
  policy.gracePeriodSeconds ?? pod.terminationGracePeriodSeconds;

function listRemainingPods(pods: Pod[], { snapshot }: CheckContext): Pod[] {
  const isDraining = (nodeName = '') =>
    nodeName === snapshot.node.name || snapshot.cordonedNodes.get(nodeName)?.drainState?.leases.some(isEvictionLease);
  return pods.filter((pod) => isActive(pod) && isDraining(pod.nodeName));
}

/** Until when the pace of `peers`, which move one after another, shows that they will finish by the deadline. */
function getOnPaceEndTime(pod: Pod, peers: Pod[], context: CheckContext): number {
  const { deadlines, now } = context;
  const startedAt = getEvictionStartTime(context);
  const replacements = peers.filter((peer) => isActive(peer) && peer.createdAt > startedAt - SECOND_MS);
  const moved = replacements.filter((peer) => isReady(peer) && (peer.readyAt ?? 0) > startedAt);
  const lastMovedAt = Math.max(startedAt, ...moved.map(({ readyAt = 0 }) => readyAt));
  const firstMoveMs = replacements.length > 0 ? getStartupMs(pod) : 0;
  const intervalMs = moved.length > 0 ? (lastMovedAt - startedAt) / moved.length : firstMoveMs;
  if (intervalMs === 0) return 0;

  // Kubernetes does not record how long a pod took to stop, but a terminating pod shows a lower bound.
  const stopMs = Math.max(0, ...peers.map((peer) => now - getDeletionStartTime(peer)));
  const laterMoveCount = listRemainingPods(peers, context).length - 1;
  const nextMoveDueAt = deadlines.podsStoppedAt - stopMs - laterMoveCount * intervalMs;
  const longestMoveMs = Math.max(intervalMs, ...moved.map(getStartupMs));
  const stalledAt = lastMovedAt + TOLERANCE_MS + (lastMovedAt + intervalMs <= nextMoveDueAt ? 2 * longestMoveMs : 0);
  return Math.ceil(Math.min(nextMoveDueAt, stalledAt, deadlines.latestForceDeleteAt ?? Infinity));
}

/** Pods rarely use a long grace period, so the time that is reserved for it goes to pods that are moving in time. */
function postponeWhileOnPace(pod: Pod, scheduledAt: number, context: CheckContext): number {
  if (context.now < scheduledAt) return scheduledAt;
  const [pdb] = context.index.getPdbs(pod);
  const peers = pdb ? context.index.getSelectedPods(pdb) : context.index.getReplicas(pod);
  return Math.max(scheduledAt, getOnPaceEndTime(pod, peers, context));
}

/** When every class 3 wait of the pod ends, whatever `onDeadline` is. */
export const getLatestEvictionTime = (pod: Pod, context: CheckContext) =>
  postponeWhileOnPace(pod, getForceDeleteTime(context.deadlines, getGracePeriodSeconds(pod, context)), context);

export function getPodForceDeleteTime(pod: Pod, context: CheckContext): number {
  const [pdb] = context.index.getPdbs(pod);
  const selectedPods = pdb ? context.index.getSelectedPods(pdb) : [];
  const laterPods = listRemainingPods(selectedPods, context).filter(({ uid }) => uid > pod.uid);
  const scheduledAt = getForceDeleteTime(context.deadlines, getGracePeriodSeconds(pod, context), laterPods.length);
  return postponeWhileOnPace(pod, scheduledAt, context);
}
