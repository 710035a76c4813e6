import { uniq } from 'es-toolkit';
import { getErrorMessage, InvalidInputError } from '../../api/errors.ts';
import type { Rollout } from '../../api/rollout-state.ts';
import { ACTIONS } from '../../drain/actions.ts';
import type { ControlContext } from '../../drain/context.ts';
import { listClusterGroups, listGroupNames, NODE_GROUP_TAGS } from '../../drain/group-policy.ts';
import { groupProblems } from '../../messages/problems/rollout.ts';
import type { AutoScalingGroup } from '../../model/auto-scaling-group.ts';
import { readRetiringTag } from '../group-scaling.ts';

async function findGroups(name: string, context: ControlContext): Promise<AutoScalingGroup[]> {
  const account = await context.getAccount();
  if (context.stack)
    return (await listClusterGroups(account, context.stack.settings)).filter((group) =>
      listGroupNames(group).includes(name),
    );
  try {
    const group = await account.describeGroup(name);
    return group
      ? [group]
      : (await Promise.all(NODE_GROUP_TAGS.map((key) => account.listGroupsByTag(key, name)))).flat();
  } catch (error) {
    throw new InvalidInputError(groupProblems.GroupLookupFailed(name, getErrorMessage(error)));
  }
}

/** Resolves the name of an Auto Scaling group or a node group to its instances. */
export async function describeGroup(rollout: Rollout, context: ControlContext): Promise<Rollout> {
  const { group: name = '' } = rollout.request;
  const groups = await findGroups(name, context);
  const matchingNames = uniq(groups.map((group) => group.name));
  const [group] = groups;
  if (!group) throw new InvalidInputError(groupProblems.GroupNotFound(name, context.stack !== undefined));
  if (matchingNames.length > 1) throw new InvalidInputError(groupProblems.AmbiguousGroup(name, matchingNames));
  const wasScaledToZero =
    ACTIONS[rollout.request.action].retiresGroup && group.maxSize === 0 && readRetiringTag(group) !== undefined;
  return {
    ...rollout,
    nextState: 'PlanRollout',
    group: { name: group.name, instanceIds: group.instances.map(({ id }) => id), wasScaledToZero },
  };
}
