import type { ClusterEndpoint, Drain } from '../api/drain-state.ts';
import { SECOND_MS } from '../api/duration.ts';
import type { Client } from '../kubernetes/client.ts';
import { ClusterError } from '../kubernetes/errors.ts';
import type { ClusterContext } from './context.ts';
import { getDeadlines } from './deadlines.ts';
import { requeue, waitFor } from './transitions.ts';

/** A task ends its own work on time. This margin only aborts a request that hangs. */
const ABORT_MARGIN_MS = SECOND_MS / 2;
/** After this, a failed request becomes the drain's wait, which is reported and does not delay a deadline or a command. */
const RETRY_TIMEOUT_MS = 10 * SECOND_MS;

/** Calls `work` with a client whose requests are aborted by `signals` and before the function times out. */
export async function useClient<Result>(
  context: ClusterContext,
  endpoint: ClusterEndpoint | undefined,
  work: (client: Client) => Promise<Result>,
  ...signals: AbortSignal[]
): Promise<Result> {
  const connection = await context.connect(endpoint);
  try {
    return await work(connection.createClient(...signals, ...(context.signal ? [context.signal] : [])));
  } finally {
    await connection.close();
  }
}

/** Requeues after a failed request. One that Spillway aborted says nothing about the cluster, so the known wait stays. */
export function handleClusterError(drain: Drain, { clock, signal }: ClusterContext, error: ClusterError): Drain {
  const now = clock.now();
  const isAborted = signal?.aborted || (now >= getDeadlines(drain, now).stateEndsAt && drain.progress.currentWait);
  return isAborted
    ? requeue(drain, now, 0)
    : waitFor(drain, now, error.waitReason, { minDelayMs: error.response?.retryAfterMs });
}

/** Runs a drain's task. No request outlasts `endsAt`, by default the end of the state, and a ClusterError is a wait. */
export async function runClusterTask(
  drain: Drain,
  context: ClusterContext,
  work: (client: Client) => Promise<Drain>,
  endsAt?: number,
): Promise<Drain> {
  const now = context.clock.now();
  const remainingMs = Math.max(0, (endsAt ?? getDeadlines(drain, now).stateEndsAt) - now);
  try {
    const signal = AbortSignal.timeout(Math.ceil(remainingMs + ABORT_MARGIN_MS));
    return await useClient(context, drain.cluster, (client) => work(client.limitRetries(RETRY_TIMEOUT_MS)), signal);
  } catch (error) {
    if (error instanceof ClusterError) return handleClusterError(drain, context, error);
    throw error;
  }
}
