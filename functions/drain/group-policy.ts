import { uniqBy } from 'es-toolkit';
import picomatch from 'picomatch';
import { type PolicyOptions, policySchema } from '../api/options.ts';
import { resolvePolicy } from '../api/policy.ts';
import type { ControlSettings } from '../api/settings.ts';
import { CLUSTER_NAME_TAGS, getClusterTagKey, type Tags, TIMEOUT_TAG } from '../api/tags.ts';
import type { AccountApi } from '../aws/account.ts';
import type { AutoScalingGroup } from '../model/auto-scaling-group.ts';

export const MANAGED_GROUP_TAG = 'eks:nodegroup-name';
/** The tags in which EKS, eksctl and kOps store a node group's name. */
export const NODE_GROUP_TAGS = [MANAGED_GROUP_TAG, 'alpha.eksctl.io/nodegroup-name', 'kops.k8s.io/instancegroup'];

export const hasClusterTag = (tags: Tags, { cluster }: ControlSettings) =>
  getClusterTagKey(cluster) in tags || CLUSTER_NAME_TAGS.some((key) => tags[key] === cluster);

export async function listClusterGroups(
  account: AccountApi,
  { cluster }: ControlSettings,
): Promise<AutoScalingGroup[]> {
  const groups = await Promise.all([
    account.listGroupsByTag(getClusterTagKey(cluster)),
    ...CLUSTER_NAME_TAGS.map((key) => account.listGroupsByTag(key, cluster)),
  ]);
  return uniqBy(groups.flat(), ({ name }) => name);
}

export const listGroupNames = ({ name, tags }: AutoScalingGroup) => [
  name,
  ...NODE_GROUP_TAGS.flatMap((key) => tags[key] ?? []),
];

export const matchesGroupGlob = (group: AutoScalingGroup, glob: string) =>
  listGroupNames(group).some((name) => name === glob || picomatch.isMatch(name, glob, { bash: true, dot: true }));

/** Undefined if the tag is invalid. The health check reports that, and the policy ignores it. */
export const parseTimeoutTag = ({ tags }: AutoScalingGroup) =>
  policySchema.safeParse({ timeout: tags[TIMEOUT_TAG] }).data;

export function resolveGroupPolicy(group: AutoScalingGroup, settings: ControlSettings, fixed: PolicyOptions = {}) {
  const overrides = Object.entries(settings.overrides).flatMap(([glob, override]) =>
    matchesGroupGlob(group, glob) ? [override] : [],
  );
  return resolvePolicy(settings.policy, ...overrides, parseTimeoutTag(group) ?? {}, fixed);
}
