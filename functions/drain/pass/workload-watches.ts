import type { Clock } from '../../api/clock.ts';
import { SECOND_MS } from '../../api/duration.ts';
import type { PodDecision } from '../../eviction/decision.ts';
import type { Client } from '../../kubernetes/client.ts';
import type { CordonedNodes } from '../../kubernetes/cordoned-nodes.ts';
import type { WatchSet } from '../../kubernetes/list-watch.ts';
import { createSnapshotReader, type SnapshotReader } from '../../kubernetes/snapshot-reader.ts';
import type { Pod } from '../../model/pod.ts';

/** Under load, a watch lags by about this much, so a list of this age is as current as a watch. */
const MAX_LIST_AGE_MS = SECOND_MS;

const needsWorkloadUpdates = ({ action, waitReason, pdb }: PodDecision) =>
  action !== 'skip' &&
  (pdb !== undefined ||
    action === 'surge' ||
    (waitReason !== undefined && waitReason.code !== 'Evicting' && waitReason.code !== 'Stopping'));

/**
 * Reads the workloads of a node's pods. Replacement pods cause many watch events, so the watches start only when a pod
 * has to wait or the lists are old, and they stop when no pod needs a decision.
 */
export function createWorkloadWatches(
  client: Client,
  clock: Clock,
  watches: WatchSet,
  readNode?: CordonedNodes['readNode'],
) {
  function openSession() {
    const controller = new AbortController();
    const watchStart = Promise.withResolvers<void>();
    setTimeout(watchStart.resolve, MAX_LIST_AGE_MS).unref();
    const lister = watches.createLister(watchStart.promise, controller.signal);
    return { controller, watchStart, readSnapshot: createSnapshotReader(client, clock, { lister, readNode }) };
  }
  let session: ReturnType<typeof openSession> | undefined;

  function closeSession() {
    session?.controller.abort();
    session = undefined;
  }

  return {
    closeSession,
    readOwners(pods: Pod[]) {
      session ??= openSession();
      return session.readSnapshot.readOwners(pods);
    },
    readSnapshot(...parameters: Parameters<SnapshotReader>) {
      session ??= openSession();
      return session.readSnapshot(...parameters);
    },
    adjustWatches(decisions: PodDecision[]) {
      if (decisions.some(needsWorkloadUpdates)) session?.watchStart.resolve();
      if (decisions.some(({ pod, action }) => action !== 'skip' && pod.deletionTimestamp === undefined)) return;
      closeSession();
    },
  };
}

export type WorkloadWatches = ReturnType<typeof createWorkloadWatches>;
