import { SECOND_MS } from '../api/duration.ts';
import type { ReasonCode } from '../api/reason-codes.ts';
import type { Rejection } from '../eviction/decision.ts';
import { ClusterError, hasStatusCode, isPdbRejection } from './errors.ts';

const TRANSIENT_CODES: ReasonCode[] = ['Conflict', 'ClusterUnreachable', 'ApiError', 'Throttled'];
const TRANSIENT_RETRY_MS = SECOND_MS / 2;
const PDB_RETRY_MS = SECOND_MS;
const DEFAULT_RETRY_MS = 5 * SECOND_MS;

/** Classifies a failed request for a pod. Any error other than a ClusterError is rethrown. */
export function convertToRejection(error: unknown, now: number): Rejection {
  if (!(error instanceof ClusterError)) throw error;
  const { waitReason, response } = error;
  // The PDB watch shows when to retry, much sooner than the Retry-After of 10 s that the API server may send.
  if (isPdbRejection(error)) return { retryAt: now + PDB_RETRY_MS };
  const defaultDelayMs = TRANSIENT_CODES.includes(waitReason.code) ? TRANSIENT_RETRY_MS : DEFAULT_RETRY_MS;
  const isInvalid = hasStatusCode(error, 400, 413, 422) || undefined;
  return { waitReason, retryAt: now + (response?.retryAfterMs || defaultDelayMs), isInvalid };
}
