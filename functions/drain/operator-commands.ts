import { type Drain, getNodeLabel, isDraining } from '../api/drain-state.ts';
import { MINUTE_MS } from '../api/duration.ts';
import { RefusedError } from '../api/errors.ts';
import { MAX_TIMEOUT_MS } from '../api/options.ts';
import type { AccountApi } from '../aws/account.ts';
import { COMMAND_RESULTS, commandProblems, describeNewDeadline } from '../messages/operator-commands.ts';
import { formatTime } from '../messages/text.ts';
import { getAwaitedApproval } from './deadlines.ts';
import { convertToInstanceStatus, writeCommandTag, writeWindowTag } from './instance-tags.ts';
import { getLifecycleAction } from './lifecycle-action.ts';
import { TRIGGERS } from './triggers.ts';

// Commands to the drains of a stack. They call only AWS, so they work while the cluster or the functions are down.
// Each resolves to a message for the operator.

/** A lifecycle action's global timeout is this multiple of its HeartbeatTimeout. */
const GLOBAL_TIMEOUT_FACTOR = 100;

function requireInstanceId(drain: Drain): string {
  if (drain.node.instanceId) return drain.node.instanceId;
  throw new RefusedError(commandProblems.NoInstance(getNodeLabel(drain)));
}

async function moveDeadline(account: AccountApi, drain: Drain, now: number, getDeadline: (current: number) => number) {
  if (!isDraining(drain)) throw new RefusedError(commandProblems.NotDraining(getNodeLabel(drain)));
  const instanceId = requireInstanceId(drain);
  // The tag may have an earlier command's deadline that the execution has not read yet.
  const { window: taggedWindow } = convertToInstanceStatus(await account.describeInstance(instanceId), drain);
  const window = taggedWindow?.startedAt === drain.window.startedAt ? taggedWindow : drain.window;
  const deadline = Math.max(window.startedAt, getDeadline(window.deadline));
  const globalTimeoutMs = GLOBAL_TIMEOUT_FACTOR * (drain.hook?.heartbeatTimeoutMs ?? Infinity);
  const latestDeadline = window.startedAt + Math.min(MAX_TIMEOUT_MS, globalTimeoutMs - MINUTE_MS);
  if (deadline > latestDeadline)
    throw new RefusedError(commandProblems.DeadlineTooLate(getNodeLabel(drain), formatTime(latestDeadline, now)));
  await writeWindowTag(account, instanceId, drain.trigger, { ...window, deadline });
  return describeNewDeadline(formatTime(deadline, now));
}

export const expireDrain = (account: AccountApi, drain: Drain, now: number) =>
  moveDeadline(account, drain, now, (deadline) => Math.min(deadline, now));

export async function extendDrain(
  account: AccountApi,
  drain: Drain,
  now: number,
  extensionMs: number,
): Promise<string> {
  if (TRIGGERS[drain.trigger].fixedDeadline) throw new RefusedError(commandProblems.NotExtendable(getNodeLabel(drain)));
  return moveDeadline(account, drain, now, (deadline) => deadline + extensionMs);
}

export async function releaseInstance(account: AccountApi, drain: Drain): Promise<string> {
  const action = getLifecycleAction(drain);
  if (!action) throw new RefusedError(commandProblems.NoLifecycleAction(getNodeLabel(drain)));
  // Tag first, or the drain could see the instance stop and report instance-gone instead of released.
  await writeCommandTag(account, action.instanceId, 'release', drain.id);
  await account.completeLifecycleAction(action);
  return COMMAND_RESULTS.release;
}

export async function submitApproval(account: AccountApi, drain: Drain, approved = true): Promise<string> {
  const approval = getAwaitedApproval(drain);
  if (!approval) throw new RefusedError(commandProblems.NotAwaitingApproval(getNodeLabel(drain)));
  await writeCommandTag(account, requireInstanceId(drain), approved ? approval : 'reject', drain.id);
  return COMMAND_RESULTS[approval];
}

export async function cancelDrain(account: AccountApi, drain: Drain): Promise<string> {
  if (!TRIGGERS[drain.trigger].restoresNode)
    throw new RefusedError(commandProblems.NotCancellable(getNodeLabel(drain)));
  await writeCommandTag(account, requireInstanceId(drain), 'cancel', drain.id);
  return COMMAND_RESULTS.cancelDrain;
}
