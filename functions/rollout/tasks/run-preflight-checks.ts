import { RefusedError } from '../../api/errors.ts';
import type { Rollout } from '../../api/rollout-state.ts';
import type { AccountApi } from '../../aws/account.ts';
import { ACTIONS } from '../../drain/actions.ts';
import type { ControlContext } from '../../drain/context.ts';
import { validateInstances } from '../../drain/instance-validation.ts';
import { groupProblems } from '../../messages/problems/rollout.ts';
import { formatTime } from '../../messages/text.ts';
import { finishChecks } from '../transitions.ts';

/** A node that joins late is not cordoned, receives the evicted pods, and is terminated undrained with the group. */
async function validateAllJoined(account: AccountApi, { group, targets, policy }: Rollout, now: number): Promise<void> {
  if (group?.wasScaledToZero) return;
  const joinedIds = new Set(targets.map(([, , instanceId]) => instanceId));
  const unjoined = await account.describeInstances(group?.instanceIds?.filter((id) => !joinedIds.has(id)) ?? []);
  const joining = unjoined.find(
    ({ powerState, launchedAt }) => powerState === 'running' && now < launchedAt + policy.joinTimeoutMs,
  );
  if (!joining) return;
  const joinDeadline = formatTime(joining.launchedAt + policy.joinTimeoutMs, now);
  throw new RefusedError(groupProblems.InstanceNotJoined(joining.id, group?.name, joinDeadline));
}

/** Validates every target in AWS before anything has changed, in a dry run too. */
export async function runPreflightChecks(rollout: Rollout, context: ControlContext): Promise<Rollout> {
  const { action } = rollout.request;
  const account = await context.getAccount();
  if (ACTIONS[action].retiresGroup) await validateAllJoined(account, rollout, context.clock.now());
  else {
    const nodes = rollout.targets.map(([name, , instanceId]) => ({ name, instanceId: instanceId ?? '' }));
    await validateInstances(
      context,
      action,
      nodes,
      await account.describeInstances(nodes.map(({ instanceId }) => instanceId)),
    );
  }
  return finishChecks(rollout);
}
