import { type Drain, getNodeLabel, isDraining } from '../api/drain-state.ts';
import { MINUTE_MS } from '../api/duration.ts';
import { ClusterGoneError } from '../api/errors.ts';
import { blockerCodec } from '../api/reports.ts';
import { describeDeletedCluster, RESULT_DETAILS } from '../messages/drain-results.ts';
import { formatBlockedNotification } from '../messages/notifications.ts';
import { isWaitingForHook, listOtherTerminatingIds } from '../model/auto-scaling-group.ts';
import type { Stack } from './context.ts';
import { getDeadlines } from './deadlines.ts';
import { getLifecycleAction } from './lifecycle-action.ts';
import { finishDrain } from './transitions.ts';
import { isAutomatic, TRIGGERS } from './triggers.ts';

type StackCheck = (drain: Drain, stack: Stack, now: number) => Promise<Drain>;

/** Keeps the lifecycle action's timeout just after the deadline, and ends the drain if the action has ended. */
const sendHeartbeatIfDue: StackCheck = async (drain, { account }, now) => {
  const action = getLifecycleAction(drain);
  const { transition } = TRIGGERS[drain.trigger];
  if (!action || !drain.hook || !transition) return drain;
  const { heartbeatTimeoutMs, expiresAt } = drain.hook;
  const { deadline } = drain.window;
  const isDue =
    expiresAt < deadline + MINUTE_MS / 2 &&
    (now + heartbeatTimeoutMs >= deadline + MINUTE_MS || expiresAt - now <= heartbeatTimeoutMs / 2);
  const isActive = isDue
    ? await account.recordHeartbeat(action)
    : isWaitingForHook((await account.describeMembership(action.instanceId))?.lifecycleState, transition);
  if (!isActive) return finishDrain(drain, now, { outcome: 'released', detail: RESULT_DETAILS.lifecycleActionEnded });
  return isDue ? { ...drain, hook: { ...drain.hook, expiresAt: now + heartbeatTimeoutMs } } : drain;
};

/** The endpoint and its certificate authority can change during a long drain. */
const refreshClusterEndpoint: StackCheck = async (drain, stack, now) => {
  const code = drain.progress.currentWait?.code;
  if (code !== 'UntrustedCertificate' && code !== 'ClusterUnreachable') return drain;
  try {
    return { ...drain, cluster: await stack.getClusterEndpoint() };
  } catch (error) {
    if (!(error instanceof ClusterGoneError)) throw error;
    const outcome = isAutomatic(drain) ? 'never-joined' : 'failed';
    return finishDrain(drain, now, { outcome, detail: describeDeletedCluster(stack.settings.cluster) });
  }
};

/** A terminated instance's node is never cordoned, and a group that scales out again will provide a node. */
const refreshGroup: StackCheck = async (drain, { account }) => {
  const { group, progress, node } = drain;
  const dependsOnGroup =
    progress.currentWait?.code === 'PeersCordoning' || progress.shortTimeoutStartedAt !== undefined;
  if (!group || !dependsOnGroup) return drain;
  const current = await account.describeGroup(group.name);
  const terminatingInstanceIds =
    current && progress.remainingPodCount === undefined ? listOtherTerminatingIds(current, node.instanceId) : [];
  return { ...drain, group: { ...group, terminatingInstanceIds, scalingToZero: !current?.desiredCapacity } };
};

const reportStall: StackCheck = async (drain, stack, now) => {
  const { stalledAt, blockers, currentWait } = drain.progress;
  if (stalledAt === undefined || !isDraining(drain)) return drain;
  const node = getNodeLabel(drain);
  stack.log('warn', 'drain blocked', {
    node,
    reason: currentWait?.code,
    pod: blockers[0]?.pod,
    blockers: blockers.map(blockerCodec.encode),
  });
  const { deadline, notifyAt, maxSilentStallMs } = getDeadlines(drain, now);
  if (now < notifyAt && now - stalledAt < maxSilentStallMs && currentWait?.severity !== 'stuck') return drain;

  const { transition, fixedDeadline } = TRIGGERS[drain.trigger];
  stack.addMetric('Blocked');
  if (transition === 'terminate') stack.addMetric('RefreshAtRisk');
  if (!drain.notified)
    await stack.notify(
      formatBlockedNotification(stack.settings, {
        node,
        blockers,
        remainingMs: deadline - now,
        extendable: !fixedDeadline,
      }),
    );
  return { ...drain, notified: true };
};

/** The parts of CheckDeadline that need a deployed stack, in order. A failure of one does not skip the others. */
export const STACK_CHECKS = [sendHeartbeatIfDue, refreshClusterEndpoint, refreshGroup, reportStall];
