import type { Clock } from '../api/clock.ts';
import { SECOND_MS } from '../api/duration.ts';
import { isRequestAllowed } from '../kubernetes/access-reviews.ts';
import type { Client } from '../kubernetes/client.ts';
import { readOptional } from '../kubernetes/optional-read.ts';
import { listPodsOnNode } from '../kubernetes/pods.ts';
import { prefetch } from '../kubernetes/prefetch.ts';
import { EVICTIONS } from '../kubernetes/resources.ts';
import type { Node } from '../model/node.ts';
import type { Pod } from '../model/pod.ts';

// In process, a task passes what it has read to the next task, which saves a round trip. If the node has changed
// since, its patch fails with a conflict, and the node is read again.

const MAX_AGE_MS = SECOND_MS;

export const EVICTION_REQUEST = { verb: 'create', ...EVICTIONS };

export interface NodeReads {
  pods: Promise<Pod[]>;
  /** Resolves to undefined if the access review fails. */
  mayEvictAnywhere?: Promise<boolean | undefined>;
}

/** Starts the reads that a manual drain needs before its cordon. */
export const prefetchCordonReads = (client: Client, nodeName: string, podSelector?: string): NodeReads => ({
  pods: prefetch(listPodsOnNode(client, nodeName, podSelector)),
  mayEvictAnywhere: prefetch(readOptional(() => isRequestAllowed(client, EVICTION_REQUEST))),
});

export function createObservationStore(clock: Clock) {
  const observations = new Map<string, { node: Node; reads: NodeReads; savedAt: number }>();
  return {
    saveObservation(node: Node, reads: NodeReads) {
      observations.set(node.uid, { node, reads, savedAt: clock.now() });
    },
    /** Returns an observation only once, and only while it is recent. */
    takeObservation(nodeUid = '') {
      const observation = observations.get(nodeUid);
      observations.delete(nodeUid);
      return observation && clock.now() - observation.savedAt < MAX_AGE_MS ? observation : undefined;
    },
  };
}

export type ObservationStore = ReturnType<typeof createObservationStore>;
