import { MINUTE_MS } from '../api/duration.ts';
import type { Action, Trigger } from '../api/options.ts';
import type { Policy } from '../api/policy.ts';
import type { ControlSettings } from '../api/settings.ts';
import type { LifecycleTransition } from '../model/auto-scaling-group.ts';
import { ACTIONS, type NodeAction } from './actions.ts';

interface TriggerBehavior {
  /** For messages. */
  description: string;
  /** What confirms the AWS event that started the drain. A manual drain has no event. */
  confirmation?: 'lifecycle-action' | 'window-tag' | 'power-state' | 'scheduled-event';
  /** The lifecycle hook that holds the instance. */
  transition?: LifecycleTransition;
  /** The instance is leaving service whatever the drain does, so the drain is never refused or undone. */
  terminating: boolean;
  /** The drain can be cancelled, and ends by releasing its lease. */
  restoresNode: boolean;
  /** Replaces the action's own. */
  nodeAction?: NodeAction;
  /** EC2 enforces the deadline, so the drain cannot be extended and does not queue. */
  fixedDeadline: boolean;
  /** The instance is already stopping, so its kubelet cannot confirm that a pod has stopped. */
  poweredDown: boolean;
  /** How long after its deadline the lease of a closed execution is still valid. */
  leaseRetentionMs?: number;
  getTimeoutMs(policy: Policy): number;
}

const BASE = {
  terminating: true,
  restoresNode: false,
  fixedDeadline: false,
  poweredDown: false,
  getTimeoutMs: (policy: Policy) => policy.timeoutMs,
};

/** Everything that differs between triggers. */
export const TRIGGERS: Record<Trigger, TriggerBehavior> = {
  manual: { ...BASE, description: 'manual', terminating: false, restoresNode: true },
  scheduled: {
    ...BASE,
    description: 'scheduled event',
    confirmation: 'scheduled-event',
    terminating: false,
    restoresNode: true,
    nodeAction: 'wait-for-event',
  },
  hook: { ...BASE, description: 'lifecycle hook', confirmation: 'lifecycle-action', transition: 'terminate' },
  spot: {
    ...BASE,
    description: 'Spot interruption',
    confirmation: 'window-tag',
    fixedDeadline: true,
    // A Spot instance is InService and running until EC2 reclaims it.
    leaseRetentionMs: 2 * MINUTE_MS,
  },
  down: {
    ...BASE,
    description: 'instance state change',
    confirmation: 'power-state',
    fixedDeadline: true,
    poweredDown: true,
    getTimeoutMs: (policy) => Math.min(policy.timeoutMs, policy.shortTimeoutMs),
  },
  launch: {
    ...BASE,
    description: 'launch lifecycle hook',
    confirmation: 'lifecycle-action',
    transition: 'launch',
    terminating: false,
    getTimeoutMs: (policy) => policy.joinTimeoutMs,
  },
};

/** A lease from a later release may have an unknown trigger, which is assumed to terminate the instance. */
export const getTriggerBehavior = ({ trigger }: { trigger: string }): TriggerBehavior =>
  Object.hasOwn(TRIGGERS, trigger) ? TRIGGERS[trigger as Trigger] : { ...TRIGGERS.hook, description: trigger };

export const isTerminating = (drainOrLease: { trigger: string }) => getTriggerBehavior(drainOrLease).terminating;

/** Whether an AWS event started the drain. */
export const isAutomatic = (drain: { trigger: Trigger }) => TRIGGERS[drain.trigger].confirmation !== undefined;

/** Whether the drain only waits for a new instance's node to be Ready. */
export const isLaunchGate = (drain: { trigger: Trigger }) => TRIGGERS[drain.trigger].transition === 'launch';

type DrainKind = { trigger: Trigger; action: Action };

export const getNodeAction = ({ trigger, action }: DrainKind) =>
  TRIGGERS[trigger].nodeAction ?? ACTIONS[action].nodeAction;

/** Whether the pods that remain after the drain are killed, or the node is worked on. */
export const hasDestructiveStep = (drain: DrainKind) =>
  isTerminating(drain) || getNodeAction(drain) !== undefined || ACTIONS[drain.action].terminatesInstance;

/** Whether the instance reboots or terminates after the drain. What other maintenance does is not known. */
export const stopsRemainingPods = (drain: DrainKind & { policy: Policy }) =>
  isTerminating(drain) ||
  getNodeAction(drain) === 'wait-for-event' ||
  ACTIONS[drain.action].changesInstance ||
  (getNodeAction(drain) === 'wait-for-approval' && drain.policy.waitForReboot);

export const getHookTrigger = (transition: LifecycleTransition): Trigger =>
  transition === 'launch' ? 'launch' : 'hook';

export const getHookName = (transition: LifecycleTransition, settings: ControlSettings) =>
  transition === 'launch' ? settings.launchHookName : settings.terminateHookName;
