// Lifecycle actions. moto stores lifecycle hooks and never runs them.
import { randomUUID } from 'node:crypto';
import { waitUntil } from '../processes.ts';
import { AwsError } from './protocols.ts';

export const LAUNCHING = 'autoscaling:EC2_INSTANCE_LAUNCHING';
export const TERMINATING = 'autoscaling:EC2_INSTANCE_TERMINATING';

export const getGlobalTimeout = ({ HeartbeatTimeout }) => Math.min(48 * 3600, 100 * HeartbeatTimeout);

export function createLifecycleActions(cloud) {
  const all = [];
  const openActions = new Map();
  const listOpenActions = (predicate) => [...openActions.keys()].filter(predicate);

  function closeAction(action, endedBy, result) {
    openActions.get(action).stopTimer();
    openActions.delete(action);
    Object.assign(action, { endedAt: Date.now(), endedBy, result });
  }

  function endAction(action, endedBy, result) {
    const { proceed } = openActions.get(action);
    closeAction(action, endedBy, result);
    const otherActions = listOpenActions(({ instanceId }) => instanceId === action.instanceId);
    if (result === 'ABANDON') for (const other of otherActions) closeAction(other, 'abandoned', result);
    if (result === 'ABANDON' || otherActions.length === 0) proceed(result);
  }

  function restartTimer(action) {
    const state = openActions.get(action);
    const toScaledMs = (seconds) => seconds * 1000 * cloud.settings.hookScale;
    const untilGlobalMs = action.startedAt + toScaledMs(getGlobalTimeout(state.hook)) - Date.now();
    const delayMs = Math.max(0, Math.min(toScaledMs(state.hook.HeartbeatTimeout), untilGlobalMs));
    state.stopTimer?.();
    state.stopTimer = cloud.background.schedule(delayMs, () => endAction(action, 'timer', state.hook.DefaultResult));
  }

  /** The action that a request identifies, open or closed. */
  function findAction({ AutoScalingGroupName, LifecycleHookName, LifecycleActionToken, InstanceId }) {
    if (!LifecycleActionToken && !InstanceId)
      throw new AwsError('ValidationError', 'A token or an instance ID is required');
    return all.findLast(
      ({ group, hook, token, instanceId }) =>
        group === AutoScalingGroupName &&
        hook === LifecycleHookName &&
        token === (LifecycleActionToken ?? token) &&
        instanceId === (InstanceId ?? instanceId),
    );
  }

  function assertOpen(action, { LifecycleActionToken, InstanceId }) {
    if (openActions.has(action)) return;
    const subject = LifecycleActionToken ? `token ${LifecycleActionToken}` : `instance ID ${InstanceId}`;
    throw new AwsError('ValidationError', `No active Lifecycle Action found with ${subject}`);
  }

  return {
    all,

    /** Starts an action for each hook of `transition`. `proceed` gets the result, immediately if there is no hook. */
    startActions(group, instanceId, transition, route, proceed) {
      const hooks = [...group.hooks.values()].filter(({ LifecycleTransition }) => LifecycleTransition === transition);
      if (hooks.length === 0) return proceed('CONTINUE');
      for (const hook of hooks) {
        const names = { group: group.name, hook: hook.LifecycleHookName, instanceId, transition, token: randomUUID() };
        const action = { ...names, startedAt: Date.now(), completeCallCount: 0, heartbeatCount: 0 };
        all.push(action);
        openActions.set(action, { hook, proceed });
        restartTimer(action);
        cloud.events.publishEvent({
          source: 'aws.autoscaling',
          'detail-type': `EC2 Instance-${transition === LAUNCHING ? 'launch' : 'terminate'} Lifecycle Action`,
          resources: [group.arn],
          detail: {
            LifecycleActionToken: action.token,
            AutoScalingGroupName: group.name,
            LifecycleHookName: action.hook,
            EC2InstanceId: instanceId,
            LifecycleTransition: transition,
            NotificationMetadata: hook.NotificationMetadata,
            ...route,
          },
        });
      }
    },

    complete(input) {
      if (!['CONTINUE', 'ABANDON'].includes(input.LifecycleActionResult)) {
        throw new AwsError('ValidationError', 'LifecycleActionResult must be CONTINUE or ABANDON');
      }
      const action = findAction(input);
      // Calls for a closed action are counted too.
      if (action) action.completeCallCount++;
      assertOpen(action, input);
      endAction(action, 'call', input.LifecycleActionResult);
    },

    heartbeat(input) {
      const action = findAction(input);
      assertOpen(action, input);
      action.heartbeatCount++;
      restartTimer(action);
    },

    completeForDeletedHook(groupName, hookName) {
      for (const action of listOpenActions(({ group, hook }) => group === groupName && hook === hookName)) {
        endAction(action, 'hook-deleted', action.transition === LAUNCHING ? 'ABANDON' : 'CONTINUE');
      }
    },

    /** Closes an instance's actions without continuing its transition. */
    discardActions(id, endedBy) {
      for (const action of listOpenActions(({ instanceId }) => instanceId === id)) closeAction(action, endedBy);
    },

    /** Resolves to the instance's last action, once it has had one and none is open. */
    waitForCompletion(id, { timeoutMs = 170_000 } = {}) {
      function findLastClosedAction() {
        const instanceActions = all.filter(({ instanceId }) => instanceId === id);
        return !instanceActions.some((action) => openActions.has(action)) && instanceActions.at(-1);
      }
      return waitUntil(`the lifecycle actions of ${id} to end`, findLastClosedAction, { timeoutMs, intervalMs: 20 });
    },

    reset() {
      all.length = 0;
      openActions.clear();
    },
  };
}
