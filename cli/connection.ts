import { camelCase, groupBy, mapValues, pickBy } from 'es-toolkit';
import * as z from 'zod';
import { InvalidInputError } from '../functions/api/errors.ts';
import { createDurationSchema } from '../functions/api/options.ts';
import { convertToMs } from '../functions/api/policy.ts';
import { parseOptions } from '../functions/api/validation.ts';
import type { KubeconfigOverrides } from '../functions/kubernetes/connection/kubeconfig.ts';
import { flagProblems } from '../functions/messages/problems/cli.ts';
import { clock } from './clock.ts';
import { type Flags, UNSUPPORTED_FLAGS } from './flags.ts';
import { yieldTerminal } from './printers/screen.ts';
import { parseBoolean } from './request.ts';

/** A flag with one of these values only repeats kubectl's default. */
const DEFAULT_VALUES: Flags[string][] = [undefined, '', 'false', 'none'];

export const getRegion = (flags: Flags) => (typeof flags.region === 'string' ? flags.region : undefined);

function parseUserExtra(pairs: string[]): Record<string, string[]> {
  const entries = pairs.map((pair) => {
    const [, key, value = ''] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
    if (!key) throw new InvalidInputError(flagProblems.InvalidUserExtra(pair));
    return { key, value };
  });
  return mapValues(
    groupBy(entries, ({ key }) => key),
    (group) => group.map(({ value }) => value),
  );
}

/** An empty value is an absent flag, as in kubectl. Except for `as-groups`, each field has its flag's name. */
function parseOverrides(flags: Flags) {
  const pickText = (...names: string[]) =>
    pickBy(Object.fromEntries(names.map((name) => [name, flags[camelCase(name)] as string])), Boolean);
  const { asGroup, asUserExtra } = flags as Record<string, string[] | undefined>;
  return {
    ...pickText('kubeconfig', 'context', 'cluster', 'user'),
    clusterFields: {
      ...pickText('server', 'certificate-authority', 'tls-server-name'),
      'insecure-skip-tls-verify': parseBoolean('insecure-skip-tls-verify', flags.insecureSkipTlsVerify),
      'disable-compression': parseBoolean('disable-compression', flags.disableCompression),
    },
    userFields: {
      ...pickText('client-certificate', 'client-key', 'token', 'username', 'password', 'as', 'as-uid'),
      'as-groups': asGroup || undefined,
      'as-user-extra': asUserExtra ? parseUserExtra(asUserExtra) : undefined,
    },
  } satisfies KubeconfigOverrides;
}

/** Rejects flags that would otherwise be ignored, which could send the command to the wrong cluster. */
export function validateConnectionFlags(flags: Flags): void {
  for (const { name, remedy } of UNSUPPORTED_FLAGS)
    if (!DEFAULT_VALUES.includes(flags[camelCase(name)]))
      throw new InvalidInputError(flagProblems.UnsupportedFlag(name, remedy));
  if (flags.stack === '') throw new InvalidInputError(flagProblems.EmptyStack());
  const { clusterFields, userFields, ...names } = parseOverrides(flags);
  const { 'as-groups': groups, ...fields } = {
    ...names,
    ...clusterFields,
    ...userFields,
    'disable-compression': false,
  };
  const [kubeconfigFlag] = Object.keys(pickBy({ ...fields, 'as-group': groups }, Boolean));
  if (flags.stack && kubeconfigFlag) throw new InvalidInputError(flagProblems.ConflictingCluster(kubeconfigFlag));
}

/** Opens one connection to the cluster that the kubeconfig and the flags select. */
export async function connectToCluster(flags: Flags) {
  const [{ openConnection }, { loadKubeconfig }] = await Promise.all([
    import('../functions/kubernetes/client.ts'),
    import('../functions/kubernetes/connection/kubeconfig.ts'),
  ]);
  const { chunkSize = '0', requestTimeout = '0' } = flags as Record<string, string | undefined>;
  // kubectl reads a bare number in this flag as seconds.
  const timeout = requestTimeout.replace(/^\d+$/, '$&s');
  return openConnection(loadKubeconfig(parseOverrides(flags)), {
    yieldTerminal,
    onServerDate: clock.synchronize,
    pageSize: parseOptions(z.coerce.number().int().min(0), chunkSize, () => '--chunk-size') || undefined,
    requestTimeoutMs:
      convertToMs(parseOptions(createDurationSchema(), timeout, () => '--request-timeout')) || undefined,
  });
}

export const connectToStack = async (flags: Flags) =>
  (await import('./deployed-stack.ts')).findDeployedStack(String(flags.stack), getRegion(flags));
