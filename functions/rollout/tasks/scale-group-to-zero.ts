import { SECOND_MS } from '../../api/duration.ts';
import { formatProblem } from '../../api/errors.ts';
import type { Rollout } from '../../api/rollout-state.ts';
import type { ControlContext } from '../../drain/context.ts';
import { getBackoffMs } from '../../drain/requeue-delay.ts';
import { RESULT_DETAILS } from '../../messages/drain-results.ts';
import { groupProblems } from '../../messages/problems/rollout.ts';
import { resumeGroupScaling } from '../group-scaling.ts';

/** The last target has the tag of a cancellation that arrived after its drain had finished. */
async function isCancelled({ id, targets }: Rollout, context: ControlContext): Promise<boolean> {
  const node = { instanceId: targets.at(-1)?.[2] ?? undefined };
  return (await context.getInstanceStatus({ id, trigger: 'manual', node })).command === 'cancel';
}

/** Scales a drained group to zero and waits until it is empty, or restores a group whose retirement has stopped. */
export async function scaleGroupToZero(rollout: Rollout, context: ControlContext): Promise<Rollout> {
  const account = await context.getAccount();
  const group = await account.describeGroup(rollout.group?.name ?? '');
  const now = context.clock.now();
  const resumeScaling = async (result: Pick<Rollout, 'outcome' | 'detail'> = {}): Promise<Rollout> => {
    if (group) await resumeGroupScaling(account, group);
    return { ...rollout, nextState: 'ReleaseNodes', ...result };
  };
  if (!group || rollout.outcome) return resumeScaling();

  const scaledToZeroAt = rollout.group?.scaledToZeroAt;
  if (scaledToZeroAt === undefined) {
    if ((await isCancelled(rollout, context)) && group.maxSize > 0)
      return resumeScaling({ outcome: 'aborted', detail: RESULT_DETAILS.cancelled });
    await account.resizeGroup(group.name, { MinSize: 0, MaxSize: 0, DesiredCapacity: 0 });
    return {
      ...rollout,
      nextState: 'WaitForEmptyGroup',
      waitSeconds: 1,
      group: { name: group.name, scaledToZeroAt: now },
    };
  }
  if (group.instances.length === 0) return resumeScaling();
  if (now - scaledToZeroAt < rollout.policy.joinTimeoutMs)
    return {
      ...rollout,
      nextState: 'WaitForEmptyGroup',
      waitSeconds: Math.floor(getBackoffMs(now - scaledToZeroAt, 0) / SECOND_MS),
    };
  return resumeScaling({
    outcome: 'failed',
    detail: formatProblem(groupProblems.GroupNotEmpty(group.name, group.instances.length)),
  });
}
