import pMap from 'p-map';
import type { Drain } from '../../functions/api/drain-state.ts';
import { SECOND_MS } from '../../functions/api/duration.ts';
import type { DrainLease } from '../../functions/api/node-annotation.ts';
import { updateLeases } from '../../functions/drain/node-leases.ts';
import { LEASE_MARGIN_MS } from '../../functions/drain/ownership.ts';
import type { Connection } from '../../functions/kubernetes/client.ts';
import { listNodesWithDrainState, NODE_UPDATE_CONCURRENCY, updateNode } from '../../functions/kubernetes/nodes.ts';
import { clock } from '../clock.ts';

const MIN_INTERVAL_MS = 15 * SECOND_MS;
/** Every watcher of nodes receives each renewal, so a large rollout renews less often. */
const INTERVAL_PER_NODE_MS = 250;

/** Renews the leases of a rollout and of its drains, whose IDs start with the rollout's, until it is disposed. */
export function startLeaseRenewal(connection: Connection, rolloutId: string, getTargetNames: () => string[]) {
  const controller = new AbortController();
  const client = connection.createClient(controller.signal);
  const getIntervalMs = () => Math.max(MIN_INTERVAL_MS, getTargetNames().length * INTERVAL_PER_NODE_MS);
  const getExpiry = () => clock.now() + getIntervalMs() + LEASE_MARGIN_MS;
  const isOwnLease = ({ id }: DrainLease) => id.startsWith(rolloutId);

  async function renewLeases() {
    const nodes = (await listNodesWithDrainState(client, getTargetNames())).filter((node) =>
      node.drainState?.leases.some(isOwnLease),
    );
    await pMap(
      nodes,
      (target) => updateNode(client, target, (node) => updateLeases(node, isOwnLease, { expiresAt: getExpiry() })),
      { concurrency: NODE_UPDATE_CONCURRENCY, stopOnError: false },
    );
  }

  let dueAt = 0;
  const timer = setInterval(() => {
    if (performance.now() < dueAt) return;
    dueAt = performance.now() + getIntervalMs() - SECOND_MS;
    // A failed renewal is repeated on the next tick.
    renewLeases().catch(() => {
      dueAt = 0;
    });
  }, MIN_INTERVAL_MS);

  return {
    getExpiry,
    /** Lets a later run on this host find out whether the command of a killed run is still running. */
    async recordCommand({ id, node: { name = '', uid = '' } }: Drain, commandPid: number) {
      await updateNode(client, { name, uid }, (node) => {
        const lease = node.drainState?.leases.find((candidate) => candidate.id === id);
        return updateLeases(node, (candidate) => candidate === lease, { step: { ...lease?.step, commandPid } });
      });
    },
    [Symbol.dispose]() {
      clearInterval(timer);
      controller.abort();
    },
  };
}
