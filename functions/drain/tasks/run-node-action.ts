import { type Drain, getNodeLabel } from '../../api/drain-state.ts';
import { MINUTE_MS, SECOND_MS } from '../../api/duration.ts';
import { getErrorMessage } from '../../api/errors.ts';
import { isAccessDenied } from '../../aws/sdk.ts';
import { describeDeletedGroup, describeDeniedCall, RESULT_DETAILS } from '../../messages/drain-results.ts';
import { drainProblems } from '../../messages/problems/drain.ts';
import { WAIT_DETAILS } from '../../messages/wait-reasons.ts';
import { isInServiceOrStandby, meetsDesiredCapacity } from '../../model/auto-scaling-group.ts';
import type { PowerState } from '../../model/instance.ts';
import type { ControlContext } from '../context.ts';
import { findDueReboot, getEventEnd } from '../scheduled-reboots.ts';
import { abortDrain, clearWaits, enterState, failDrain, finishDrain, hasStartedStep, waitFor } from '../transitions.ts';
import { getNodeAction } from '../triggers.ts';
import { waitForApproval } from './check-approval.ts';

const LAUNCH_POLL_INTERVAL_MS = 5 * SECOND_MS;
const VERIFICATION_TIMEOUT_MS = MINUTE_MS;

/** A node waits for its scheduled event for hours, in which someone may uncordon it. */
const VERIFICATION_INTERVAL_MS = 5 * MINUTE_MS;

const isRetry = ({ nodeActionFailedAt, progress }: Drain) =>
  nodeActionFailedAt !== undefined && progress.currentWait?.code === 'TaskFailed';

/** The last pass's check that the node is cordoned and empty is too old, so Evict repeats it. */
function verifyNodeAgain(drain: Drain, now: number): Drain {
  const window = { ...drain.window, deadline: Math.max(drain.window.deadline, now + VERIFICATION_TIMEOUT_MS) };
  return enterState({ ...drain, window, outcome: undefined, detail: undefined }, 'Evict', now);
}

/** Terminates the instance unless that has happened, and waits until its group meets its DesiredCapacity again. */
async function replaceInstance(drain: Drain, context: ControlContext, isCancelled: boolean): Promise<Drain> {
  const { clock } = context;
  const { instanceId = '' } = drain.node;
  const { name = '', previousInstanceIds = [] } = drain.group ?? {};
  const account = await context.getAccount();
  const group = await account.describeGroup(name);
  if (!group)
    return finishDrain(drain, clock.now(), {
      outcome: 'failed',
      detail: describeDeletedGroup(name),
      restoreMode: 'hold',
    });
  if (group.instances.some(({ id, lifecycleState }) => id === instanceId && isInServiceOrStandby(lifecycleState))) {
    if (isCancelled) return abortDrain(drain, clock.now(), RESULT_DETAILS.cancelled);
    if (isRetry(drain)) return verifyNodeAgain(drain, clock.now());
    await account.terminateInstance(instanceId);
  }
  const inService = group.instances.filter(
    ({ id, lifecycleState }) => id !== instanceId && lifecycleState === 'InService',
  );
  if (!meetsDesiredCapacity(inService, group)) {
    const reason = { code: 'AwaitingReady', object: `group ${name}`, details: WAIT_DETAILS.toLaunch } as const;
    return waitFor(drain, clock.now(), reason, { maxDelayMs: LAUNCH_POLL_INTERVAL_MS });
  }
  const awaitedInstanceIds = inService.map(({ id }) => id).filter((id) => !previousInstanceIds.includes(id));
  return enterState(clearWaits({ ...drain, awaitedInstanceIds }), 'WaitForNodeReady', clock.now());
}

/** Waits until EC2 no longer lists a scheduled event that is due. The event may also be cancelled or postponed. */
async function waitForScheduledEvent(drain: Drain, context: ControlContext, powerState?: PowerState): Promise<Drain> {
  const events = await (await context.getAccount()).listScheduledEvents();
  const now = context.clock.now();
  if (powerState === 'stopped')
    return finishDrain(drain, now, {
      outcome: 'instance-gone',
      detail: RESULT_DETAILS.instanceDeleted,
      restoreMode: 'restore',
    });
  const event = findDueReboot(events, drain.node.instanceId, drain.policy, now);
  // EC2 lists events only for running instances.
  if (!event && powerState !== 'stopping') return enterState(clearWaits(drain), 'WaitForNodeReady', now);
  if (event && now < event.notBefore && now - drain.stateEnteredAt > VERIFICATION_INTERVAL_MS)
    return verifyNodeAgain(drain, now);
  const eventEndsAt = event ? getEventEnd(event) : drain.eventEndsAt;
  return waitFor({ ...drain, eventEndsAt }, now, { code: 'AwaitingEvent', details: event?.code ?? 'event' });
}

async function runStep(drain: Drain, context: ControlContext): Promise<Drain> {
  const { clock } = context;
  const nodeAction = getNodeAction(drain);
  const { command, powerState } = await context.getInstanceStatus(drain);
  if (nodeAction === 'terminate') return replaceInstance(drain, context, command === 'cancel');
  if (command === 'cancel') return abortDrain(drain, clock.now(), RESULT_DETAILS.cancelled);
  if (nodeAction === 'wait-for-event') return waitForScheduledEvent(drain, context, powerState);
  if (nodeAction === 'reboot') {
    if (isRetry(drain)) return verifyNodeAgain(drain, clock.now());
    await (await context.getAccount()).rebootInstance(drain.node.instanceId ?? '');
  } else if (command === 'reject')
    return failDrain(drain, clock.now(), drainProblems.MaintenanceFailed(getNodeLabel(drain)), 'hold');
  else if (command !== 'approve-return') return waitForApproval(drain, clock.now(), 'approve-return');
  return enterState(clearWaits(drain), 'WaitForNodeReady', clock.now());
}

/** Reboots or terminates the drained node's instance, or waits for the end of its maintenance or its scheduled event. */
export const runNodeAction = (drain: Drain, context: ControlContext) =>
  runStep(drain, context).catch((error: unknown) => {
    // Once the step may have started, it is worth waiting for the credentials to be renewed.
    if (!isAccessDenied(error) || hasStartedStep(drain)) throw error;
    return abortDrain(drain, context.clock.now(), describeDeniedCall(getErrorMessage(error)), 'failed');
  });
