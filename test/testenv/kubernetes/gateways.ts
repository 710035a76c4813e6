// Loopback servers between a client and the API server: forward proxies, and a gateway with an OIDC provider.
import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { createServer as createHttpsServer, request as sendHttpsRequest } from 'node:https';
import { connect, createServer as createTcpServer } from 'node:net';
import { pipeline } from 'node:stream';
import { text } from 'node:stream/consumers';

/** No resolver knows this name. Only the proxies here connect it to loopback. */
export const PROXIED_HOST = 'kubernetes.test';
/** It needs percent-encoding in a URL. */
export const PASSWORD = 'p@ss:word';
export const PATH_PREFIX = '/k8s/clusters/c-1';

const formatBasic = (username, password) => `Basic ${btoa(`${username}:${password}`)}`;
export const createIdToken = (name, lifetimeSeconds) =>
  `e30.${Buffer.from(JSON.stringify({ name, exp: Math.round(Date.now() / 1000) + lifetimeSeconds })).toString('base64url')}.c2ln`;

/** The proxies require the user `proxy` with PASSWORD. `routes` records the proxy of each tunnel or plain request. */
export async function startGateways({ endpoint, authority, issueToken }) {
  const routes = [];
  const sockets = new Set();
  const servers = [];
  const provider = { refreshToken: 'refresh-0', refreshCount: 0 };

  async function listen(server) {
    servers.push(server.on('connection', (socket) => sockets.add(socket.on('error', () => {}))));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return `127.0.0.1:${server.address().port}`;
  }

  function openTunnel(route, socket, port, reply) {
    routes.push(route);
    socket.write(reply);
    pipeline(socket, connect(port, '127.0.0.1'), socket, () => {});
  }

  const createConnectHandler = (route) => (request, socket) =>
    request.headers['proxy-authorization'] === formatBasic('proxy', PASSWORD)
      ? openTunnel(route, socket, Number(request.url.split(':').at(-1)), 'HTTP/1.1 200 OK\r\n\r\n')
      : socket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');

  /** RFC 1928, with the password method of RFC 1929. Each message arrives in one chunk. */
  async function handleSocksConnection(socket) {
    const exchange = async (reply?) => {
      if (reply) socket.write(Buffer.from(reply));
      return (await once(socket, 'data'))[0];
    };
    await exchange();
    const login = await exchange([5, 2]);
    if (!login.toString().endsWith(PASSWORD)) return socket.end(Buffer.from([1, 1]));
    const request = await exchange([1, 0]);
    openTunnel('socks5', socket, request.readUInt16BE(request.length - 2), Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
  }

  function forwardRequest(request, response, path, authorization) {
    const headers = { ...request.headers, host: 'localhost', ...(authorization && { authorization }) };
    const options = { method: request.method, headers, ca: authority.root.cert, agent: false };
    const upstream = sendHttpsRequest(endpoint + path, options, (reply) =>
      pipeline(reply, response.writeHead(reply.statusCode, reply.headers), () => {}),
    );
    pipeline(request, upstream, () => {});
  }

  /** As `kubectl proxy`, it adds its own credentials, unless the client sent some. */
  function handlePlainRequest(request, response) {
    if (request.url.startsWith('http:')) routes.push('http');
    const { pathname, search } = new URL(request.url, 'http://localhost');
    const authorization = request.headers.authorization ?? `Bearer ${issueToken('plain-http', []).token}`;
    forwardRequest(request, response, pathname + search, authorization);
  }

  /** Each refresh token is valid once, and the client's secret must be in the form. */
  async function refreshTokens(request, response) {
    const form = new URLSearchParams(await text(request));
    if (form.get('client_secret') !== PASSWORD || form.get('refresh_token') !== provider.refreshToken)
      return response.writeHead(400).end('{"error":"invalid_grant"}');
    provider.refreshToken = `refresh-${++provider.refreshCount}`;
    const { token } = issueToken('oidc-refreshed', [], createIdToken(provider.refreshToken, 3600));
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ access_token: 'unused', id_token: token, refresh_token: provider.refreshToken }));
  }

  function handleGatewayRequest(request, response) {
    if (request.url === '/oidc/.well-known/openid-configuration')
      return response.end(JSON.stringify({ token_endpoint: `https://${request.headers.host}/oidc/token` }));
    if (request.url === '/oidc/token') return refreshTokens(request, response);
    if (!request.url.startsWith(`${PATH_PREFIX}/`)) return response.writeHead(404).end();
    const isBasic = request.headers.authorization === formatBasic('basic', PASSWORD);
    const authorization = isBasic ? `Bearer ${issueToken('basic', []).token}` : undefined;
    return forwardRequest(request, response, request.url.slice(PATH_PREFIX.length), authorization);
  }

  const { cert, key } = authority.server;
  return {
    routes,
    provider,
    httpAddress: await listen(createHttpServer(handlePlainRequest).on('connect', createConnectHandler('http'))),
    httpsAddress: await listen(
      createHttpsServer({ cert, key }, handleGatewayRequest).on('connect', createConnectHandler('https')),
    ),
    socksAddress: await listen(createTcpServer((socket) => handleSocksConnection(socket).catch(() => {}))),
    close() {
      for (const server of servers) server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
