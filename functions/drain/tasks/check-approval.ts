import type { Drain } from '../../api/drain-state.ts';
import { SECOND_MS } from '../../api/duration.ts';
import type { Approval } from '../../api/tags.ts';
import { WAIT_DETAILS } from '../../messages/wait-reasons.ts';
import type { ControlContext } from '../context.ts';
import { clearWaits, enterState, waitFor } from '../transitions.ts';

/** The operator who approves is watching, so the polling interval stays short. */
const MAX_POLL_INTERVAL_MS = 10 * SECOND_MS;

export const waitForApproval = (drain: Drain, now: number, approval: Approval) =>
  waitFor(
    drain,
    now,
    { code: 'AwaitingApproval', details: WAIT_DETAILS[approval] },
    { maxDelayMs: MAX_POLL_INTERVAL_MS },
  );

/** Waits for the approval to drain. The drain's timeout starts when it is given. */
export async function checkApproval(drain: Drain, context: ControlContext): Promise<Drain> {
  const { command } = await context.getInstanceStatus(drain);
  const now = context.clock.now();
  if (command !== 'approve-drain') return waitForApproval(drain, now, 'approve-drain');
  const window = { startedAt: now, deadline: now + drain.policy.timeoutMs };
  return enterState(clearWaits({ ...drain, window }), 'Cordon', now);
}
