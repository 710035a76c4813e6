import type { Drain } from '../../api/drain-state.ts';
import { SECOND_MS } from '../../api/duration.ts';
import { ClusterGoneError, InvalidInputError } from '../../api/errors.ts';
import { type DrainRequest, drainRequestSchema, parseNodeTarget } from '../../api/options.ts';
import { type Policy, resolvePolicy } from '../../api/policy.ts';
import { parseOptions } from '../../api/validation.ts';
import { describeDeletedCluster, describeUnconfirmedTrigger, RESULT_DETAILS } from '../../messages/drain-results.ts';
import { drainProblems } from '../../messages/problems/drain.ts';
import { isInWarmPool, isWaitingForHook, listOtherTerminatingIds } from '../../model/auto-scaling-group.ts';
import { isPoweredDown } from '../../model/instance.ts';
import { ACTIONS } from '../actions.ts';
import type { ControlContext, InstanceStatus, Stack } from '../context.ts';
import { hasClusterTag, resolveGroupPolicy } from '../group-policy.ts';
import { validateInstances } from '../instance-validation.ts';
import { applyRebootPolicy, findDueReboot, getEventEnd } from '../scheduled-reboots.ts';
import { enterState, finishDrain } from '../transitions.ts';
import { getHookName, isLaunchGate, TRIGGERS } from '../triggers.ts';

const MAX_TAG_READS = 5;

function createDrain(id: string, request: DrainRequest, policy: Policy, now: number): Drain {
  const { trigger = 'manual', action = 'drain', parent, nodes } = request;
  return {
    version: 2,
    id,
    rolloutId: parent?.id,
    trigger,
    action,
    policy,
    node: parent
      ? { name: nodes[0], uid: parent.uid, instanceId: parent.instanceId, reserved: parent.reserved }
      : parseNodeTarget(nodes[0]),
    startedAt: now,
    window: { startedAt: now, deadline: now + policy.timeoutMs },
    nextState: 'Cordon',
    stateEnteredAt: now,
    waiting: false,
    waitSeconds: 1,
    progress: {
      totalPodCount: 0,
      lastProgressAt: now,
      attemptedGroupCount: 0,
      failedSurgeKeys: [],
      recordedEventKeys: [],
      blockers: [],
      forcedPods: [],
      impacts: [],
    },
  };
}

/** The rollout validated the instance at its start, which may be hours ago. */
async function revalidateInstance(drain: Drain, context: ControlContext): Promise<Drain> {
  const instance = await (await context.getAccount()).describeInstance(drain.node.instanceId ?? '');
  if (!instance || (isPoweredDown(instance.powerState) && !instance.groupName))
    return finishDrain(drain, context.clock.now(), {
      outcome: 'instance-gone',
      detail: RESULT_DETAILS.instanceDeleted,
    });
  const [group] = await validateInstances(context, drain.action, [drain.node], [instance]);
  return { ...drain, group: group && { name: group.name, previousInstanceIds: group.instances.map(({ id }) => id) } };
}

async function resolveManual(id: string, request: DrainRequest, context: ControlContext): Promise<Drain> {
  const { action = 'drain' } = request;
  const { runsStandalone, drains, nodeAction, changesInstance } = ACTIONS[action];
  if (!request.parent && !runsStandalone) throw new InvalidInputError(drainProblems.RolloutOnlyAction(action));
  const policy = resolvePolicy(context.defaultPolicy, { ...request, action });
  const requested = createDrain(id, request, policy, context.clock.now());
  const [cluster, { command, dnsName }] = await Promise.all([
    context.stack?.getClusterEndpoint(),
    context.getInstanceStatus(requested),
  ]);
  const drain = { ...requested, cluster, node: { ...requested.node, dnsName } };
  const now = context.clock.now();
  if (command === 'cancel')
    return finishDrain(drain, now, { outcome: 'aborted', detail: RESULT_DETAILS.cancelledBeforeStart });
  if (!drains) return finishDrain(drain, now, { outcome: 'clean', restoreMode: 'uncordon' });
  if (nodeAction && changesInstance) return revalidateInstance(drain, context);
  return nodeAction === 'wait-for-approval' && policy.approve === 'both'
    ? enterState(drain, 'CheckApproval', now)
    : drain;
}

/** EC2 reads are eventually consistent, so a confirming tag that was just written may need several reads. */
async function getConsistentStatus(drain: Drain, context: ControlContext): Promise<InstanceStatus> {
  const needsTag = TRIGGERS[drain.trigger].confirmation === 'window-tag';
  for (let readCount = 1; ; readCount += 1) {
    const status = await context.getInstanceStatus(drain);
    if (!needsTag || status.window || readCount === MAX_TAG_READS) return status;
    await context.clock.sleep(SECOND_MS);
  }
}

async function findCluster(stack: Stack) {
  try {
    return { exists: true, endpoint: await stack.getClusterEndpoint() };
  } catch (error) {
    if (error instanceof ClusterGoneError) return { exists: false };
    throw error;
  }
}

/** The trigger is confirmed with AWS, so an input that only claims one drains nothing. */
async function resolveAutomatic(
  id: string,
  request: DrainRequest,
  context: ControlContext,
  stack: Stack,
): Promise<Drain> {
  const { account, settings, clock } = stack;
  const requested = createDrain(id, request, resolvePolicy(settings.policy), clock.now());
  const { instanceId } = requested.node;
  const { confirmation, transition, poweredDown, getTimeoutMs } = TRIGGERS[requested.trigger];
  if (!instanceId || Object.keys(request).length > 2) throw new InvalidInputError(drainProblems.ReservedTrigger());

  const [membership, status, cluster] = await Promise.all([
    account.describeMembership(instanceId),
    getConsistentStatus(requested, context),
    findCluster(stack),
  ]);
  const [group, hooks] = membership
    ? await Promise.all([
        account.describeGroup(membership.groupName),
        transition && account.listLifecycleHooks(membership.groupName),
      ])
    : [];
  const hook = transition && hooks?.find(({ name }) => name === getHookName(transition, settings));
  const now = clock.now();
  const events = confirmation === 'scheduled-event' ? await account.listScheduledEvents() : [];
  const reboot = group && findDueReboot(events, instanceId, resolveGroupPolicy(group, settings), now);
  const confirmations = {
    'scheduled-event': reboot !== undefined,
    'lifecycle-action': hook !== undefined && isWaitingForHook(membership?.lifecycleState, hook.transition),
    'window-tag': status.window !== undefined,
    'power-state': isPoweredDown(status.powerState),
  };
  if (!group || !hasClusterTag(group.tags, settings) || !confirmation || !confirmations[confirmation])
    return finishDrain(requested, now, { outcome: 'released', detail: describeUnconfirmedTrigger(instanceId) });

  const policy = reboot
    ? applyRebootPolicy(resolveGroupPolicy(group, settings))
    : resolveGroupPolicy(group, settings, { onDeadline: 'force' });
  const { startedAt } = requested;
  const window = (!poweredDown && status.window) || { startedAt, deadline: startedAt + getTimeoutMs(policy) };
  const drain: Drain = {
    ...requested,
    ...(reboot && { action: 'maintain', eventEndsAt: getEventEnd(reboot) }),
    policy,
    cluster: cluster.endpoint,
    node: { instanceId, dnsName: status.dnsName },
    group: {
      name: group.name,
      scalingToZero: group.desiredCapacity === 0,
      terminatingInstanceIds: transition === 'terminate' ? listOtherTerminatingIds(group, instanceId) : [],
    },
    hook: hook && {
      name: hook.name,
      heartbeatTimeoutMs: hook.heartbeatTimeoutMs,
      // Without the tag the action's start is unknown, so the first CheckDeadline must record a heartbeat.
      expiresAt: status.window ? window.startedAt + hook.heartbeatTimeoutMs : startedAt + hook.heartbeatTimeoutMs / 2,
    },
    instanceStopped: status.powerState === 'stopped',
    window,
  };
  if (!cluster.exists)
    return finishDrain(drain, now, { outcome: 'never-joined', detail: describeDeletedCluster(settings.cluster) });
  if (isLaunchGate(drain))
    return isInWarmPool(membership?.lifecycleState)
      ? finishDrain(drain, now, { outcome: 'clean', detail: RESULT_DETAILS.enteringWarmPool })
      : enterState({ ...drain, awaitedInstanceIds: [instanceId] }, 'WaitForNodeReady', now);
  return isPoweredDown(status.powerState) && !poweredDown
    ? finishDrain(drain, now, { outcome: 'instance-gone', detail: RESULT_DETAILS.instanceAlreadyStopped })
    : drain;
}

/** Replaces the execution's input with a validated state, so that no input can choose where credentials are sent. */
export function resolveRequest(
  { execution, input }: { execution: string; input: unknown },
  context: ControlContext,
): Promise<Drain> {
  const request = parseOptions(drainRequestSchema, input);
  return request.trigger && context.stack
    ? resolveAutomatic(execution, request, context, context.stack)
    : resolveManual(execution, request, context);
}
