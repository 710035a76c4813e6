import type { Clock } from '../api/clock.ts';
import type { RestoreMode } from '../api/drain-state.ts';
import { EMPTY_DRAIN_STATE, isEvictionLease } from '../api/node-annotation.ts';
import type { WaitReason } from '../api/reason-codes.ts';
import type { Client } from '../kubernetes/client.ts';
import { updateNode } from '../kubernetes/nodes.ts';
import { evictPod, listPodsOnNode, removeSurgeReservation, unsurgePod } from '../kubernetes/pods.ts';
import { convertToRejection } from '../kubernetes/rejections.ts';
import { createSnapshotReader } from '../kubernetes/snapshot-reader.ts';
import { describeSurgedPodPdb } from '../messages/wait-reasons.ts';
import type { Node } from '../model/node.ts';
import { getObjectKey } from '../model/object.ts';
import { isActive, type Pod } from '../model/pod.ts';
import { getReadError, indexSnapshot } from '../model/snapshot.ts';
import { chooseSurgeCleanup } from '../workloads/surge.ts';
import { releaseLeases } from './node-leases.ts';

const CLEANUP_REQUESTS = { evict: evictPod, unsurge: unsurgePod, unreserve: removeSurgeReservation };

interface SurgeCleanup {
  /** Why a request failed. */
  waitReason?: WaitReason;
  /** The surged pods that are the last Ready replica of their Deployment. */
  keptPods: string[];
}

/** Completes or rolls back every surge on the node. */
async function cleanUpSurges(
  client: Client,
  clock: Clock,
  node: Node,
  nodePods = listPodsOnNode(client, node.name),
): Promise<SurgeCleanup> {
  const pods = (await nodePods).filter((pod) => isActive(pod) && (pod.surged || pod.surgeReservation));
  const keptPods: string[] = [];
  if (pods.length === 0) return { keptPods };
  const readSnapshot = createSnapshotReader(client, clock);
  const snapshot = await readSnapshot(
    () => ({ node, pods, cordonedNodes: new Map() }),
    (pod) => pod.surged,
  );
  const index = indexSnapshot(snapshot);
  let waitReason: WaitReason | undefined;
  for (const pod of pods) {
    const readError = pod.surged ? getReadError(pod, snapshot) : undefined;
    if (readError) {
      waitReason = readError;
      continue;
    }
    const cleanup = pod.surged ? chooseSurgeCleanup(pod, snapshot, index, clock.now()) : 'unreserve';
    if (cleanup === 'keep') {
      keptPods.push(getObjectKey(pod));
      continue;
    }
    await CLEANUP_REQUESTS[cleanup](client, pod).catch((error: unknown) => {
      waitReason = convertToRejection(error, clock.now()).waitReason ?? {
        code: 'BudgetUpdating',
        object: describeSurgedPodPdb(pod.name),
      };
    });
  }
  return { waitReason, keptPods };
}

/**
 * Releases leases and restores the node. If a surge remains, the node keeps an empty drain state, by which the
 * reconciler finds it.
 */
export async function releaseNode(
  client: Client,
  clock: Clock,
  node: Node,
  leaseIds: string[],
  mode: RestoreMode,
  nodePods?: Promise<Pod[]>,
): Promise<SurgeCleanup & { releasedNode?: Node }> {
  const hasOtherDrain = node.drainState?.leases.some((lease) => !leaseIds.includes(lease.id) && isEvictionLease(lease));
  const cleanup: SurgeCleanup = hasOtherDrain ? { keptPods: [] } : await cleanUpSurges(client, clock, node, nodePods);
  const hasSurge = cleanup.waitReason !== undefined || cleanup.keptPods.length > 0;
  const releasedNode = await updateNode(client, node, (current) => {
    const desired = releaseLeases(current, leaseIds, mode, clock.now());
    return hasSurge ? { ...desired, drainState: desired.drainState ?? EMPTY_DRAIN_STATE } : desired;
  });
  return { ...cleanup, releasedNode };
}
