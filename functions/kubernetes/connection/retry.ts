import { systemClock } from '../../api/clock.ts';
import { SECOND_MS } from '../../api/duration.ts';
import { type ClusterError, createTransportError, isPdbRejection } from '../errors.ts';

// The retry rules of client-go's `rest.Request`. undici's retry interceptor cannot read the Status in a response.

const MAX_RETRY_COUNT = 10;
const DISCONNECT_RETRY_MS = SECOND_MS;
/** The connection or the stream ended early: a reset, an EOF or a GOAWAY frame. A refused connection is not retried. */
const DISCONNECT_CODES = /^(ECONNRESET|EPIPE|UND_ERR_(SOCKET|INFO)|ERR_HTTP2_(STREAM|SESSION|GOAWAY)_\w+)$/;

export interface RetryOptions {
  server: string;
  method: string;
  signal: AbortSignal;
  /** No retry starts later than this after the first attempt. */
  retryTimeoutMs: number;
}

function getRetryDelayMs(method: string, thrown: unknown, error: ClusterError): number | undefined {
  const { response, waitReason } = error;
  // A write may have taken effect before the connection ended.
  if (!response)
    return method === 'GET' && DISCONNECT_CODES.test(String((thrown as NodeJS.ErrnoException).code))
      ? DISCONNECT_RETRY_MS
      : undefined;
  // A refusal is an answer, which the caller reports. Its status code may be 429 or 500.
  if (isPdbRejection(error) || waitReason.code === 'WebhookDenied') return undefined;
  return response.statusCode === 429 || response.statusCode >= 500 ? response.retryAfterMs : undefined;
}

/** Repeats `sendRequest` while its error is transient. Rejects with the last error, as a ClusterError. */
export async function retryRequest<Result>(options: RetryOptions, sendRequest: () => Promise<Result>): Promise<Result> {
  const { server, method, signal, retryTimeoutMs } = options;
  const endsAt = performance.now() + retryTimeoutMs;
  for (let retryCount = 0; ; retryCount += 1) {
    try {
      return await sendRequest();
    } catch (thrown) {
      const error = createTransportError(server, thrown);
      const delayMs = getRetryDelayMs(method, thrown, error);
      if (delayMs === undefined || retryCount === MAX_RETRY_COUNT || performance.now() + delayMs >= endsAt) throw error;
      await systemClock.sleep(delayMs, signal);
      if (signal.aborted) throw error;
    }
  }
}
