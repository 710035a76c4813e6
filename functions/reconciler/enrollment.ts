import { HOUR_MS, MINUTE_MS, SECOND_MS } from '../api/duration.ts';
import type { ControlSettings } from '../api/settings.ts';
import { ENABLED_TAG } from '../api/tags.ts';
import type { Stack } from '../drain/context.ts';
import { hasClusterTag, MANAGED_GROUP_TAG, matchesGroupGlob, resolveGroupPolicy } from '../drain/group-policy.ts';
import { getHookName, getHookTrigger, TRIGGERS } from '../drain/triggers.ts';
import {
  describeEnabledTag,
  describeListedGroup,
  describeOperatorPrincipal,
  ENROLLMENT_REASONS,
} from '../messages/findings.ts';
import {
  type AutoScalingGroup,
  isWaitingForHook,
  type LifecycleHook,
  type LifecycleTransition,
} from '../model/auto-scaling-group.ts';

/** The limit of Auto Scaling. */
const MAX_HEARTBEAT_TIMEOUT_MS = 2 * HOUR_MS;
const NON_WORKER_TAGS = [
  'k8s.io/role/control-plane',
  'k8s.io/role/master',
  'k8s.io/role/bastion',
  'k8s.io/role/apiserver',
];

export interface GroupWithHooks {
  group: AutoScalingGroup;
  hooks: LifecycleHook[];
}

/** Undefined if the tag is absent or invalid. */
export function parseEnabledTag({ tags }: AutoScalingGroup): boolean | undefined {
  const value = tags[ENABLED_TAG]?.trim().toLowerCase();
  return value === 'true' || value === 'false' ? value === 'true' : undefined;
}

/** Whether Spillway drains the group's instances, and why. */
export function getEnrollment(
  group: AutoScalingGroup,
  settings: ControlSettings,
): { enrolled: boolean; reason: string } {
  const enabled = parseEnabledTag(group);
  if (!hasClusterTag(group.tags, settings)) return { enrolled: false, reason: ENROLLMENT_REASONS.noClusterTag };
  if (group.operatorPrincipal) return { enrolled: false, reason: describeOperatorPrincipal(group.operatorPrincipal) };
  if (enabled !== undefined) return { enrolled: enabled, reason: describeEnabledTag(String(enabled)) };
  if (settings.groups) {
    const glob = settings.groups.find((candidate) => matchesGroupGlob(group, candidate));
    return glob
      ? { enrolled: true, reason: describeListedGroup(glob) }
      : { enrolled: false, reason: ENROLLMENT_REASONS.notListed };
  }
  if (MANAGED_GROUP_TAG in group.tags) return { enrolled: false, reason: ENROLLMENT_REASONS.managed };
  if (NON_WORKER_TAGS.some((key) => key in group.tags))
    return { enrolled: false, reason: ENROLLMENT_REASONS.notWorker };
  return { enrolled: true, reason: ENROLLMENT_REASONS.selfManaged };
}

export const isEnrolled = (group: AutoScalingGroup, settings: ControlSettings) =>
  getEnrollment(group, settings).enrolled;

export const isOwnHook = ({ name }: LifecycleHook, settings: ControlSettings) =>
  name === settings.terminateHookName || name === settings.launchHookName;

export function listDesiredHooks(group: AutoScalingGroup, settings: ControlSettings): LifecycleHook[] {
  if (!isEnrolled(group, settings)) return [];
  const policy = resolveGroupPolicy(group, settings);
  const transitions: LifecycleTransition[] = policy.launchGate ? ['terminate', 'launch'] : ['terminate'];
  return transitions.map((transition) => {
    // If Spillway is down, the hook times out a minute after the deadline.
    const timeoutMs = TRIGGERS[getHookTrigger(transition)].getTimeoutMs(policy) + MINUTE_MS;
    return {
      name: getHookName(transition, settings),
      transition,
      heartbeatTimeoutMs: Math.min(MAX_HEARTBEAT_TIMEOUT_MS, Math.ceil(timeoutMs / SECOND_MS) * SECOND_MS),
      // The default, ABANDON, skips other hooks and can leave the instance in Terminating:Retained.
      defaultResult: 'CONTINUE',
    };
  });
}

export const matchesDesiredHook = (hook: LifecycleHook, desired: LifecycleHook) =>
  hook.heartbeatTimeoutMs === desired.heartbeatTimeoutMs && hook.defaultResult === desired.defaultResult;

/** A hook is created only while the cluster is healthy, or it would hold every instance for the whole timeout. */
export async function reconcileHooks(
  stack: Stack,
  { group, hooks }: GroupWithHooks,
  isHealthy: boolean,
): Promise<GroupWithHooks> {
  const { account, settings } = stack;
  const desiredHooks = listDesiredHooks(group, settings);
  const changed = desiredHooks.filter((desired) => {
    const existing = hooks.find(({ name }) => name === desired.name);
    return existing ? !matchesDesiredHook(existing, desired) : isHealthy;
  });
  // Deleting a hook completes its active lifecycle actions.
  const obsolete = hooks.filter(
    (hook) =>
      isOwnHook(hook, settings) &&
      !desiredHooks.some(({ name }) => name === hook.name) &&
      !group.instances.some(({ lifecycleState }) => isWaitingForHook(lifecycleState, hook.transition)),
  );
  // The deletion of the stack may have started since this reconciliation did.
  if (changed.length + obsolete.length === 0 || !(await stack.isReconcilerEnabled())) return { group, hooks };
  for (const hook of changed) await account.putLifecycleHook(group.name, hook);
  for (const hook of obsolete) await account.deleteLifecycleHook(group.name, hook.name);
  stack.log('info', 'hooks changed', { group: group.name, set: changed, removed: obsolete.map(({ name }) => name) });
  const unchanged = hooks.filter((hook) => ![...changed, ...obsolete].some(({ name }) => name === hook.name));
  return { group, hooks: [...unchanged, ...changed] };
}
