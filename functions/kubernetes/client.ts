import type { Dispatcher } from 'undici';
import { SECOND_MS } from '../api/duration.ts';
import { describeProxyRoute } from '../messages/connection.ts';
import type { ConnectionConfig } from './connection/config.ts';
import { retryRequest } from './connection/retry.ts';
import { openTransport, type TransportOptions } from './connection/transport.ts';
import { createResponseError, createTransportError } from './errors.ts';
import type { ApiRequest, ResourceRef } from './resources.ts';

/** The API server may spend 10 s on one eviction while it retries conflicts. */
const REQUEST_TIMEOUT_MS = 15 * SECOND_MS;
const HEADERS = { 'user-agent': 'spillway', accept: 'application/json' };

export interface WatchEvent<Item> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK' | 'ERROR';
  object: Item;
}

interface ListPage<Item> {
  metadata: { resourceVersion: string; continue?: string };
  items: Item[];
}

export interface ConnectionOptions extends TransportOptions {
  pageSize?: number;
  /** The timeout of each attempt. If it is set, no retry starts after it either. */
  requestTimeoutMs?: number;
}

interface ConnectionState extends ConnectionOptions {
  transport: ReturnType<typeof openTransport>;
  server: string;
  /** The server and its proxy, for messages about a failed connection. */
  route: string;
}

type ResponseBody = Dispatcher.ResponseData['body'];

interface RequestOptions<Result> {
  body?: unknown;
  /** A watch has no timeout, and ends when this aborts. */
  watchSignal?: AbortSignal;
  readBody(body: ResponseBody): Promise<Result>;
}

function formatPath({ groupVersion, namespace, resource, name, subresource, query = {} }: ResourceRef): string {
  const segments = [...(namespace ? ['namespaces', namespace] : []), resource, name, subresource];
  const search = new URLSearchParams(
    Object.entries(query).filter((entry): entry is [string, string] => Boolean(entry[1])),
  );
  const path = segments.flatMap((segment) => (segment ? [encodeURIComponent(segment)] : [])).join('/');
  return `${groupVersion ? `/apis/${groupVersion}` : '/api/v1'}/${path}${search.size > 0 ? `?${search.toString()}` : ''}`;
}

function createRequests(connection: ConnectionState, clientSignals: AbortSignal[], retryTimeoutMs: number) {
  const { transport, server, route, pageSize = 500, requestTimeoutMs = REQUEST_TIMEOUT_MS } = connection;
  function sendRequest<Result>(method: string, request: ApiRequest, requestOptions: RequestOptions<Result>) {
    const { body, watchSignal, readBody } = requestOptions;
    const signal = AbortSignal.any(watchSignal ? [...clientSignals, watchSignal] : clientSignals);
    const contentType = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    return retryRequest({ server: route, method, signal, retryTimeoutMs }, async () => {
      const response = await transport.sendRequest({
        method,
        path: formatPath(request),
        headers: body === undefined ? HEADERS : { ...HEADERS, 'content-type': contentType },
        body: body === undefined ? undefined : JSON.stringify(body),
        signal,
        timeoutMs: watchSignal ? undefined : requestTimeoutMs,
      });
      if (response.statusCode < 300) return readBody(response.body);
      const text = await response.body.text();
      throw createResponseError(server, request, response.statusCode, text, response.headers['retry-after']);
    });
  }

  const requestJson = <Result>(method: string, verb: string, ref: ResourceRef, body?: unknown) =>
    sendRequest(method, { verb, ...ref }, { body, readBody: (stream) => stream.json() as Promise<Result> });

  async function* listPages<Item>(ref: ResourceRef, limit = pageSize): AsyncGenerator<ListPage<Item>> {
    let continueToken: string | undefined;
    do {
      const query = {
        ...ref.query,
        limit: String(limit),
        ...(continueToken && { continue: continueToken, resourceVersion: undefined }),
      };
      const page = await requestJson<ListPage<Item>>('GET', 'list', { ...ref, query });
      yield page;
      continueToken = page.metadata.continue;
    } while (continueToken);
  }

  /** Holds one page of API objects in memory at a time, and keeps only the results of `convert`. */
  async function list<Item, Model>(
    ref: ResourceRef,
    convert: (item: Item) => Model | undefined,
    maxPageSize = pageSize,
  ): Promise<Model[]> {
    const convertPage = ({ items }: ListPage<Item>) => items.flatMap((item) => convert(item) ?? []);
    return (
      await Array.fromAsync(listPages<Item>(ref, Math.min(pageSize, maxPageSize)), convertPage)
    ).flat() as Model[];
  }

  /** Stops at the first page that has a match. */
  async function find<Item>(ref: ResourceRef, predicate: (item: Item) => boolean, limit?: number) {
    for await (const { items } of listPages<Item>(ref, limit)) {
      const match = items.find(predicate);
      if (match) return match;
    }
    return undefined;
  }

  async function watch<Item>(
    ref: ResourceRef,
    resourceVersion: string,
    watchSignal: AbortSignal,
    onEvent: (event: WatchEvent<Item>) => void,
  ) {
    const request = { verb: 'watch', ...ref, query: { ...ref.query, watch: 'true', resourceVersion } };
    try {
      const decoder = new TextDecoder();
      let partialLine = '';
      for await (const chunk of await sendRequest('GET', request, { watchSignal, readBody: async (body) => body })) {
        const lines = (partialLine + decoder.decode(chunk, { stream: true })).split('\n');
        partialLine = lines.pop() ?? '';
        for (const line of lines) onEvent(JSON.parse(line));
      }
    } catch (error) {
      throw createTransportError(route, error);
    }
  }

  return {
    server,
    listPages,
    list,
    find,
    watch,
    get: <Item>(ref: ResourceRef) => requestJson<Item>('GET', 'get', ref),
    create: <Item>(ref: ResourceRef, body: object) => requestJson<Item>('POST', 'create', ref, body),
    patch: <Item>(ref: ResourceRef, body: object) => requestJson<Item>('PATCH', 'patch', ref, body),
    delete: (ref: ResourceRef, body: object) => requestJson<unknown>('DELETE', 'delete', ref, body),
  };
}

export interface Client extends ReturnType<typeof createRequests> {
  /** A client that starts no retry later than `timeoutMs` after a request's first attempt. */
  limitRetries(timeoutMs: number): Client;
}

/**
 * Sends JSON requests over one HTTP/2 connection. The library's generated methods would open a connection per request.
 * Call `close` when a task ends: Lambda drops a frozen function's sockets.
 */
export function openConnection(config: ConnectionConfig, options: ConnectionOptions = {}) {
  const { server, proxyUrl } = config;
  const route = proxyUrl ? describeProxyRoute(server, proxyUrl.host) : server;
  const transport = openTransport(config, options);

  function createLimitedClient(signals: AbortSignal[], retryTimeoutMs: number): Client {
    return {
      ...createRequests({ ...options, transport, server, route }, signals, retryTimeoutMs),
      limitRetries: (timeoutMs) => createLimitedClient(signals, Math.min(retryTimeoutMs, timeoutMs)),
    };
  }

  return {
    /** Each of `signals` aborts every request of the client. */
    createClient: (...signals: AbortSignal[]) =>
      createLimitedClient([...signals, transport.closeSignal], options.requestTimeoutMs ?? Infinity),
    loadCredentials: transport.loadCredentials,
    close: transport.close,
  };
}

export type Connection = ReturnType<typeof openConnection>;
