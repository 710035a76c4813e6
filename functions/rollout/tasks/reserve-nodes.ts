import pMap from 'p-map';
import { RefusedError } from '../../api/errors.ts';
import type { DrainLease } from '../../api/node-annotation.ts';
import { MAX_TIMEOUT_MS } from '../../api/options.ts';
import type { Rollout } from '../../api/rollout-state.ts';
import { ACTIONS } from '../../drain/actions.ts';
import { useClient } from '../../drain/cluster-client.ts';
import type { ClusterContext } from '../../drain/context.ts';
import { acquireLease, describeLocalHolder } from '../../drain/node-leases.ts';
import { NODE_UPDATE_CONCURRENCY, updateNode } from '../../kubernetes/nodes.ts';
import { requestProblems } from '../../messages/problems/rollout.ts';
import type { Node } from '../../model/node.ts';
import { findTargetConflict } from '../ownership.ts';

/**
 * Keeps replacement pods off the targets that have not been drained yet. Targets that return to service are only
 * tainted PreferNoSchedule, because the pods may fit nowhere else.
 */
export const reserveNodes = (rollout: Rollout, context: ClusterContext) =>
  useClient(context, rollout.cluster, async (client): Promise<Rollout> => {
    const { id, request, startedAt, targets, policy } = rollout;
    const deadline = startedAt + Math.max(MAX_TIMEOUT_MS, targets.length * (policy.timeoutMs + policy.joinTimeoutMs));
    const lease: DrainLease = {
      id,
      trigger: 'manual',
      action: request.action,
      startedAt,
      deadline,
      // An execution does not renew it. The reconciler releases the lease if the execution closes.
      expiresAt: deadline,
      ...describeLocalHolder(context),
      phase: ACTIONS[request.action].cordonsAllTargets ? 'reserved' : 'upcoming',
    };
    function reserveNode(node: Node) {
      const conflict = findTargetConflict(node, rollout, context);
      if (conflict) throw new RefusedError(requestProblems.NodeRefused(node.name, conflict));
      return acquireLease(node, lease, context.clock.now());
    }
    // Every patch must have finished before an error leads to ReleaseNodes, or a late patch would not be reverted.
    await pMap(targets, ([name, uid]) => updateNode(client, { name, uid }, reserveNode), {
      concurrency: NODE_UPDATE_CONCURRENCY,
      stopOnError: false,
    }).catch((error: AggregateError) => Promise.reject(error.errors[0]));
    return { ...rollout, nextState: 'SelectNextNodes', reserved: true };
  });
