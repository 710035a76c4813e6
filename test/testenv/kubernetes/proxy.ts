// A reverse proxy for the API server. Faults injected here affect only the drainer's connection.
import { once } from 'node:events';
import { createSecureServer } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { Pool } from 'undici';
import { reservePort } from '../processes.ts';

const HOP_BY_HOP_HEADERS = ['connection', 'keep-alive', 'transfer-encoding', 'host', 'content-length'];
const filterEndToEndHeaders = (headers) =>
  Object.fromEntries(
    Object.entries(headers).filter(([name]) => !name.startsWith(':') && !HOP_BY_HOP_HEADERS.includes(name)),
  );

function sendResponse(response, { status, headers, body = '' }) {
  const isText = typeof body === 'string';
  response.writeHead(status, { 'content-type': isText ? 'text/plain' : 'application/json', ...headers });
  response.end(isText ? body : JSON.stringify(body));
}

/** TLS terminates here, so a client certificate is exchanged for a token of the same user. */
export async function startProxy({ endpoint, authority, identities }) {
  const upstream = new Pool(endpoint, { connect: { ca: authority.root.cert }, allowH2: false, bodyTimeout: 0 });
  const port = await reservePort();
  const sockets = new Set();
  let interceptor;

  async function handleRequest(request, response) {
    const { method, url: path } = request;
    const subject = request.socket.authorized && request.socket.getPeerCertificate().subject;
    const body = await buffer(request);
    const record = { method, path };
    const index = proxy.requests.push(record) - 1;
    const headers = filterEndToEndHeaders(request.headers);
    if (subject) headers.authorization = `Bearer ${identities.issueToken(subject.CN, [subject.O ?? []].flat()).token}`;
    const username = identities.getUsername(headers.authorization?.replace('Bearer ', ''));
    const forwardRequest = () => upstream.request({ method, path, headers, body });

    const fault = await interceptor?.({ method, path, index, username });
    if (fault) record.fault = fault;
    if (fault?.status) return sendResponse(response, fault);
    if (fault === 'lose-response' || fault === 'repeat') {
      const discarded = await forwardRequest();
      // The request has taken effect by the time its headers arrive, and the body of a watch never ends.
      discarded.body.on('error', () => {}).destroy();
    }
    if (fault === 'lose-response' || fault === 'reset') throw new Error(`The proxy dropped ${method} ${path}`);

    const forwarded = await forwardRequest();
    response.writeHead(forwarded.statusCode, filterEndToEndHeaders(forwarded.headers));
    // HTTP/1.1 would buffer the headers of an idle watch until its first event.
    if (request.httpVersionMajor === 1) response.flushHeaders();
    await pipeline(forwarded.body, response);
  }

  const { cert, key } = authority.server;
  const clientAuth = { ca: authority.root.cert, requestCert: true, rejectUnauthorized: false };
  const server = createSecureServer(
    { cert, key, ...clientAuth, allowHTTP1: true, noDelay: true },
    (request, response) => {
      handleRequest(request, response).catch((error) => response.destroy(error));
    },
  );
  server.on('connection', (socket) => {
    proxy.connectionCount += 1;
    sockets.add(socket.once('close', () => sockets.delete(socket)));
  });

  const proxy = {
    endpoint: `https://127.0.0.1:${port}`,
    caData: authority.caData,
    /** How many connections were ever opened. */
    connectionCount: 0,
    /** Each has `method`, `path` and the `fault` that was injected, if any. */
    requests: [],
    /**
     * `newInterceptor({ method, path, index, username })` returns nothing to forward the request,
     * `{ status, headers, body }` to respond here, 'reset' to drop it, 'lose-response' to forward it and drop the
     * response, or 'repeat' to forward it twice.
     */
    intercept(newInterceptor?) {
      interceptor = newInterceptor;
    },
    async start() {
      if (!server.listening) await once(server.listen(port, '127.0.0.1'), 'listening');
    },
    /** Closes every connection and refuses new ones. */
    stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
    async close() {
      proxy.stop();
      await upstream.destroy();
    },
  };
  await proxy.start();
  return proxy;
}
