import type { ClusterEndpoint } from '../../api/drain-state.ts';
import { useClient } from '../../drain/cluster-client.ts';
import type { ClusterContext } from '../../drain/context.ts';
import { listNodesByInstance } from '../../kubernetes/nodes.ts';

/** Counts the nodes of `instanceIds`. */
export const findInstanceNodes = (
  { cluster, instanceIds }: { cluster?: ClusterEndpoint; instanceIds: string[] },
  context: ClusterContext,
) =>
  useClient(context, cluster, async (client) => ({
    nodeCount: (await listNodesByInstance(client, instanceIds)).length,
  }));
