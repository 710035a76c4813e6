import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadKubeconfig, parseKubeconfig } from '../../../functions/kubernetes/connection/kubeconfig.ts';
import { createTempDirectory } from '../../testenv/processes.ts';

const AUTHORITY = '-----BEGIN CERTIFICATE-----';

describe('in a pod', () => {
  const directory = createTempDirectory('service-account');
  const env = { HOME: directory, KUBERNETES_SERVICE_HOST: 'fd00::1', KUBERNETES_SERVICE_PORT: '443' };
  const writeToken = (token) => writeFileSync(join(directory, 'token'), token);
  writeFileSync(join(directory, 'ca.crt'), AUTHORITY);
  writeToken('first');

  test('the token is read again, and the last one is kept while its file is empty', async () => {
    const { loadCredentials, ...config } = loadKubeconfig({}, env, directory);
    expect(config).toMatchObject({ server: 'https://[fd00::1]', certificateAuthority: AUTHORITY });

    writeToken('');
    expect(await loadCredentials()).toEqual({ authorization: 'Bearer first', expiresAt: expect.any(Number) });
    writeToken('second');
    expect(await loadCredentials()).toMatchObject({ authorization: 'Bearer second' });
  });

  test.each([
    [{ userFields: { token: 'flag' } }, 'Bearer flag'],
    [{ clusterFields: { server: 'https://example.com' } }, undefined],
  ])("the flags %j replace the service account's token", async (overrides, expected) => {
    expect((await loadKubeconfig(overrides, env, directory).loadCredentials()).authorization).toBe(expected);
  });

  test('a KUBECONFIG that does not exist is refused', () => {
    const KUBECONFIG = join(directory, 'missing');
    expect(() => loadKubeconfig({}, { ...env, KUBECONFIG }, directory)).toThrow('no kubeconfig at');
  });
});

describe("a secret's kubeconfig", () => {
  const formatKubeconfig = (user, cluster = {}) =>
    JSON.stringify({
      'current-context': 'a',
      contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
      clusters: [{ name: 'a', cluster: { server: 'https://example.com', ...cluster } }],
      users: [{ name: 'a', user }],
    });

  test.each([{ tokenFile: 'token' }, { exec: { apiVersion: 'client.authentication.k8s.io/v1', command: 'aws' } }])(
    'cannot have the user %j',
    (user) => {
      expect(() => parseKubeconfig(formatKubeconfig(user))).toThrow('refers to an exec plugin or a file');
    },
  );

  test('can have both an authority and insecure-skip-tls-verify', () => {
    const cluster = { 'certificate-authority-data': btoa(AUTHORITY), 'insecure-skip-tls-verify': true };
    expect(parseKubeconfig(formatKubeconfig({ token: 't' }, cluster)).insecureSkipTlsVerify).toBe(true);
  });
});
