import { retry } from 'es-toolkit';
import { SECOND_MS } from '../api/duration.ts';
import { ClusterError, hasStatusCode } from './errors.ts';

const RETRY_DELAY_MS = SECOND_MS / 2;
const RETRY_TIMEOUT_MS = 2 * SECOND_MS;

/** For a read that a drain can finish without. Resolves to undefined after a 403, or after a failure that lasts. */
export function readOptional<Result>(read: () => Promise<Result>): Promise<Result | undefined> {
  const endsAt = performance.now() + RETRY_TIMEOUT_MS;
  const shouldRetry = (error: unknown) =>
    error instanceof ClusterError && !hasStatusCode(error, 403) && performance.now() < endsAt;
  return retry(read, { delay: RETRY_DELAY_MS, shouldRetry }).catch((error: unknown) => {
    if (!(error instanceof ClusterError)) throw error;
    return undefined;
  });
}
