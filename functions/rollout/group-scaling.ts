import { formatRetiringTag, parseRetiringTag, RETIRING_TAG } from '../api/tags.ts';
import type { AccountApi } from '../aws/account.ts';
import type { AutoScalingGroup } from '../model/auto-scaling-group.ts';

// `retire` tags the group with its original settings first, so that the reconciler or a later run can restore them.

export const readRetiringTag = (group: AutoScalingGroup) => parseRetiringTag(group.tags[RETIRING_TAG]);

/** The lower MaxSize stops an autoscaler from scaling out, and the suspended Launch process stops replacements. */
export async function suspendGroupScaling(
  account: AccountApi,
  group: AutoScalingGroup,
  rolloutId: string,
): Promise<void> {
  await account.tagGroup(group.name, RETIRING_TAG, formatRetiringTag(readRetiringTag(group) ?? group, rolloutId));
  await account.suspendLaunch(group.name);
  await account.resizeGroup(group.name, { MaxSize: group.desiredCapacity });
}

/** A group that was scaled to zero keeps a MaxSize of 0, or an autoscaler could scale it out before it is deleted. */
export async function resumeGroupScaling(account: AccountApi, group: AutoScalingGroup): Promise<void> {
  const original = readRetiringTag(group);
  if (!original) return;
  if (group.maxSize > 0)
    await account.resizeGroup(group.name, { MaxSize: Math.max(original.maxSize, group.desiredCapacity) });
  if (!original.launchSuspended) await account.resumeLaunch(group.name);
  await account.untagGroup(group.name, RETIRING_TAG);
}
