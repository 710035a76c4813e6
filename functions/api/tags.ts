import type { TimeWindow } from './drain-state.ts';
import { getExecutionName, isLocalId } from './execution-ids.ts';
import type { Trigger } from './options.ts';

// Deadlines and operator commands are instance tags: they survive a restarted execution and need no cluster access.

export type Tags = Record<string, string | undefined>;

/** The cloud provider's tag, which marks a resource of the cluster whatever its value. */
export const getClusterTagKey = (cluster: string) => `kubernetes.io/cluster/${cluster}`;
export const SPILLWAY_CLUSTER_TAG = 'spillway/cluster';
/** Tags whose value is the cluster's name. */
export const CLUSTER_NAME_TAGS = ['eks:cluster-name', SPILLWAY_CLUSTER_TAG];

export const ENABLED_TAG = 'spillway/enabled';
export const TIMEOUT_TAG = 'spillway/timeout';
export const RETIRING_TAG = 'spillway/retiring';
export const COMMAND_TAG = 'spillway/order';
/** A hash of the scheduled events for which a notification was sent. */
export const NOTIFIED_TAG = 'spillway/notified';
export const WINDOW_TAG_PREFIX = 'spillway/window-';

export const getWindowTagKey = (trigger: Trigger) => WINDOW_TAG_PREFIX + trigger;

/** Every tag that Spillway sets on an instance. */
export const INSTANCE_TAGS = [
  COMMAND_TAG,
  NOTIFIED_TAG,
  ...(['hook', 'spot', 'down', 'launch', 'scheduled', 'manual'] as const).map(getWindowTagKey),
];

const ENDED_SUFFIX = 'ended';

export interface TaggedWindow extends TimeWindow {
  /** The drain has finished, so a duplicate event must not start another. */
  ended?: boolean;
}

export const formatWindowTag = ({ startedAt, deadline, ended }: TaggedWindow) =>
  [new Date(startedAt).toISOString(), new Date(deadline).toISOString(), ...(ended ? [ENDED_SUFFIX] : [])].join(' ');

export function parseWindowTag(value = ''): TaggedWindow | undefined {
  const [start = '', end = '', suffix] = value.split(' ');
  const window = { startedAt: Date.parse(start), deadline: Date.parse(end), ended: suffix === ENDED_SUFFIX };
  return window.deadline >= window.startedAt ? window : undefined;
}

export type Approval = 'approve-drain' | 'approve-return';
export type OperatorCommand = Approval | 'reject' | 'cancel' | 'release';

/** The value names the execution, so that a later drain of the same instance ignores it. */
export const formatCommandTag = (command: OperatorCommand, executionId: string) =>
  `${command} ${getExecutionName(executionId)}`;

export function parseCommandTag(value = ''): { command: OperatorCommand; executionName: string } | undefined {
  const [command, executionName] = value.split(' ');
  return executionName ? { command: command as OperatorCommand, executionName } : undefined;
}

/** The settings that `retire` changes on a group, as they were before. */
export interface RetiringTag {
  maxSize: number;
  launchSuspended: boolean;
  /** The rollout's execution name, or its whole ID if it runs in process. */
  owner: string;
}

export function formatRetiringTag({ maxSize, launchSuspended }: Omit<RetiringTag, 'owner'>, rolloutId: string): string {
  const owner = isLocalId(rolloutId) ? rolloutId : getExecutionName(rolloutId);
  return `max=${maxSize} launches=${launchSuspended ? 'off' : 'on'} by=${owner}`;
}

export function parseRetiringTag(value = ''): RetiringTag | undefined {
  const [, maxSize, launches, owner] = /^max=(\d+) launches=(on|off) by=(.+)$/.exec(value) ?? [];
  return owner === undefined ? undefined : { maxSize: Number(maxSize), launchSuspended: launches === 'off', owner };
}
