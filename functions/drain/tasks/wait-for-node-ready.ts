import type { Drain } from '../../api/drain-state.ts';
import { SECOND_MS } from '../../api/duration.ts';
import type { WaitReason } from '../../api/reason-codes.ts';
import type { Client } from '../../kubernetes/client.ts';
import { findNode, getNode } from '../../kubernetes/nodes.ts';
import { describeTerminatingOwner, RESULT_DETAILS } from '../../messages/drain-results.ts';
import { WAIT_DETAILS } from '../../messages/wait-reasons.ts';
import type { Node } from '../../model/node.ts';
import { ACTIONS } from '../actions.ts';
import { runClusterTask } from '../cluster-client.ts';
import type { ClusterContext } from '../context.ts';
import { findTerminatingLease } from '../ownership.ts';
import { clearWaits, finishDrain, getDrainedOutcome, waitFor } from '../transitions.ts';
import { getTriggerBehavior } from '../triggers.ts';

const POLL_INTERVAL_MS = 5 * SECOND_MS;

async function checkNewInstances(client: Client, drain: Drain): Promise<WaitReason | undefined> {
  for (const instanceId of drain.awaitedInstanceIds ?? []) {
    const dnsName = instanceId === drain.node.instanceId ? drain.node.dnsName : undefined;
    const node = await findNode(client, { instanceId, dnsName });
    const details = node ? WAIT_DETAILS.toBeReady : WAIT_DETAILS.toJoin;
    if (!node?.ready) return { code: 'AwaitingReady', object: `instance ${instanceId}`, details };
  }
  return undefined;
}

function checkDrainedNode(node: Node | undefined, { node: drained, action, policy }: Drain): WaitReason | undefined {
  const createReason = (details: string): WaitReason => ({
    code: 'AwaitingReady',
    object: `node ${drained.name}`,
    details,
  });
  // A reinstalled machine registers a Node with a new UID, so the instance ID identifies it here.
  if (!node || node.instanceId !== drained.instanceId) return createReason(WAIT_DETAILS.toJoin);
  // A node stays Ready for most of a minute after the reboot starts.
  if ((ACTIONS[action].nodeAction === 'reboot' || policy.waitForReboot) && node.bootId === drained.bootId)
    return createReason(WAIT_DETAILS.toReboot);
  return node.ready ? undefined : createReason(WAIT_DETAILS.toBeReady);
}

/** Waits until the drained node, or the node of each new instance, is Ready. */
export const waitForNodeReady = (drain: Drain, context: ClusterContext) =>
  runClusterTask(drain, context, async (client) => {
    const node = drain.awaitedInstanceIds ? undefined : await getNode(client, { name: drain.node.name ?? '' });
    const reason = drain.awaitedInstanceIds ? await checkNewInstances(client, drain) : checkDrainedNode(node, drain);
    const now = context.clock.now();
    if (node && node.uid === drain.node.uid && !node.drainState?.leases.some(({ id }) => id === drain.id))
      return finishDrain(clearWaits(drain), now, { outcome: 'aborted', detail: RESULT_DETAILS.leaseLost });
    // An instance that was stopped may be started again, as part of its maintenance.
    const terminatingLease = node && findTerminatingLease(node, now);
    if (terminatingLease && !getTriggerBehavior(terminatingLease).poweredDown) {
      const detail = describeTerminatingOwner(getTriggerBehavior(terminatingLease).description);
      return finishDrain(clearWaits(drain), now, { outcome: 'aborted', detail, restoreMode: 'hold' });
    }
    if (reason) return waitFor(drain, now, reason, { maxDelayMs: POLL_INTERVAL_MS });
    return finishDrain(clearWaits(drain), now, {
      outcome: getDrainedOutcome(drain),
      detail: drain.detail,
      restoreMode: ACTIONS[drain.action].terminatesInstance ? 'hold' : 'restore',
    });
  });
