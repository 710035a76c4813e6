import type { Clock } from '../../api/clock.ts';
import type { Drain } from '../../api/drain-state.ts';
import { SECOND_MS } from '../../api/duration.ts';
import type { ReplicaGroup } from '../../api/node-annotation.ts';
import type { WaitReason } from '../../api/reason-codes.ts';
import type { PodDecision } from '../../eviction/decision.ts';
import type { Client } from '../../kubernetes/client.ts';
import { convertPod } from '../../kubernetes/converters.ts';
import type { WatchSet } from '../../kubernetes/list-watch.ts';
import { readOptional } from '../../kubernetes/optional-read.ts';
import { listPodsOnNode } from '../../kubernetes/pods.ts';
import { selectPodsOnNode } from '../../kubernetes/resources.ts';
import { WAIT_DETAILS } from '../../messages/wait-reasons.ts';
import type { Node } from '../../model/node.ts';
import { formatKey, getObjectKey } from '../../model/object.ts';
import type { Pod } from '../../model/pod.ts';
import { getClass3TimeoutMs } from '../../workloads/progress.ts';
import { MAX_BIND_DELAY_MS } from '../../workloads/returning-pods.ts';
import { getDeadlines } from '../deadlines.ts';
import { hasDestructiveStep } from '../triggers.ts';
import type { VolumeTracker } from './volume-tracker.ts';

const REPLACEMENT_TIMEOUT_MS = 2 * SECOND_MS;

export interface CompletionWait {
  waitReason: WaitReason;
  endsAt?: number;
}

/** Returns a function that finds a pod that was being scheduled at the cordon, and may still be bound to the node. */
async function watchUnboundPods(watches: WatchSet, clock: Clock, bindsEndAt: number): Promise<() => Pod | undefined> {
  if (clock.now() >= bindsEndAt) return () => undefined;
  const watchStart = Promise.withResolvers<void>();
  const pods = await readOptional(() => watches.createLister(watchStart.promise)(selectPodsOnNode(''), convertPod));
  if (!pods) return () => undefined;
  const initialUids = [...pods.keys()];
  const findUnboundPod = () =>
    clock.now() < bindsEndAt
      ? initialUids
          .map((uid) => pods.get(uid))
          .find((pod) => pod && pod.scheduledAt === undefined && !pod.deletionTimestamp)
      : undefined;
  // The watch would receive every replacement pod, so it starts only in the rare case that it is needed.
  if (findUnboundPod()) watchStart.resolve();
  return findUnboundPod;
}

const waitForBinding = (pod: Pod, endsAt: number): CompletionWait => ({
  waitReason: { code: 'SchedulerBehind', relatedPod: getObjectKey(pod) },
  endsAt,
});

function getLoadBalancerWait(drain: Drain, node: Node, now: number, latestEnd: number): CompletionWait | undefined {
  const { loadBalancer = drain.policy.leaveLoadBalancers ? WAIT_DETAILS.unlistedServices : null } = drain.progress;
  const endsAt = Math.min(latestEnd, (node.drainState?.excludedAt ?? now) + drain.policy.loadBalancerDelayMs);
  return loadBalancer && !node.unreachable && now < endsAt
    ? { waitReason: { code: 'LoadBalancerDelay', object: loadBalancer }, endsAt }
    : undefined;
}

/** Returns the check that decides, once every remaining pod is skipped, whether the drain is complete. */
export async function createCompletionCheck(
  client: Client,
  clock: Clock,
  watches: WatchSet,
  volumes: VolumeTracker,
  initialNode: Node,
) {
  const bindsEndAt = (initialNode.drainState?.cordonedAt ?? 0) + MAX_BIND_DELAY_MS;
  const findUnboundPod = await watchUnboundPods(watches, clock, bindsEndAt);

  return async function getCompletionWait(
    drain: Drain,
    node: Node,
    skipped: PodDecision[],
    unsettledGroup?: ReplicaGroup,
  ): Promise<CompletionWait | undefined> {
    const now = clock.now();
    // These waits are precautions, so they must not make the drain miss its deadline.
    const latestEnd = getDeadlines(drain, now).evictionEndsAt - SECOND_MS;
    const unboundPod = findUnboundPod();
    if (unboundPod && now < latestEnd) return waitForBinding(unboundPod, Math.min(bindsEndAt, latestEnd));

    const emptyAt = drain.progress.remainingPodCount === 0 ? drain.progress.lastProgressAt : now;
    const trackingEndsAt = Math.min(latestEnd, emptyAt + REPLACEMENT_TIMEOUT_MS);
    if (unsettledGroup && now < trackingEndsAt) {
      const relatedPod = formatKey(unsettledGroup.namespace, unsettledGroup.podName);
      return { waitReason: { code: 'ReplacementScheduling', relatedPod }, endsAt: trackingEndsAt };
    }

    // An unreachable kubelet never unmounts, and with a pod selector a pod that is not listed may share the volume.
    const ignoresVolumes = node.unreachable || drain.policy.podSelector !== undefined;
    // A watch is ordered, so one that has just shown the last pod's deletion has shown every earlier binding too.
    const isWatchCurrent = Boolean(drain.progress.remainingPodCount) && skipped.every(({ forced }) => !forced);
    const [currentPods, [volumeName]] = await Promise.all([
      isWatchCurrent && !hasDestructiveStep(drain) ? [] : listPodsOnNode(client, node.name, drain.policy.podSelector),
      ignoresVolumes ? [] : volumes.listDetachingVolumes(node, skipped),
    ]);

    const knownUids = new Set(skipped.map(({ pod }) => pod.uid));
    const newPod = currentPods.find(({ uid }) => !knownUids.has(uid));
    if (newPod) return waitForBinding(newPod, now + SECOND_MS);

    const detachEndsAt = Math.min(latestEnd, emptyAt + getClass3TimeoutMs(drain.policy));
    if (volumeName && now < detachEndsAt)
      return {
        waitReason: { code: 'VolumeDetaching', object: `PersistentVolume ${volumeName}` },
        endsAt: detachEndsAt,
      };
    return getLoadBalancerWait(drain, node, now, latestEnd);
  };
}
