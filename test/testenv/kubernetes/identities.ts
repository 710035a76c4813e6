// The cluster's users and their kubeconfigs.
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

export function writeKubeconfig(directory, { server, caData, credentials }) {
  const path = join(directory, `${randomUUID()}.kubeconfig`);
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'testenv', cluster: { server, 'certificate-authority-data': caData } }],
    users: [{ name: 'testenv', user: credentials }],
    contexts: [{ name: 'testenv', context: { cluster: 'testenv', user: 'testenv' } }],
    'current-context': 'testenv',
  };
  writeFileSync(path, JSON.stringify(config), { mode: 0o600 });
  return path;
}

export function createIdentities({ directory, authority, endpoint, authenticate }) {
  const users = new Map();

  function issueToken(username, groups, token = randomUUID()) {
    users.set(token, { username, groups });
    return { token };
  }

  function issueCertificate(username, groups) {
    const { cert, key } = authority.client(username, groups);
    return { 'client-certificate-data': cert.toString('base64'), 'client-key-data': key.toString('base64') };
  }

  return {
    issueToken,
    getUsername: (token) => users.get(token)?.username,

    createKubeconfig({ user = 'spillway', groups = ['spillway'], server = endpoint, certificate = false } = {}) {
      const credentials = (certificate ? issueCertificate : issueToken)(user, groups);
      return writeKubeconfig(directory, { server, caData: authority.caData, credentials });
    },

    // The API server caches an accepted token for 10 s regardless of its flags. It never caches a rejection.
    async reviewToken({ apiVersion, kind, spec }) {
      const user = users.get(spec.token) ?? (await authenticate?.(spec.token));
      return { apiVersion, kind, status: { authenticated: Boolean(user), user } };
    },
  };
}
