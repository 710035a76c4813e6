import pMap from 'p-map';
import type { Rollout } from '../../api/rollout-state.ts';
import { useClient } from '../../drain/cluster-client.ts';
import type { ClusterContext } from '../../drain/context.ts';
import { releaseNode } from '../../drain/node-release.ts';
import { listNodesWithDrainState, NODE_UPDATE_CONCURRENCY } from '../../kubernetes/nodes.ts';

/** Releases the rollout's remaining leases. The nodes of a group that was scaled to zero stay cordoned. */
export const releaseNodes = (rollout: Rollout, context: ClusterContext) =>
  useClient(context, rollout.cluster, async (client): Promise<Rollout> => {
    const targetNames = rollout.targets.map(([name]) => name);
    const leasedNodes = (await listNodesWithDrainState(client, targetNames)).filter((node) =>
      node.drainState?.leases.some(({ id }) => id === rollout.id),
    );
    const mode = rollout.group?.scaledToZeroAt === undefined ? 'restore' : 'hold';
    await pMap(leasedNodes, (node) => releaseNode(client, context.clock, node, [rollout.id], mode), {
      concurrency: NODE_UPDATE_CONCURRENCY,
    });
    return { ...rollout, nextState: 'ReportResult' };
  });
