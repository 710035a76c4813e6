import type { Rollout } from '../api/rollout-state.ts';
import type { ClusterContext } from '../drain/context.ts';
import { findOwnershipConflict, yieldsToTermination } from '../drain/ownership.ts';
import type { Node } from '../model/node.ts';

/** Why the rollout must not take one of its targets. */
export function findTargetConflict(
  node: Node,
  { id, request: { action }, policy }: Rollout,
  { clock, local }: ClusterContext,
) {
  const request = { ids: [id], trigger: 'manual', action, takeOver: policy.takeOver, host: local?.host };
  return yieldsToTermination(node, action, clock.now()) ? undefined : findOwnershipConflict(node, request, clock.now());
}
