import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { isatty } from 'node:tty';
import { attempt } from 'es-toolkit';
import { parse } from 'yaml';
import * as z from 'zod';
import { CREDENTIAL_FAILURES } from '../../messages/connection.ts';
import type { Credentials, CredentialsRequest, Endpoint } from './config.ts';
import type { Cluster, ExecConfig } from './kubeconfig-schema.ts';

// The library's exec authenticator hides the plugin's stderr, and lacks stdin and the cluster information.

const CLUSTER_EXTENSION_NAME = 'client.authentication.k8s.io/exec';

const outputSchema = z.object({
  apiVersion: z.string().nullish(),
  kind: z.literal('ExecCredential').nullish(),
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
  }),
});

interface PluginContext {
  cluster: Cluster;
  endpoint: Endpoint;
  env: NodeJS.ProcessEnv;
}

const createClusterInfo = ({ cluster, endpoint: { certificateAuthority } }: PluginContext) => ({
  server: cluster.server,
  'tls-server-name': cluster['tls-server-name'],
  'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'] || undefined,
  'certificate-authority-data': certificateAuthority && Buffer.from(certificateAuthority).toString('base64'),
  'proxy-url': cluster['proxy-url'],
  'disable-compression': cluster['disable-compression'] || undefined,
  config: cluster.extensions?.find((entry) => entry?.name === CLUSTER_EXTENSION_NAME)?.extension ?? null,
});

/** Resolves to the plugin's stdout. Its stderr is the user's, because it may show a URL or a device code. */
async function runCommand(exec: ExecConfig, context: PluginContext, signal: AbortSignal): Promise<string> {
  const { apiVersion, command, args = [], env = [], interactiveMode } = exec;
  const interactive = interactiveMode !== 'Never' && isatty(0);
  if (interactiveMode === 'Always' && !interactive) throw new Error(CREDENTIAL_FAILURES.pluginNeedsTerminal(command));
  const cluster = exec.provideClusterInfo ? createClusterInfo(context) : undefined;
  const child = spawn(command, args, {
    signal,
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    env: {
      ...context.env,
      ...Object.fromEntries(env.map(({ name, value = '' }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec: { cluster, interactive } }),
    },
  });
  const [stdout] = await Promise.all([text(child.stdout), once(child, 'close')]).catch(
    ({ code }: NodeJS.ErrnoException) => {
      throw new Error(CREDENTIAL_FAILURES.pluginNotStarted(command, code, exec.installHint));
    },
  );
  if (child.exitCode !== 0)
    throw new Error(CREDENTIAL_FAILURES.pluginFailed(command, child.exitCode ?? child.signalCode));
  return stdout;
}

/** client-go accepts JSON and YAML. An error never quotes `stdout`, which may contain a credential. */
function parseOutput({ command, apiVersion }: ExecConfig, stdout: string): Credentials {
  const output = outputSchema.safeParse(attempt(() => parse(stdout, { logLevel: 'error' }))[1]);
  if (!output.success)
    throw new Error(CREDENTIAL_FAILURES.invalidPluginOutput(command, output.error.issues[0]?.path.join('.')));
  if ((output.data.apiVersion ?? apiVersion) !== apiVersion)
    throw new Error(CREDENTIAL_FAILURES.pluginVersionMismatch(command, apiVersion));
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = output.data.status;
  if (!cert !== !key || !(token || cert)) throw new Error(CREDENTIAL_FAILURES.incompletePluginOutput(command));
  return {
    authorization: token ? `Bearer ${token.trim()}` : undefined,
    cert: cert || undefined,
    key: key || undefined,
    expiresAt: expirationTimestamp ? Date.parse(expirationTimestamp) : undefined,
  };
}

/** Runs a client-go credential plugin. */
export const runExecPlugin = async (exec: ExecConfig, context: PluginContext, request: CredentialsRequest) =>
  parseOutput(exec, await request.yieldTerminal(() => runCommand(exec, context, request.signal)));
