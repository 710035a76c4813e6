import { BlockList, isIP } from 'node:net';
import { domainToASCII } from 'node:url';
import { InvalidInputError } from '../../api/errors.ts';
import { clusterProblems } from '../../messages/problems/cluster.ts';

// The rules of Go's httpproxy package. undici's EnvHttpProxyAgent has no CIDR ranges, and proxies loopback hosts.

const PROXY_PROTOCOLS = ['http:', 'https:', 'socks5:', 'socks5h:'];
const LOOPBACK_RANGES = ['127.0.0.0/8', '::1'];

export const getHost = (url: URL) => url.hostname.replace(/^\[(.*)\]$/, '$1');
const getFamily = (address: string) => (isIP(address) === 6 ? 'ipv6' : 'ipv4');

/** `range` is an IP address or a CIDR range. Any other text matches nothing. */
function isInRange(host: string, range: string): boolean {
  const [, address = '', prefix] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? [];
  const bitCount = isIP(address) === 6 ? 128 : 32;
  const prefixLength = Number(prefix ?? bitCount);
  if (!isIP(host) || !isIP(address) || prefixLength > bitCount) return false;
  const ranges = new BlockList();
  ranges.addSubnet(address, prefixLength, getFamily(address));
  return ranges.check(host, getFamily(host));
}

function matchesNoProxyEntry(host: string, port: string, entry: string): boolean {
  if (entry === '*') return true;
  const [, entryHost = entry, entryPort] = /^\[(.+)\]:(\d*)$/.exec(entry) ?? /^([^:]+):(\d*)$/.exec(entry) ?? [];
  if (entryPort && entryPort !== port) return false;
  if (isIP(host)) return isInRange(host, entryHost);
  // `example.com` matches itself and its subdomains, and `.example.com` or `*.example.com` only the subdomains.
  const name = entryHost.replace(/^\*?\./, '');
  const domain = domainToASCII(name);
  return domain !== '' && (host.endsWith(`.${domain}`) || (host === domain && name === entryHost));
}

/** `source` names the setting. The value is never quoted, because it may contain a password. */
export function parseProxyUrl(text: string, source: string): URL {
  const url = URL.parse(text);
  if (url?.hostname && PROXY_PROTOCOLS.includes(url.protocol)) return url;
  throw new InvalidInputError(clusterProblems.InvalidProxyUrl(source));
}

/** The proxy that the environment variables select for `server`. Upper-case names take precedence. */
export function getEnvironmentProxy(server: string, env: NodeJS.ProcessEnv = process.env): URL | undefined {
  const getVariable = (name: string) => (env[name] || env[name.toLowerCase()])?.trim() ?? '';
  const url = new URL(server);
  const [variable, defaultPort] = url.protocol === 'https:' ? ['HTTPS_PROXY', '443'] : ['HTTP_PROXY', '80'];
  const proxy = getVariable(variable);
  if (!proxy) return undefined;
  const entries = [...LOOPBACK_RANGES, ...getVariable('NO_PROXY').toLowerCase().split(',')];
  const isExcluded =
    url.hostname === 'localhost' ||
    entries.some((entry) => matchesNoProxyEntry(getHost(url), url.port || defaultPort, entry.trim()));
  return isExcluded ? undefined : parseProxyUrl(proxy.includes('://') ? proxy : `http://${proxy}`, variable);
}
