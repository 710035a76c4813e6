import type { NodeReference } from '../api/drain-state.ts';
import { RefusedError } from '../api/errors.ts';
import type { Action } from '../api/options.ts';
import { instanceProblems } from '../messages/problems/drain.ts';
import type { AutoScalingGroup } from '../model/auto-scaling-group.ts';
import type { Instance } from '../model/instance.ts';
import { ACTIONS } from './actions.ts';
import type { ControlContext } from './context.ts';
import { hasClusterTag } from './group-policy.ts';

/**
 * Throws if AWS could not reboot or replace one of `nodes`. `instances` are the instances that EC2 has for them.
 * Resolves to their groups if the action replaces them.
 */
export async function validateInstances(
  context: ControlContext,
  action: Action,
  nodes: NodeReference[],
  instances: Instance[],
): Promise<AutoScalingGroup[]> {
  const account = await context.getAccount();
  const settings = context.stack?.settings;
  const needsGroup = ACTIONS[action].nodeAction === 'terminate';
  const instancesById = new Map(instances.map((instance) => [instance.id, instance]));
  const groups = new Map<string, AutoScalingGroup>();
  for (const { name, instanceId = '' } of nodes) {
    const instance = instancesById.get(instanceId);
    if (!instance) throw new RefusedError(instanceProblems.InstanceNotFound(instanceId, name));
    const { groupName } = instance;
    const group =
      needsGroup && groupName ? (groups.get(groupName) ?? (await account.describeGroup(groupName))) : undefined;
    // The stack's IAM policy is conditioned on the cluster's tag.
    if (settings && !hasClusterTag((group ?? instance).tags, settings))
      throw new RefusedError(instanceProblems.MissingClusterTag(action, name, settings.cluster));
    if (!needsGroup) continue;
    if (!group) throw new RefusedError(instanceProblems.NoAutoScalingGroup(name));
    if (group.operatorPrincipal)
      throw new RefusedError(instanceProblems.OperatorManagedGroup(group.name, group.operatorPrincipal));
    if (group.launchSuspended) throw new RefusedError(instanceProblems.LaunchSuspended(group.name));
    groups.set(group.name, group);
  }
  return [...groups.values()];
}
