import { unescape } from 'node:querystring';
import { InvalidInputError } from '../../api/errors.ts';
import { clusterProblems } from '../../messages/problems/cluster.ts';
import type { ConnectionConfig, CredentialsLoader, Endpoint } from './config.ts';
import { runExecPlugin } from './exec-plugin.ts';
import { readTextFile } from './kubeconfig-file.ts';
import type { Cluster, User } from './kubeconfig-schema.ts';
import { createOidcLoader, type UserOrigin } from './oidc.ts';
import { getEnvironmentProxy, parseProxyUrl } from './proxy.ts';
import { createStaticLoader } from './static-credentials.ts';

// Validates a cluster and a user as client-go does, and converts them to a connection's configuration.

/** The entries of the selected context, with the flags applied and with absolute paths. */
export interface SelectedEntries {
  cluster: Cluster;
  user: User;
  userOrigin?: UserOrigin;
}

type Field = keyof Cluster | keyof User;

const CONFLICTING_FIELDS: [Field, Field][] = [
  ['certificate-authority', 'certificate-authority-data'],
  ['certificate-authority', 'insecure-skip-tls-verify'],
  ['certificate-authority-data', 'insecure-skip-tls-verify'],
  ['client-certificate', 'client-certificate-data'],
  ['client-key', 'client-key-data'],
  ['token', 'username'],
  ['token', 'password'],
  ['tokenFile', 'username'],
  ['exec', 'auth-provider'],
];
/** The first field requires one of the others. */
const DEPENDENT_FIELDS: [Field, ...Field[]][] = [
  ['client-certificate', 'client-key', 'client-key-data'],
  ['client-certificate-data', 'client-key', 'client-key-data'],
  ['as-uid', 'as'],
  ['as-groups', 'as'],
  ['as-user-extra', 'as'],
];

function validateFields(fields: Cluster & User): void {
  const isSet = (field: Field) => {
    const value = fields[field];
    return typeof value === 'object' ? Object.keys(value).length > 0 : Boolean(value);
  };
  const conflict = CONFLICTING_FIELDS.find((pair) => pair.every(isSet));
  if (conflict) throw new InvalidInputError(clusterProblems.ConflictingConnectionFields(...conflict));
  for (const [field, ...required] of DEPENDENT_FIELDS)
    if (isSet(field) && !required.some(isSet))
      throw new InvalidInputError(clusterProblems.MissingConnectionField(field, required));
}

/** As in kubectl, a server without a scheme is plain HTTP. */
function parseServerUrl(server = ''): URL {
  const url = URL.parse(server.includes('://') ? server : `http://${server}`);
  if (url?.protocol === 'https:' || url?.protocol === 'http:') return url;
  throw new InvalidInputError(clusterProblems.InvalidServerUrl());
}

function createEndpoint(cluster: Cluster, url: URL, env: NodeJS.ProcessEnv): Endpoint {
  const { 'certificate-authority': authorityPath, 'proxy-url': proxyUrl } = cluster;
  const server = url.origin + url.pathname.replace(/\/+$/, '');
  const certificateAuthority = authorityPath
    ? readTextFile(authorityPath, 'certificate-authority')
    : cluster['certificate-authority-data'];
  if (certificateAuthority?.includes('-----BEGIN CERTIFICATE-----') === false)
    throw new InvalidInputError(clusterProblems.InvalidCertificateAuthority());
  return {
    server,
    certificateAuthority,
    insecureSkipTlsVerify: cluster['insecure-skip-tls-verify'],
    tlsServerName: cluster['tls-server-name'],
    proxyUrl: proxyUrl ? parseProxyUrl(proxyUrl, 'proxy-url') : getEnvironmentProxy(server, env),
  };
}

/** The API server decodes the key, which may have characters that a header's name cannot. */
const encodeExtraKey = (key: string) => encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29');

function listImpersonationHeaders(user: User): [string, string][] {
  const headers: [string, (string | undefined)[] | undefined][] = [
    ['user', [user.as]],
    ['uid', [user['as-uid']]],
    ['group', user['as-groups']],
    ...Object.entries(user['as-user-extra'] ?? {}).map(([key, values]): [string, typeof values] => [
      `extra-${encodeExtraKey(key)}`,
      values,
    ]),
  ];
  return headers.flatMap(([name, values = []]) =>
    values.filter((value) => value !== undefined).map((value): [string, string] => [`impersonate-${name}`, value]),
  );
}

function createCredentialsLoader(
  entries: SelectedEntries,
  endpoint: Endpoint,
  env: NodeJS.ProcessEnv,
): CredentialsLoader {
  const { cluster, user, userOrigin } = entries;
  // As in kubectl, credentials are never sent over plain HTTP.
  if (endpoint.server.startsWith('http:')) return async () => ({});
  const loadStatic = createStaticLoader(user);
  const { exec, 'auth-provider': authProvider } = user;
  const hasAuthorization = user.token || user.tokenFile || user.username;
  const hasCertificate = user['client-certificate'] || user['client-certificate-data'];
  if (exec && !hasAuthorization && !hasCertificate)
    return (request) => runExecPlugin(exec, { cluster, endpoint, env }, request);
  if (!authProvider || !userOrigin || hasAuthorization) return loadStatic;
  const loadOidc = createOidcLoader(userOrigin, env);
  return async (request) => ({ ...(await loadStatic(request)), ...(await loadOidc(request)) });
}

export function createConnectionConfig(entries: SelectedEntries, env: NodeJS.ProcessEnv): ConnectionConfig {
  const { cluster, user } = entries;
  validateFields({ ...cluster, ...user });
  const url = parseServerUrl(cluster.server);
  const endpoint = createEndpoint(cluster, url, env);
  // Go sends a URL's user and password instead of any other Authorization header.
  const urlUser = url.username && { username: unescape(url.username), password: unescape(url.password) };
  return {
    ...endpoint,
    impersonationHeaders: listImpersonationHeaders(user),
    loadCredentials: createCredentialsLoader({ ...entries, user: { ...user, ...urlUser } }, endpoint, env),
  };
}
