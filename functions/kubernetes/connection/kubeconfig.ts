import { existsSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { basename, delimiter, dirname, join, resolve } from 'node:path';
import { pickBy } from 'es-toolkit';
import { InvalidInputError } from '../../api/errors.ts';
import { clusterProblems } from '../../messages/problems/cluster.ts';
import type { ConnectionConfig } from './config.ts';
import { createConnectionConfig, type SelectedEntries } from './kubeconfig-entries.ts';
import {
  createEntryNotFoundError,
  findEntry,
  type KubeconfigFile,
  parseKubeconfigFile,
  readKubeconfigFile,
} from './kubeconfig-file.ts';
import { type Cluster, clusterSchema, contextSchema, type User, userSchema } from './kubeconfig-schema.ts';

/** kubectl's connection flags. An absent flag has no key, or the value undefined. */
export interface KubeconfigOverrides {
  kubeconfig?: string;
  context?: string;
  cluster?: string;
  user?: string;
  clusterFields?: Cluster;
  userFields?: User;
}

const SERVICE_ACCOUNT_DIRECTORY = '/var/run/secrets/kubernetes.io/serviceaccount';
const PATH_FIELDS = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'] as const;

/** A path is relative to the file that has the entry. So is an exec plugin's command, if it has a directory. */
function resolvePaths<Entry extends Cluster & User>(entry?: { source: string; value: Entry }): Partial<Entry> {
  if (!entry) return {};
  const { source, value } = entry;
  const resolved = { ...value };
  for (const field of PATH_FIELDS) if (value[field]) resolved[field] = resolve(dirname(source), value[field]);
  if (value.exec && value.exec.command !== basename(value.exec.command))
    resolved.exec = { ...value.exec, command: resolve(dirname(source), value.exec.command) };
  return resolved;
}

/** A flag also replaces the fields that would contradict it. */
function overrideCluster(cluster: Cluster, flags: Cluster): Cluster {
  const replacesTrust = flags['certificate-authority'] || flags['insecure-skip-tls-verify'];
  return {
    ...cluster,
    ...(flags.server && { 'tls-server-name': undefined }),
    ...(replacesTrust && {
      'certificate-authority': undefined,
      'certificate-authority-data': undefined,
      'insecure-skip-tls-verify': undefined,
    }),
    ...pickBy(flags, Boolean),
  };
}

function selectEntries(files: KubeconfigFile[], overrides: KubeconfigOverrides): SelectedEntries {
  const { clusterFields = {}, userFields = {} } = overrides;
  const contextName = overrides.context ?? files.map(({ content }) => content['current-context']).find(Boolean);
  const context = findEntry(files, 'context', contextSchema, contextName)?.value;
  if (!context && (contextName || !(overrides.cluster || clusterFields.server)))
    throw createEntryNotFoundError(files, 'context', contextName);

  const clusterName = overrides.cluster ?? context?.cluster;
  const cluster = findEntry(files, 'cluster', clusterSchema, clusterName);
  if (!cluster && (overrides.cluster || !clusterFields.server))
    throw createEntryNotFoundError(files, 'cluster', clusterName);

  const userName = overrides.user ?? context?.user;
  const user = findEntry(files, 'user', userSchema, userName);
  const selectedCluster = overrideCluster(resolvePaths(cluster), clusterFields);
  const hasCredentialFlag = userFields.token || userFields.username || userFields['client-certificate'];
  const needsUser = userName && !hasCredentialFlag && selectedCluster.server?.startsWith('https:');
  if (!user && (overrides.user || needsUser)) throw createEntryNotFoundError(files, 'user', userName);
  return {
    cluster: selectedCluster,
    user: { ...resolvePaths(user), ...pickBy(userFields, Boolean) },
    userOrigin: user && userName ? { path: user.source, name: userName } : undefined,
  };
}

/** The kubeconfig of a pod, or undefined outside a cluster. `token` replaces the service account's. */
function createInClusterFile(env: NodeJS.ProcessEnv, directory: string, token?: string): KubeconfigFile | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  const source = join(directory, 'token');
  if (!host || !port || !existsSync(source)) return undefined;
  const name = 'in-cluster';
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  return {
    source,
    content: {
      'current-context': name,
      contexts: [{ name, context: { cluster: name, user: name } }],
      clusters: [{ name, cluster: { server, 'certificate-authority': 'ca.crt' } }],
      users: [{ name, user: token ? { token } : { tokenFile: 'token' } }],
    },
  };
}

/** Finds the kubeconfig as kubectl does, but never falls back to localhost:8080. */
export function loadKubeconfig(
  overrides: KubeconfigOverrides,
  env: NodeJS.ProcessEnv = process.env,
  serviceAccountDirectory = SERVICE_ACCOUNT_DIRECTORY,
): ConnectionConfig {
  const { kubeconfig, clusterFields, userFields } = overrides;
  const namedPaths = kubeconfig ? [kubeconfig] : (env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? []);
  const paths = namedPaths.length > 0 ? namedPaths : [join(env.HOME || homedir(), '.kube', 'config')];
  const files = paths.filter((path) => existsSync(path)).map(readKubeconfigFile);
  // A misspelled path must not select the cluster that this process runs in.
  const isNamedFileMissing = namedPaths.length > 0 && files.length === 0;
  const selectsCluster =
    overrides.cluster || clusterFields?.server || files.some(({ content }) => content['current-context']);
  const inClusterFile =
    selectsCluster || isNamedFileMissing
      ? undefined
      : createInClusterFile(env, serviceAccountDirectory, userFields?.token);
  if (inClusterFile) files.push(inClusterFile);
  if (files.length === 0 && (kubeconfig || !clusterFields?.server))
    throw new InvalidInputError(clusterProblems.KubeconfigNotFound(paths));
  return createConnectionConfig(selectEntries(files, overrides), env);
}

/** Parses the kubeconfig of a secret. It must be self-contained, because a Lambda function has no plugins or files. */
export function parseKubeconfig(text: string): ConnectionConfig {
  const { cluster, user } = selectEntries([parseKubeconfigFile(text, 'the secret')], {});
  const fields = { ...cluster, ...user };
  if (user.exec || user['auth-provider'] || PATH_FIELDS.some((field) => fields[field]))
    throw new InvalidInputError(clusterProblems.KubeconfigNotSelfContained());
  // kubectl refuses the two fields together, but a stored secret may have both.
  if (cluster['insecure-skip-tls-verify']) cluster['certificate-authority-data'] = undefined;
  return createConnectionConfig({ cluster, user }, process.env);
}
