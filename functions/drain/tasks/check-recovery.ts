import { parseOptions } from '../../api/validation.ts';
import { formatDisruptedNotification, RECOVERY_STATES } from '../../messages/notifications.ts';
import type { Stack } from '../context.ts';
import { recoveryRequestSchema } from '../recovery.ts';
import type { UnrecoveredWorkload } from './inspect-workloads.ts';

/** Notifies of the disrupted workloads that are not known to have recovered. */
export async function checkRecovery(input: unknown, stack: Stack): Promise<{ unrecovered: UnrecoveredWorkload[] }> {
  const { node, workloads } = parseOptions(recoveryRequestSchema, input);
  const unrecovered = await stack
    .getClusterEndpoint()
    .then((cluster) => stack.invokeClusterTask<UnrecoveredWorkload[]>('InspectWorkloads', { cluster, workloads }))
    .catch(() => workloads.map(({ workload }) => ({ workload, state: RECOVERY_STATES.unknown })));
  if (unrecovered.length > 0) await stack.notify(formatDisruptedNotification(stack.settings, node, unrecovered));
  return { unrecovered };
}
