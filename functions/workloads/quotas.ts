import type { Pod } from '../model/pod.ts';
import { matchesSelector } from '../model/selector.ts';
import type { ResourceQuota } from '../model/workload.ts';

/** What the pod uses, under each name by which a ResourceQuota can limit it. */
const listPodUsage = (pod: Pod): [resource: string, amount: number][] => [
  ['pods', 1],
  ['count/pods', 1],
  ...Object.entries(pod.requests).flatMap(([name, amount]): [string, number][] => [
    [name, amount],
    [`requests.${name}`, amount],
  ]),
  ...Object.entries(pod.limits).map(([name, amount]): [string, number] => [`limits.${name}`, amount]),
];

/** A pod outside the quota's scopes uses none of it. */
export const listQuotaUsage = (pod: Pod, { scopeSelector = [] }: ResourceQuota) =>
  matchesSelector(scopeSelector, pod.quotaScopes ?? {}) ? listPodUsage(pod) : [];

/** Whether the quota rejects the pod's replacement even after the pod has stopped. */
export const rejectsReplacement = (quota: ResourceQuota, pod: Pod) =>
  listQuotaUsage(pod, quota).some(([name, amount]) => amount > 0 && (quota.remaining[name] ?? 0) < 0);

/** The quota after the pod has stopped, and has not been replaced. */
export const releaseQuota = (quota: ResourceQuota, pod: Pod) => reserveQuota(quota, [pod], -1);

/** The quota while each of `pods` has an additional replica or, with a `count` of -1, when it no longer has. */
export function reserveQuota(quota: ResourceQuota, pods: Pod[], count = 1): ResourceQuota {
  const remaining = { ...quota.remaining };
  for (const [name, amount] of pods.flatMap((pod) => listQuotaUsage(pod, quota)))
    remaining[name] = (remaining[name] ?? Infinity) - count * amount;
  return { ...quota, remaining };
}
