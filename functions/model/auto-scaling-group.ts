import { sumBy } from 'es-toolkit';
import type { Tags } from '../api/tags.ts';

export interface GroupInstance {
  id: string;
  /** Such as InService or Terminating:Wait. */
  lifecycleState: string;
  weightedCapacity: number;
  protectedFromScaleIn: boolean;
  /** `id:version`. */
  launchTemplate?: string;
}

export interface AutoScalingGroup {
  name: string;
  tags: Tags;
  minSize: number;
  maxSize: number;
  desiredCapacity: number;
  launchSuspended: boolean;
  hasWarmPool: boolean;
  /** If set, only this service may change the group. */
  operatorPrincipal?: string;
  launchTemplate?: string;
  instances: GroupInstance[];
}

export type LifecycleTransition = 'terminate' | 'launch';

export interface LifecycleHook {
  name: string;
  transition: LifecycleTransition;
  heartbeatTimeoutMs: number;
  defaultResult: string;
}

export interface LifecycleAction {
  groupName: string;
  hookName: string;
  instanceId: string;
}

export interface InstanceRefresh {
  startedAt: number;
  /** With SkipMatching, the refresh does not replace instances of this launch template. */
  skippedLaunchTemplate?: string;
}

export const meetsDesiredCapacity = (instances: GroupInstance[], { desiredCapacity }: AutoScalingGroup) =>
  sumBy(instances, ({ weightedCapacity }) => weightedCapacity) >= desiredCapacity;

/** Whether a hook of `transition` can cause the state. Both kinds of hook use `Warmed:Pending:Wait`. */
export function isWaitingForHook(lifecycleState: string | undefined, transition: LifecycleTransition): boolean {
  if (lifecycleState === 'Warmed:Pending:Wait') return true;
  return lifecycleState?.endsWith(':Wait') === true && lifecycleState.includes('Pending') === (transition === 'launch');
}

export const isInServiceOrStandby = (lifecycleState?: string) =>
  lifecycleState === 'InService' || lifecycleState === 'Standby';

export const isInWarmPool = (lifecycleState?: string) => lifecycleState?.startsWith('Warmed:') === true;

/** The instances other than `instanceId` that are terminating, or are about to because DesiredCapacity is 0. */
export const listOtherTerminatingIds = (group: AutoScalingGroup, instanceId?: string) =>
  group.instances
    .filter(
      ({ id, lifecycleState }) =>
        id !== instanceId &&
        (isWaitingForHook(lifecycleState, 'terminate') ||
          (group.desiredCapacity === 0 && lifecycleState === 'InService')),
    )
    .map(({ id }) => id);
