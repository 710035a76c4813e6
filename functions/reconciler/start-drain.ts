import { MINUTE_MS, SECOND_MS } from '../api/duration.ts';
import { RefusedError } from '../api/errors.ts';
import { formatAutomaticName, formatExecutionArn } from '../api/execution-ids.ts';
import type { Trigger } from '../api/options.ts';
import type { Stack } from '../drain/context.ts';
import { resolveGroupPolicy } from '../drain/group-policy.ts';
import { readWindowTag, tryWriteWindowTag } from '../drain/instance-tags.ts';
import { getHookName, getHookTrigger, TRIGGERS } from '../drain/triggers.ts';
import { invocationProblems } from '../messages/problems/drain.ts';
import type { AutoScalingGroup, LifecycleTransition } from '../model/auto-scaling-group.ts';
import type { Instance } from '../model/instance.ts';

const MAX_START_ATTEMPTS = 200;
/** The time of an event that is younger than this is the start of the hook's HeartbeatTimeout. */
const MAX_EVENT_AGE_MS = 30 * SECOND_MS;

/** Finds the highest used number from `knownUsed` by exponential search. A warm pool instance may have used hundreds. */
async function findLastUsedNumber(knownUsed: number, isUsed: (number: number) => Promise<boolean>): Promise<number> {
  let last = knownUsed;
  let step = 1;
  for (; await isUsed(last + step); step *= 2) last += step;
  for (step /= 2; step >= 1; step /= 2) if (await isUsed(last + step)) last += step;
  return last;
}

/** Starts `<instance>-<trigger>-<n>`. The input is constant, so starting a running execution again has no effect. */
export async function startDrain(
  { stepFunctions, settings, log }: Stack,
  instanceId: string,
  trigger: Trigger,
): Promise<string> {
  const formatName = (number: number) => formatAutomaticName(instanceId, trigger, number);
  const isUsed = async (number: number) =>
    (await stepFunctions.describeExecution(formatExecutionArn(settings.drainMachineArn, formatName(number)))) !==
    undefined;
  let number = 1;
  for (let attempt = 0; attempt < MAX_START_ATTEMPTS; attempt += 1) {
    const execution = await stepFunctions.startExecution(settings.drainMachineArn, formatName(number), {
      trigger,
      nodes: [instanceId],
    });
    if (execution) {
      log('info', 'drain started', { instanceId, trigger, execution });
      return execution;
    }
    // The last used name is tried before the next one, because its execution may still be running.
    number = await findLastUsedNumber(number + 1, isUsed);
  }
  throw new RefusedError(invocationProblems.NoExecutionName(instanceId, MAX_START_ATTEMPTS));
}

/** Starts or restarts the execution for an instance in a hook's wait state. The reconciler has no `eventTime`. */
export async function startHookDrain(
  stack: Stack,
  group: AutoScalingGroup,
  instance: Pick<Instance, 'id' | 'tags'>,
  transition: LifecycleTransition,
  eventTime?: number,
): Promise<string | undefined> {
  const { account, settings, clock } = stack;
  const trigger = getHookTrigger(transition);
  const now = clock.now();
  const tagged = readWindowTag(instance, trigger);
  // An instance from a warm pool may still have the tag of its previous lifecycle action.
  const isSameAction =
    tagged &&
    (eventTime === undefined
      ? !tagged.ended && now < tagged.deadline + 2 * MINUTE_MS
      : eventTime <= tagged.startedAt + SECOND_MS);
  if (isSameAction) return tagged.ended ? undefined : startDrain(stack, instance.id, trigger);

  const isRecent = eventTime !== undefined && now - eventTime < MAX_EVENT_AGE_MS;
  // Another hook may cause the wait state. A heartbeat fails in that case, and otherwise restarts the timeout.
  const action = { groupName: group.name, hookName: getHookName(transition, settings), instanceId: instance.id };
  if (!isRecent && !(await account.recordHeartbeat(action))) return undefined;
  const startedAt = isRecent ? Math.min(now, eventTime) : now;
  const deadline = startedAt + TRIGGERS[trigger].getTimeoutMs(resolveGroupPolicy(group, settings));
  await tryWriteWindowTag(stack, instance.id, trigger, { startedAt, deadline });
  return startDrain(stack, instance.id, trigger);
}
