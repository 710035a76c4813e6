// Writes kubeconfigs and exec plugins for the tests of connections.
import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { stringify } from 'yaml';
import { startGateways } from '../testenv/kubernetes/gateways.ts';
import { createTempDirectory } from '../testenv/processes.ts';

export const EXEC_V1 = 'client.authentication.k8s.io/v1';
export const EXEC_V1BETA1 = 'client.authentication.k8s.io/v1beta1';

export function useConnectionFixture(env) {
  const directory = createTempDirectory('connections');
  const gateways = {};
  beforeAll(async () => {
    Object.assign(gateways, await startGateways(env.cluster));
  });
  afterAll(() => gateways.close?.());

  /** An object is written as YAML. Returns the file's path. */
  function writeFile(contents, name = randomUUID()) {
    const isText = typeof contents === 'string' || Buffer.isBuffer(contents);
    writeFileSync(join(directory, name), isText ? contents : stringify(contents), { mode: 0o700 });
    return join(directory, name);
  }
  const issueToken = (username, groups = []) => env.cluster.issueToken(username, groups).token;

  return {
    gateways,
    writeFile,
    issueToken,
    readFile: (name) => readFileSync(join(directory, name), 'utf8'),

    /** By default the user is `alice`, with a token. */
    buildKubeconfig: ({ cluster = {}, user = { token: issueToken('alice') }, ...topLevel } = {}) => ({
      'current-context': 'main',
      contexts: [{ name: 'main', context: { cluster: 'main', user: 'main' } }],
      clusters: [
        {
          name: 'main',
          cluster: { server: env.cluster.endpoint, 'certificate-authority-data': env.cluster.caData, ...cluster },
        },
      ],
      users: [{ name: 'main', user }],
      ...topLevel,
    }),

    /** A user whose exec plugin is the shell script `script`, with a path relative to the kubeconfig. */
    buildExecUser(script, fields = {}) {
      const name = randomUUID();
      writeFile(`#!/bin/sh\ncd "$(dirname "$0")"\n${script}\n`, name);
      return { exec: { apiVersion: EXEC_V1, command: `./${name}`, interactiveMode: 'IfAvailable', ...fields } };
    },
  };
}

export const formatExecCredential = (status, apiVersion = EXEC_V1) =>
  JSON.stringify({ apiVersion, kind: 'ExecCredential', status });
/** A shell command that prints an ExecCredential, and expands the variables in it. */
export const formatPrintCommand = (status, apiVersion?) =>
  `cat <<END\n${formatExecCredential(status, apiVersion)}\nEND`;
