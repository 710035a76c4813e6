import type { ClusterEndpoint } from '../../api/drain-state.ts';
import type { Problem } from '../../api/errors.ts';
import type { Policy } from '../../api/policy.ts';
import { useClient } from '../../drain/cluster-client.ts';
import type { ClusterContext } from '../../drain/context.ts';
import { findOwnershipConflict } from '../../drain/ownership.ts';
import { listNodesByInstance } from '../../kubernetes/nodes.ts';
import { scheduledEventProblems } from '../../messages/problems/drain.ts';
import { planNodes } from '../../rollout/planner.ts';

/** For each instance that has a node, why that node must not be drained in place now. */
export type RebootPlans = Record<string, { problem?: Problem } | undefined>;

export const planReboots = (
  { cluster, instanceIds, policy }: { cluster?: ClusterEndpoint; instanceIds: string[]; policy: Policy },
  context: ClusterContext,
) =>
  useClient(context, cluster, async (client): Promise<RebootPlans> => {
    const { clock } = context;
    const nodes = await listNodesByInstance(client, instanceIds);
    const planned = await planNodes(client, clock, nodes, policy, { cordonsAll: false, terminatesInstance: false });
    const request = { ids: [], trigger: 'scheduled', action: 'maintain' as const, takeOver: false };
    return Object.fromEntries(
      planned.map(({ node, plan: { unschedulablePods } }) => {
        const conflict = findOwnershipConflict(node, request, clock.now());
        const [first] = unschedulablePods;
        const problem = conflict
          ? scheduledEventProblems.NodeBusy(conflict.message)
          : first &&
            scheduledEventProblems.PodsDoNotFit(
              unschedulablePods.map(({ pod }) => pod),
              first.message,
            );
        return [node.instanceId, { problem }];
      }),
    );
  });
