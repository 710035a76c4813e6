import { SECOND_MS } from '../api/duration.ts';
import type { Finding } from '../api/reports.ts';
import type { ControlSettings } from '../api/settings.ts';
import { ENABLED_TAG, TIMEOUT_TAG } from '../api/tags.ts';
import type { Stack } from '../drain/context.ts';
import { hasClusterTag, parseTimeoutTag } from '../drain/group-policy.ts';
import * as text from '../messages/findings.ts';
import { type AutoScalingGroup, isInServiceOrStandby } from '../model/auto-scaling-group.ts';
import type { Instance } from '../model/instance.ts';
import {
  type GroupWithHooks,
  getEnrollment,
  isEnrolled,
  isOwnHook,
  listDesiredHooks,
  matchesDesiredHook,
  parseEnabledTag,
} from './enrollment.ts';

/** Matches the hook names of aws-node-termination-handler, kOps, lifecycle-manager and similar tools. */
const DRAINER_HOOK_NAME = /NTH|node-?termination|lifecycle-?manager|drain/i;

function checkHooks({ group, hooks }: GroupWithHooks, settings: ControlSettings): Finding[] {
  const ownFindings = listDesiredHooks(group, settings).map((desired) => {
    const hook = hooks.find(({ name }) => name === desired.name);
    const state = hook ? (matchesDesiredHook(hook, desired) ? 'ok' : 'differs') : 'missing';
    return text.createHookFinding(group.name, desired.name, desired.heartbeatTimeoutMs / SECOND_MS, state);
  });
  const otherFindings = hooks
    .filter((hook) => hook.transition === 'terminate' && !isOwnHook(hook, settings))
    .map(({ name, heartbeatTimeoutMs }) =>
      DRAINER_HOOK_NAME.test(name)
        ? text.createOtherDrainerFinding(group.name, name)
        : text.createOtherHookFinding(group.name, name, heartbeatTimeoutMs / SECOND_MS),
    );
  return [...ownFindings, ...otherFindings];
}

function checkTags(group: AutoScalingGroup): Finding[] {
  const createFinding = (key: string, format: string) =>
    text.createInvalidTagFinding(group.name, key, group.tags[key], format);
  const isEnabledTagInvalid = ENABLED_TAG in group.tags && parseEnabledTag(group) === undefined;
  return [
    ...(parseTimeoutTag(group) ? [] : [createFinding(TIMEOUT_TAG, text.TAG_FORMATS.timeout)]),
    ...(isEnabledTagInvalid ? [createFinding(ENABLED_TAG, text.TAG_FORMATS.enabled)] : []),
  ];
}

export function checkGroups(groups: GroupWithHooks[], settings: ControlSettings): Finding[] {
  const findings = groups.flatMap(({ group, hooks }) => {
    const { enrolled, reason } = getEnrollment(group, settings);
    return [
      text.createEnrollmentFinding(group.name, enrolled, reason),
      ...checkTags(group),
      ...(enrolled ? checkHooks({ group, hooks }, settings) : []),
    ];
  });
  const hasEnrolledGroup = groups.some(({ group }) => isEnrolled(group, settings));
  return hasEnrolledGroup ? findings : [...findings, text.createNoEnrollmentFinding(settings.cluster)];
}

/** Describes up to `maxPerGroup` InService or Standby instances of each enrolled group. */
export const describeEnrolledInstances = (
  { account, settings }: Stack,
  groups: GroupWithHooks[],
  maxPerGroup = Infinity,
) =>
  account.describeInstances(
    groups
      .filter(({ group }) => isEnrolled(group, settings))
      .flatMap(({ group }) =>
        group.instances.filter(({ lifecycleState }) => isInServiceOrStandby(lifecycleState)).slice(0, maxPerGroup),
      )
      .map(({ id }) => id),
  );

/** IAM and the event router identify the cluster's instances by their own tags, which a group may not propagate. */
export function checkInstanceTags(instances: Instance[], settings: ControlSettings): Finding[] {
  const untagged = instances.filter(({ tags }) => !hasClusterTag(tags, settings));
  return [...Map.groupBy(untagged, ({ groupName }) => groupName)].map(([groupName, members]) =>
    text.createUntaggedFinding(
      settings.cluster,
      groupName,
      members.map(({ id }) => id),
    ),
  );
}
