import type { Drain } from '../../api/drain-state.ts';
import { ClusterError } from '../../kubernetes/errors.ts';
import { describeTerminatingOwner, RESULT_DETAILS } from '../../messages/drain-results.ts';
import type { Node } from '../../model/node.ts';
import { ACTIONS } from '../actions.ts';
import { handleClusterError } from '../cluster-client.ts';
import type { ClusterContext } from '../context.ts';
import { findTerminatingLease, yieldsToTermination } from '../ownership.ts';
import { abortDrain, enterState, finishDrain } from '../transitions.ts';
import { getTriggerBehavior, isTerminating } from '../triggers.ts';
import { DrainLeaseLostError } from './leased-node.ts';

/** Ends a drain whose node another run, or an operator, has taken. */
export function handleLostLease(drain: Drain, node: Node, now: number): Drain {
  const terminatingLease = findTerminatingLease(node, now);
  if (!terminatingLease) return abortDrain(drain, now, RESULT_DETAILS.leaseLost);
  const detail = describeTerminatingOwner(getTriggerBehavior(terminatingLease).description);
  return yieldsToTermination(node, drain.action, now)
    ? finishDrain(drain, now, { outcome: 'instance-gone', detail, restoreMode: 'hold' })
    : abortDrain(drain, now, detail);
}

export function handlePassError(drain: Drain, context: ClusterContext, error: unknown): Drain {
  if (error instanceof ClusterError) return handleClusterError(drain, context, error);
  if (!(error instanceof DrainLeaseLostError)) throw error;
  const now = context.clock.now();
  if (error.node) return handleLostLease(drain, error.node, now);
  // An autoscaler may remove a retiring node as it empties. Cordon distinguishes that from a re-registered Node.
  if (ACTIONS[drain.action].retiresGroup) return enterState(drain, 'Cordon', now);
  const outcome = isTerminating(drain) ? 'instance-gone' : 'failed';
  return finishDrain(drain, now, { outcome, detail: RESULT_DETAILS.nodeDeleted });
}
