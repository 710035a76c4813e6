import { isIP, type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { type ConnectionOptions, checkServerIdentity, getCACertificates } from 'node:tls';
import { Agent, buildConnector, type Dispatcher, ProxyAgent } from 'undici';
import { SECOND_MS } from '../../api/duration.ts';
import type { Credentials, Endpoint } from './config.ts';
import { getHost } from './proxy.ts';

const SOCKS_PORT = 1080;
const SOCKS_TIMEOUT_MS = 10 * SECOND_MS;

function createTlsOptions(endpoint: Endpoint, { cert, key }: Credentials) {
  const { certificateAuthority, insecureSkipTlsVerify, tlsServerName } = endpoint;
  return {
    ca: certificateAuthority ?? [...getCACertificates('default'), ...getCACertificates('system')],
    // As in Go, an intermediate certificate can be the trust anchor.
    allowPartialTrustChain: true,
    rejectUnauthorized: !insecureSkipTlsVerify,
    cert,
    key,
    ...(tlsServerName && {
      // SNI cannot carry an IP address.
      servername: isIP(tlsServerName) ? undefined : tlsServerName,
      checkServerIdentity: (_, certificate) => checkServerIdentity(tlsServerName, certificate),
    }),
  } satisfies ConnectionOptions;
}

/** The proxy resolves the server's name. */
async function openSocksTunnel(proxyUrl: URL, server: URL): Promise<Socket> {
  const { SocksClient } = (await import('socks')).default;
  const { socket } = await SocksClient.createConnection({
    command: 'connect',
    timeout: SOCKS_TIMEOUT_MS,
    set_tcp_nodelay: true,
    destination: { host: getHost(server), port: Number(server.port || (server.protocol === 'https:' ? 443 : 80)) },
    proxy: {
      type: 5,
      host: getHost(proxyUrl),
      port: Number(proxyUrl.port || SOCKS_PORT),
      userId: unescape(proxyUrl.username),
      password: unescape(proxyUrl.password),
    },
  });
  return socket;
}

/** Creates the undici dispatcher for an endpoint and a client certificate. */
export function createDispatcher(endpoint: Endpoint, credentials: Credentials = {}): Dispatcher {
  const { proxyUrl, server } = endpoint;
  const tlsOptions = createTlsOptions(endpoint, credentials);
  if (!proxyUrl) return new Agent({ connect: tlsOptions });
  // client-go verifies an HTTPS proxy with the cluster's TLS settings too.
  if (proxyUrl.protocol.startsWith('http'))
    return new ProxyAgent({ uri: proxyUrl.href, requestTls: tlsOptions, proxyTls: { ...tlsOptions, allowH2: false } });

  // undici's SOCKS agent is experimental, has no HTTP/2, and fails for a server that is an IP address.
  const startTls = buildConnector(tlsOptions);
  return new Agent({
    connect(options, callback) {
      openSocksTunnel(proxyUrl, new URL(server))
        .then((httpSocket) =>
          options.protocol === 'https:' ? startTls({ ...options, httpSocket }, callback) : callback(null, httpSocket),
        )
        .catch((error: Error) => callback(error, null));
    },
  });
}
