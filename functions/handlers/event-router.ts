import * as z from 'zod';
import { MINUTE_MS, SECOND_MS } from '../api/duration.ts';
import { getErrorMessage } from '../api/errors.ts';
import { parseAutomaticName } from '../api/execution-ids.ts';
import type { Finding } from '../api/reports.ts';
import { EVENT_TYPES, type EventKind } from '../api/settings.ts';
import { parseOptions } from '../api/validation.ts';
import type { Stack } from '../drain/context.ts';
import { hasClusterTag, resolveGroupPolicy } from '../drain/group-policy.ts';
import { readWindowTag, writeWindowTag } from '../drain/instance-tags.ts';
import { FAILURE_ERRORS } from '../drain/report.ts';
import { getHookName } from '../drain/triggers.ts';
import { formatUndrainedNotification, formatUnhealthyNotification } from '../messages/notifications.ts';
import { isInServiceOrStandby, isWaitingForHook } from '../model/auto-scaling-group.ts';
import { isEnrolled } from '../reconciler/enrollment.ts';
import { reconcile } from '../reconciler/reconcile.ts';
import { startDrain, startHookDrain } from '../reconciler/start-drain.ts';

const INTERRUPTION_NOTICE_MS = 2 * MINUTE_MS;
/** Hibernation has no notice period, so the pods are deleted almost immediately. */
const HIBERNATION_NOTICE_MS = 10 * SECOND_MS;
/** Describe calls are eventually consistent, so for an event younger than this they are repeated once. */
const MAX_READ_LAG_MS = 10 * SECOND_MS;

const instanceIdSchema = z.string().regex(/^i-[0-9a-f]+$/, 'expected an instance ID');
const envelopeSchema = z.object({
  'detail-type': z.enum(Object.values(EVENT_TYPES).flat(), "expected an event of the stack's rules"),
});
const createEventSchema = <Detail extends z.ZodRawShape>(detail: Detail) =>
  z.object({ time: z.iso.datetime({ offset: true }).transform(Date.parse), detail: z.object(detail) });
const lifecycleEventSchema = createEventSchema({
  EC2InstanceId: instanceIdSchema,
  AutoScalingGroupName: z.string(),
  LifecycleHookName: z.string(),
});
const instanceEventSchema = createEventSchema({
  'instance-id': instanceIdSchema,
  'instance-action': z.string().optional(),
});
const executionEventSchema = z.object({
  detail: z.object({
    name: z.string().nullish(),
    status: z.string(),
    error: z.string().nullish(),
    cause: z.string().nullish(),
  }),
});

/** Resolves to the ARN of the execution that it started, if any. */
type EventHandler = (stack: Stack, event: unknown) => Promise<string | void>;

const handleLifecycleAction: EventHandler = async (stack, event) => {
  const { account, settings, clock } = stack;
  const { time, detail } = parseOptions(lifecycleEventSchema, event);
  const { EC2InstanceId: id, AutoScalingGroupName: groupName, LifecycleHookName: hookName } = detail;
  const transition = (['terminate', 'launch'] as const).find((each) => getHookName(each, settings) === hookName);
  if (!transition) return;
  const checkWaitState = async () => {
    const membership = await account.describeMembership(id);
    return membership?.groupName === groupName && isWaitingForHook(membership.lifecycleState, transition);
  };
  const [isWaiting, group, instance] = await Promise.all([
    checkWaitState(),
    account.describeGroup(groupName),
    account.describeInstance(id).catch(() => undefined),
  ]);
  if (!group || !hasClusterTag(group.tags, settings)) return;
  if (!isWaiting && !(clock.now() - time < MAX_READ_LAG_MS && (await clock.sleep(SECOND_MS).then(checkWaitState))))
    return;
  return startHookDrain(stack, group, instance ?? { id, tags: {} }, transition, time);
};

/** EC2 events name no group, and arrive for every instance in the account. */
async function findEnrolledInstance({ account, settings }: Stack, id: string) {
  const instance = await account.describeInstance(id);
  if (!instance?.groupName || !hasClusterTag(instance.tags, settings)) return undefined;
  const group = await account.describeGroup(instance.groupName);
  return group && isEnrolled(group, settings) ? { instance, group } : undefined;
}

const handleInterruption: EventHandler = async (stack, event) => {
  const { account, settings, clock } = stack;
  const { time, detail } = parseOptions(instanceEventSchema, event);
  const { instance, group } = (await findEnrolledInstance(stack, detail['instance-id'])) ?? {};
  if (!group || instance?.powerState !== 'running') return;
  const interruptedAt =
    time + (detail['instance-action'] === 'hibernate' ? HIBERNATION_NOTICE_MS : INTERRUPTION_NOTICE_MS);
  const tagged = readWindowTag(instance, 'spot');
  const isDuplicate = tagged?.startedAt === time;
  if (clock.now() >= interruptedAt || (isDuplicate && tagged.ended)) return;
  const deadline = Math.min(interruptedAt, clock.now() + resolveGroupPolicy(group, settings).timeoutMs);
  // Only this tag confirms the interruption to the drain. After the error, Lambda retries the event.
  if (!isDuplicate)
    await writeWindowTag(account, instance.id, 'spot', { startedAt: time, deadline }).catch(async (error: unknown) => {
      stack.addMetric('Failed');
      await stack.notify(formatUndrainedNotification(settings, instance.id, getErrorMessage(error)));
      throw error;
    });
  return startDrain(stack, instance.id, 'spot');
};

/** Drains an instance that was stopped or terminated outside Auto Scaling, so that no lifecycle hook ran first. */
const handleStateChange: EventHandler = async (stack, event) => {
  const { detail } = parseOptions(instanceEventSchema, event);
  const { instance } = (await findEnrolledInstance(stack, detail['instance-id'])) ?? {};
  if (!instance || instance.powerState === 'running') return;
  const membership = await stack.account.describeMembership(instance.id);
  return isInServiceOrStandby(membership?.lifecycleState) ? startDrain(stack, instance.id, 'down') : undefined;
};

const reconcileIfEnabled = async (stack: Stack): Promise<Finding[]> =>
  (await stack.isReconcilerEnabled()) ? reconcile(stack) : [];

const reconcileNow: EventHandler = async (stack) => {
  await reconcileIfEnabled(stack);
};

const handleExecutionStatus: EventHandler = async (stack, event) => {
  const { name, status, error, cause } = parseOptions(executionEventSchema, event).detail;
  // A failed execution would fail again immediately, so its restart is left to the next periodic reconciliation.
  if (status !== 'FAILED') return reconcileNow(stack, event);
  // Only an automatic drain that failed before it could report is still uncounted.
  if (!parseAutomaticName(name ?? '') || Object.values(FAILURE_ERRORS).includes(error ?? '')) return;
  stack.addMetric('Failed');
  stack.log('error', 'execution failed', { execution: name, error: `${error}: ${cause}` });
};

const handleAlarm: EventHandler = async (stack) => {
  const failures = await reconcileIfEnabled(stack);
  if (failures.length > 0) await stack.notify(formatUnhealthyNotification(stack.settings, failures));
};

const EVENT_HANDLERS: Record<EventKind, EventHandler> = {
  lifecycleAction: handleLifecycleAction,
  interruption: handleInterruption,
  stateChange: handleStateChange,
  instanceRefresh: reconcileNow,
  scheduledEvent: reconcileNow,
  executionStatus: handleExecutionStatus,
  alarm: handleAlarm,
};

/** Handles an EventBridge event. Its content is confirmed with AWS before any drain starts. */
export async function routeEvent(event: unknown, stack: Stack): Promise<{ started?: string }> {
  const type = parseOptions(envelopeSchema, event, () => "the event's detail-type")['detail-type'];
  const kind = (Object.keys(EVENT_TYPES) as EventKind[]).find((each) => EVENT_TYPES[each].includes(type)) as EventKind;
  return { started: (await EVENT_HANDLERS[kind](stack, event)) ?? undefined };
}
