import { addAbortListener } from 'node:events';
import type { Dispatcher } from 'undici';
import { systemClock } from '../../api/clock.ts';
import { createCredentialsError } from '../errors.ts';
import type { ConnectionConfig, Credentials, CredentialsRequest } from './config.ts';
import { createDispatcher } from './dispatcher.ts';

export interface TransportRequest {
  method: string;
  /** With the query, and without the server's path prefix. */
  path: string;
  headers: Record<string, string>;
  body?: string;
  signal: AbortSignal;
  /** Covers the response's body, but not the time that an exec plugin takes. */
  timeoutMs?: number;
}

export interface TransportOptions extends Partial<Pick<CredentialsRequest, 'yieldTerminal'>> {
  /** Receives the Date header of each response, and the duration of its request. */
  onServerDate?(serverDate: number, requestMs: number): void;
}

/** Rejects when `signal` aborts. `work` continues, because other requests may be waiting for it too. */
async function raceWithSignal<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  const { promise: aborted, reject } = Promise.withResolvers<never>();
  using _listener = addAbortListener(signal, () => reject(signal.reason));
  return await Promise.race([work, aborted]);
}

/**
 * Over HTTP/2, undici joins the values of a repeated header with commas, and the API server reads that as one group.
 * Names that differ in letter case stay separate, so the bits of each header's index select its case.
 */
function separateHeaders(headers: [string, string][]): Record<string, string> {
  const entries = headers.map(([name, value], index) => {
    let bit = 0;
    const spelling = name.replace(/^impersonate/, (prefix) =>
      prefix.replaceAll(/./g, (letter) => ((index >> bit++) & 1 ? letter.toUpperCase() : letter)),
    );
    // Node.js sends each character as one byte, and the API server reads UTF-8.
    return [spelling, Buffer.from(value).toString('latin1')];
  });
  return Object.fromEntries(entries);
}

const hasSameCertificate = (a: Credentials, b: Credentials) => a.cert === b.cert && a.key === b.key;

/** Sends authenticated requests over one connection, which is replaced only when the client certificate changes. */
export function openTransport(config: ConnectionConfig, options: TransportOptions) {
  const { yieldTerminal = (work) => work() } = options;
  const { origin, pathname } = new URL(config.server);
  const pathPrefix = pathname.replace(/\/$/, '');
  const impersonationHeaders = separateHeaders(config.impersonationHeaders ?? []);
  const closing = new AbortController();
  const dispatchers = new Set<Dispatcher>();
  let current: { credentials: Credentials; dispatcher: Dispatcher } | undefined;
  let loading: Promise<NonNullable<typeof current>> | undefined;

  async function loadSession() {
    const credentials = await config.loadCredentials({ signal: closing.signal, yieldTerminal });
    closing.signal.throwIfAborted();
    const reused = current && hasSameCertificate(current.credentials, credentials) ? current.dispatcher : undefined;
    // The previous connection closes when its requests have ended.
    const replaced = reused ? undefined : current?.dispatcher;
    current = { credentials, dispatcher: reused ?? createDispatcher(config, credentials) };
    dispatchers.add(current.dispatcher);
    replaced?.close(() => dispatchers.delete(replaced));
    return current;
  }

  /** Loads the credentials if they have expired or are `rejected`. Concurrent requests share one load. */
  async function getSession(rejected?: Credentials) {
    const isValid =
      current?.credentials !== rejected && systemClock.now() < (current?.credentials.expiresAt ?? Infinity);
    if (current && isValid && !loading) return current;
    loading ??= loadSession()
      .catch((error: unknown) => Promise.reject(createCredentialsError(config.server, error)))
      .finally(() => {
        loading = undefined;
      });
    return loading;
  }

  async function dispatchRequest(request: TransportRequest, { credentials, dispatcher }: NonNullable<typeof current>) {
    const { method, path, body, timeoutMs } = request;
    const { authorization } = credentials;
    const signal = timeoutMs ? AbortSignal.any([request.signal, AbortSignal.timeout(timeoutMs)]) : request.signal;
    const headers = { ...request.headers, ...impersonationHeaders, authorization };
    const sentAt = performance.now();
    // undici does not abort a request that is waiting for its connection.
    const response = await raceWithSignal(
      dispatcher.request({ origin, path: pathPrefix + path, method, headers, body, signal }),
      signal,
    );
    const serverDate = Date.parse(String(response.headers.date));
    if (serverDate) options.onServerDate?.(serverDate, performance.now() - sentAt);
    return response;
  }

  return {
    closeSignal: closing.signal,
    async loadCredentials() {
      await getSession();
    },
    /** After a 401 the credentials are loaded again, and the request is repeated once if they have changed. */
    async sendRequest(request: TransportRequest): Promise<Dispatcher.ResponseData> {
      const session = await raceWithSignal(getSession(), request.signal);
      const response = await dispatchRequest(request, session);
      if (response.statusCode !== 401) return response;
      // The body may be aborted while the credentials load.
      response.body.on('error', () => {});
      const renewed = await raceWithSignal(getSession(session.credentials), request.signal);
      const isUnchanged =
        renewed.dispatcher === session.dispatcher &&
        renewed.credentials.authorization === session.credentials.authorization;
      if (isUnchanged) return response;
      response.body.destroy();
      return dispatchRequest(request, renewed);
    },
    async close() {
      closing.abort();
      await Promise.all([...dispatchers].map((dispatcher) => dispatcher.destroy()));
    },
  };
}
