import type { CloudFormationCustomResourceEvent } from 'aws-lambda';
import * as z from 'zod';
import { MINUTE_MS, SECOND_MS } from '../api/duration.ts';
import { getErrorMessage } from '../api/errors.ts';
import { parseOptions } from '../api/validation.ts';
import type { Stack } from '../drain/context.ts';
import { reconcile } from '../reconciler/reconcile.ts';
import { removeHooksAndState, waitForExecutions } from '../reconciler/teardown.ts';

/** CloudFormation waits an hour for the response. */
const TEARDOWN_TIMEOUT_MS = 50 * MINUTE_MS;
/** A function runs for at most 15 minutes, so after this time it continues in a new invocation. */
const MAX_INVOCATION_WAIT_MS = 13 * MINUTE_MS;

const eventSchema = z.object({
  RequestType: z.enum(['Create', 'Update', 'Delete']),
  ResponseURL: z.url(),
  ResourceProperties: z.object({ Cluster: z.string() }),
});

export type CustomResourceEvent = CloudFormationCustomResourceEvent & { teardownStartedAt?: number };

/** Resolves to false if the teardown continues in another invocation. */
async function handleDelete(event: CustomResourceEvent, stack: Stack): Promise<boolean> {
  const { clock } = stack;
  // After an update that changes the cluster, CloudFormation deletes the old resource although the stack remains.
  if (event.ResourceProperties.Cluster !== stack.settings.cluster) return true;
  await stack.disableReconciler();
  const { teardownStartedAt = clock.now() } = event;
  const deadline = teardownStartedAt + TEARDOWN_TIMEOUT_MS;
  const isIdle = await waitForExecutions(stack, Math.min(deadline, clock.now() + MAX_INVOCATION_WAIT_MS));
  if (!isIdle && clock.now() < deadline) {
    await stack.invokeSelf({ ...event, teardownStartedAt });
    return false;
  }
  await removeHooksAndState(stack);
  return true;
}

/** Hooks are managed through the API, because as stack resources they would be deleted before the instances. */
export async function handleCustomResource(event: CustomResourceEvent, stack: Stack): Promise<void> {
  parseOptions(eventSchema, event);
  let result = { Status: 'SUCCESS', Reason: '' };
  try {
    // Failed findings do not fail the deployment: the RBAC manifests are often applied after it.
    if (event.RequestType !== 'Delete') await reconcile(stack);
    else if (!(await handleDelete(event, stack))) return;
  } catch (error) {
    result = { Status: 'FAILED', Reason: getErrorMessage(error).slice(0, 1000) };
  }
  const { StackId, RequestId, LogicalResourceId } = event;
  const PhysicalResourceId =
    event.RequestType === 'Delete' ? event.PhysicalResourceId : `spillway-${stack.settings.cluster}`;
  // A Buffer, because the URL is signed for a request without a Content-Type.
  const body = Buffer.from(JSON.stringify({ ...result, StackId, RequestId, LogicalResourceId, PhysicalResourceId }));
  const response = await fetch(event.ResponseURL, { method: 'PUT', body, signal: AbortSignal.timeout(30 * SECOND_MS) });
  if (!response.ok) throw new Error(`CloudFormation rejected the response with status ${response.status}`);
}
