import { SECOND_MS } from '../api/duration.ts';
import type { ReasonCode } from '../api/reason-codes.ts';
import { isActive, isReady } from '../model/pod.ts';
import { getEvictionStartTime, getPrecautionEndTime } from '../workloads/progress.ts';
import type { GroupWait } from './accounting.ts';
import type { PodDecision } from './decision.ts';
import { WEBHOOK_BACKEND_GROUP } from './eviction-order.ts';
import type { Candidate, CheckContext } from './pod-state-checks.ts';

// Eviction order is a class 3 wait, so groups cannot deadlock: a blocked pod delays later groups only while its
// workload makes progress.

/** A StatefulSet creates a replacement, and so calls the webhooks, just after the old pod has been deleted. */
const REPLACEMENT_CREATION_MS = SECOND_MS;
const REMOVAL_CODES: ReasonCode[] = ['Evicting', 'Stopping'];

const isBeingRemoved = ({ forced, waitReason }: PodDecision) =>
  forced === true || !waitReason || REMOVAL_CODES.includes(waitReason.code);

function delaysLaterGroups({ pod, action, waitReason }: PodDecision, context: CheckContext): boolean {
  const { index, nodePodUids, now } = context;
  // A pod that only waits for a load balancer needs no other pod to stop.
  if (waitReason?.code === 'LoadBalancerDelay') return false;
  if (action === 'surge' || waitReason?.code === 'EarlierWave' || waitReason?.endsAt !== undefined) return true;
  const peers = [pod, ...index.getReplicas(pod), ...index.getPdbs(pod).flatMap((pdb) => index.getSelectedPods(pdb))];
  const awaited = peers.filter((peer) => !nodePodUids.has(peer.uid) || !isActive(peer) || !isReady(peer));
  const startedAt = Math.max(getEvictionStartTime(context), pod.surgeReservation?.createdAt ?? 0);
  return now < getPrecautionEndTime(pod, awaited, startedAt, context);
}

function getGroupWait(evictionGroup: number, context: CheckContext): GroupWait {
  const { pending, lastProgressAt, timers, now } = context;
  const earlier = pending.remaining.filter((decision) => decision.evictionGroup < evictionGroup);
  if (earlier.some(isBeingRemoved)) return 'stopping';
  if (earlier.some((decision) => delaysLaterGroups(decision, context))) return 'blocked';
  if (evictionGroup !== WEBHOOK_BACKEND_GROUP) return 'none';
  timers.addRequired(lastProgressAt + REPLACEMENT_CREATION_MS);
  return now < lastProgressAt + REPLACEMENT_CREATION_MS ? 'blocked' : 'none';
}

/** Whether the pod must wait for an earlier eviction group. */
export function waitsForEarlierGroup({ pod, evictionGroup, forceDeleteAt }: Candidate, context: CheckContext): boolean {
  const { pending, deadlines, timers, now } = context;
  const wait = pending.groupWaits.getOrInsertComputed(evictionGroup, () => getGroupWait(evictionGroup, context));
  if (wait === 'none') return false;
  const latestEvictionAt = forceDeleteAt ?? context.getLatestEvictionTime(pod);
  // Pods that are force-deleted at the same time may depend on this one until they have stopped.
  const waitsForStop = wait === 'stopping' && forceDeleteAt !== undefined;
  const endsAt = waitsForStop ? Math.max(latestEvictionAt, deadlines.podsStoppedAt) : latestEvictionAt;
  timers.addRequired(endsAt);
  return now < endsAt;
}
