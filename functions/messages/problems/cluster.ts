import { defineProblems } from '../../api/errors.ts';

export const clusterProblems = defineProblems({
  ClusterNotFound: (cluster: string) => ({
    message: `EKS has no cluster ${cluster}`,
    remedy: 'check the name, the account and the Region',
  }),
  ClusterNotActive: (cluster: string) => ({
    message: `cluster ${cluster} has no endpoint yet`,
    remedy: 'wait until its status is ACTIVE',
  }),
  InvalidKubeconfig: (source: string, cause: string) => ({
    message: `${source} is not a kubeconfig: ${cause}`,
    remedy: 'check it with `kubectl config view`',
  }),
  KubeconfigSyntax: (source: string, code: string, line?: number) => ({
    message: `${source} is not a kubeconfig: invalid YAML on line ${line} (${code})`,
    remedy: 'check it with `kubectl config view`',
  }),
  DuplicateKubeconfigEntry: (source: string, kind: string, name: string) => ({
    message: `${source} defines the ${kind} "${name}" more than once`,
    remedy: 'remove or rename all but one',
  }),
  UnreadableFile: (setting: string, path: string, code?: string) => ({
    message: `cannot read ${setting} ${path} (${code})`,
    remedy: 'correct the path or its permissions',
  }),
  EmptyTokenFile: (path: string) => ({
    message: `tokenFile ${path} is empty`,
    remedy: 'write the token to it, or correct the path',
  }),
  ConflictingConnectionFields: (field: string, otherField: string) => ({
    message: `the kubeconfig and the flags set both ${field} and ${otherField}`,
    remedy: 'remove one of them',
  }),
  MissingConnectionField: (field: string, requiredFields: string[]) => ({
    message: `${field} is set without ${requiredFields.join(' or ')}`,
    remedy: `set it in the kubeconfig, or pass --${requiredFields[0]}`,
  }),
  InvalidServerUrl: () => ({
    message: "the cluster's server is missing, or is not an http or https URL",
    remedy: 'correct it in the kubeconfig, or pass --server https://HOST:PORT',
  }),
  InvalidProxyUrl: (setting: string) => ({
    message: `${setting} is not an http, https or socks5 URL`,
    remedy: 'write it as http://HOST:PORT, and percent-encode a user name or password',
  }),
  InvalidCertificateAuthority: () => ({
    message: "the cluster's certificate authority contains no PEM certificate",
    remedy: 'correct certificate-authority or certificate-authority-data',
  }),
  InvalidClientCertificate: (cause: string) => ({
    message: `the client certificate and key are not a PEM key pair: ${cause}`,
    remedy: 'correct client-certificate and client-key',
  }),
  KubeconfigEntryNotFound: (kind: string, name: string, knownNames: string[]) => ({
    message: name ? `the kubeconfig has no ${kind} "${name}"` : `the kubeconfig has no current ${kind}`,
    remedy: `pass --${kind} with one of: ${knownNames.join(', ') || '(it has none)'}`,
  }),
  KubeconfigNotFound: (paths: string[]) => ({
    message: `no kubeconfig at ${paths.join(' or ')}`,
    remedy: 'pass --kubeconfig FILE, set KUBECONFIG, or use --stack NAME',
  }),
  KubeconfigNotSelfContained: () => ({
    message: 'the kubeconfig in the secret refers to an exec plugin or a file',
    remedy: 'store one with a token or a client certificate, made with `kubectl config view --minify --flatten`',
  }),
});
