import type { Trigger } from './options.ts';

// An execution ID is a Step Functions execution ARN, or `local:NAME` for an in-process run.

const LOCAL_PREFIX = 'local:';
/** An execution name has at most 80 characters, and this leaves 6 for the node's number. */
const MAX_PARENT_NAME_LENGTH = 74;

export const formatLocalId = (name: string) => LOCAL_PREFIX + name;
export const isLocalId = (id: string) => id.startsWith(LOCAL_PREFIX);

export const getExecutionName = (id: string) => id.slice(id.lastIndexOf(':') + 1);

export const formatExecutionArn = (stateMachineArn: string, name: string) =>
  `${stateMachineArn.replace(':stateMachine:', ':execution:')}:${name}`;

export const formatChildName = (rolloutId: string, targetIndex: number) =>
  `${getExecutionName(rolloutId).slice(-MAX_PARENT_NAME_LENGTH)}-${targetIndex + 1}`;

export const formatAutomaticName = (instanceId: string, trigger: Trigger, sequenceNumber: number) =>
  `${instanceId}-${trigger}-${sequenceNumber}`;

export function parseAutomaticName(name: string): { instanceId: string; trigger: string } | undefined {
  const [, instanceId, trigger] = /^(i-[0-9a-f]+)-([a-z]+)-\d+$/.exec(name) ?? [];
  return instanceId && trigger ? { instanceId, trigger } : undefined;
}
