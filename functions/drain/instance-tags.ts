import type { Drain } from '../api/drain-state.ts';
import { getErrorMessage } from '../api/errors.ts';
import { getExecutionName } from '../api/execution-ids.ts';
import type { Trigger } from '../api/options.ts';
import {
  COMMAND_TAG,
  formatCommandTag,
  formatWindowTag,
  getWindowTagKey,
  type OperatorCommand,
  parseCommandTag,
  parseWindowTag,
  type TaggedWindow,
} from '../api/tags.ts';
import type { AccountApi } from '../aws/account.ts';
import type { Instance } from '../model/instance.ts';
import type { InstanceStatus, Stack } from './context.ts';

export const readWindowTag = ({ tags }: Pick<Instance, 'tags'>, trigger: Trigger) =>
  parseWindowTag(tags[getWindowTagKey(trigger)]);

export const writeWindowTag = (account: AccountApi, instanceId: string, trigger: Trigger, window: TaggedWindow) =>
  account.tagInstance(instanceId, getWindowTagKey(trigger), formatWindowTag(window));

/** Logs a failure instead of throwing. Without the tag a restarted drain gets a new deadline, which is better than none. */
export const tryWriteWindowTag = (stack: Stack, instanceId: string, trigger: Trigger, window: TaggedWindow) =>
  writeWindowTag(stack.account, instanceId, trigger, window).catch((error: unknown) =>
    stack.log('error', 'could not tag the instance', { instanceId, error: getErrorMessage(error) }),
  );

export const writeCommandTag = (
  account: AccountApi,
  instanceId: string,
  command: OperatorCommand,
  executionId: string,
) => account.tagInstance(instanceId, COMMAND_TAG, formatCommandTag(command, executionId));

export function convertToInstanceStatus(
  instance: Instance | undefined,
  { id, rolloutId, trigger }: Pick<Drain, 'id' | 'rolloutId' | 'trigger'>,
): InstanceStatus {
  if (!instance) return {};
  const window = readWindowTag(instance, trigger);
  const tag = parseCommandTag(instance.tags[COMMAND_TAG]);
  const isAddressed = [id, rolloutId].some((known) => known && getExecutionName(known) === tag?.executionName);
  return {
    powerState: instance.powerState,
    dnsName: instance.dnsName,
    command: isAddressed ? tag?.command : undefined,
    window: window && !window.ended ? { startedAt: window.startedAt, deadline: window.deadline } : undefined,
  };
}
