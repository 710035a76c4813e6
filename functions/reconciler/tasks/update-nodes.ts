import pMap from 'p-map';
import type { ClusterEndpoint } from '../../api/drain-state.ts';
import { useClient } from '../../drain/cluster-client.ts';
import type { ClusterContext } from '../../drain/context.ts';
import { setOutdated, updateLeases } from '../../drain/node-leases.ts';
import { releaseNode } from '../../drain/node-release.ts';
import { getNode, listNodesByInstance, NODE_UPDATE_CONCURRENCY, updateNode } from '../../kubernetes/nodes.ts';
import type { ObjectIdentity } from '../../model/object.ts';
import type { StaleState } from '../stale-state.ts';

export interface NodeUpdates {
  cluster?: ClusterEndpoint;
  staleStates: StaleState[];
  /** Instances that a refresh will replace, and whose nodes are not tainted yet. */
  outdatedInstanceIds: string[];
  /** Nodes that are tainted for a refresh that has ended. */
  currentNodes: ObjectIdentity[];
}

/** Applies the reconciler's decisions. A failure on one node does not stop the updates of the others. */
export const updateNodes = (
  { cluster, staleStates, outdatedInstanceIds, currentNodes }: NodeUpdates,
  context: ClusterContext,
) =>
  useClient(context, cluster, async (client) => {
    const outdatedNodes = await listNodesByInstance(client, outdatedInstanceIds);
    const updates: (() => Promise<unknown>)[] = [
      ...currentNodes.map((target) => () => updateNode(client, target, (node) => setOutdated(node, false))),
      ...outdatedNodes.map((target) => () => updateNode(client, target, (node) => setOutdated(node, true))),
      ...staleStates.map(({ leaseIds, restoreMode, ...identity }) => async () => {
        const expiry = { expiresAt: context.clock.now() };
        if (!restoreMode)
          return updateNode(client, identity, (node) => updateLeases(node, ({ id }) => leaseIds.includes(id), expiry));
        const node = await getNode(client, identity);
        return node && releaseNode(client, context.clock, node, leaseIds, restoreMode);
      }),
    ];
    await pMap(updates, (update) => update(), { concurrency: NODE_UPDATE_CONCURRENCY, stopOnError: false });
    return { updateCount: updates.length };
  });
