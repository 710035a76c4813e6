import { RefusedError } from '../../api/errors.ts';
import type { Rollout } from '../../api/rollout-state.ts';
import type { ControlContext } from '../../drain/context.ts';
import { groupProblems } from '../../messages/problems/rollout.ts';
import { suspendGroupScaling } from '../group-scaling.ts';

/** Stops the retiring group from launching instances. */
export async function suspendScaling(rollout: Rollout, context: ControlContext): Promise<Rollout> {
  const account = await context.getAccount();
  const group = await account.describeGroup(rollout.group?.name ?? '');
  if (!group) throw new RefusedError(groupProblems.GroupDeleted(rollout.group?.name));
  await suspendGroupScaling(account, group, rollout.id);
  // An instance that the plan does not include would be terminated undrained.
  if (group.instances.some(({ id }) => !rollout.group?.instanceIds?.includes(id)))
    throw new RefusedError(groupProblems.GroupScaledOut(group.name));
  return { ...rollout, nextState: 'ReserveNodes', group: { name: group.name } };
}
