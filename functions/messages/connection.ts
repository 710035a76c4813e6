/** Why credentials could not be loaded. Each is the `details` of the reason Unauthorized. */
export const CREDENTIAL_FAILURES = {
  pluginNeedsTerminal: (command: string) =>
    `the exec plugin ${command} has interactiveMode Always, and stdin is not a terminal`,
  pluginNotStarted: (command: string, code?: string, installHint?: string) =>
    code === 'ENOENT'
      ? `the exec plugin ${command} was not found${installHint ? `: ${installHint.trim()}` : ''}`
      : `the exec plugin ${command} cannot be started (${code})`,
  pluginFailed: (command: string, exitStatus: number | string | null) =>
    `the exec plugin ${command} exited with ${exitStatus}`,
  invalidPluginOutput: (command: string, field?: string) =>
    `the exec plugin ${command} printed no ExecCredential${field ? ` with a valid ${field}` : ''}`,
  pluginVersionMismatch: (command: string, apiVersion: string) =>
    `the exec plugin ${command} printed another apiVersion than the configured ${apiVersion}`,
  incompletePluginOutput: (command: string) =>
    `the exec plugin ${command} must print a token, or both clientCertificateData and clientKeyData`,
  providerRemoved: (user: string, path: string) => `user ${user} in ${path} no longer has an auth-provider`,
  providerFailed: (url: string, statusCode: number) =>
    `the id-token cannot be refreshed, because the response of ${url} (status ${statusCode}) is not usable`,
  noRefreshToken: 'the auth-provider has no valid id-token, and no refresh-token',
};

export const describeProxyRoute = (server: string, proxyHost: string) => `${server} through the proxy ${proxyHost}`;
