import type { ClusterEndpoint } from '../../api/drain-state.ts';
import type { Problem } from '../../api/errors.ts';
import { useClient } from '../../drain/cluster-client.ts';
import type { ClusterContext } from '../../drain/context.ts';
import { findDataLossRisks } from '../../drain/local-volumes.ts';
import { listNodesByInstance } from '../../kubernetes/nodes.ts';

/** By instance ID, why terminating the instance may delete data. */
export type DataLossRisks = Record<string, Problem | undefined>;

export const checkLocalVolumes = (
  { cluster, instanceIds }: { cluster?: ClusterEndpoint; instanceIds: string[] },
  context: ClusterContext,
) =>
  useClient(context, cluster, async (client): Promise<DataLossRisks> => {
    const nodes = await listNodesByInstance(client, instanceIds);
    const risks = await findDataLossRisks(client, nodes);
    return Object.fromEntries(nodes.map(({ instanceId, uid }) => [instanceId, risks.get(uid)]));
  });
