import { getErrorMessage, RefusedError } from '../api/errors.ts';
import type { Rollout } from '../api/rollout-state.ts';
import type { AccountApi } from '../aws/account.ts';
import { writeCommandTag } from '../drain/instance-tags.ts';
import { COMMAND_RESULTS, commandProblems } from '../messages/operator-commands.ts';

/** The next two batches are tagged too, because the current one may finish before it reads the command. */
export async function cancelRollout(
  account: AccountApi,
  { id, targets, nextTargetIndex, batch }: Rollout,
): Promise<string> {
  const instanceIds = targets
    .slice(nextTargetIndex - batch.length, nextTargetIndex + 2 * Math.max(1, batch.length))
    .flatMap(([, , instanceId]) => instanceId ?? []);
  // One request per instance, because an instance that no longer exists would fail a request for all of them.
  const errors = new Map<string, unknown>();
  await Promise.all(
    instanceIds.map((instanceId) =>
      writeCommandTag(account, instanceId, 'cancel', id).catch((error: unknown) => errors.set(instanceId, error)),
    ),
  );
  const untaggedIds = (await account.describeInstances([...errors.keys()]))
    .filter(({ powerState }) => powerState === 'running')
    .map((instance) => instance.id);
  if (untaggedIds[0])
    throw new RefusedError(commandProblems.CancelIncomplete(untaggedIds, getErrorMessage(errors.get(untaggedIds[0]))));
  if (errors.size === instanceIds.length) throw new RefusedError(commandProblems.NoInstanceToTag());
  return COMMAND_RESULTS.cancelRollout;
}
