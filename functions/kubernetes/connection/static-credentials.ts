import { createSecureContext } from 'node:tls';
import { systemClock } from '../../api/clock.ts';
import { MINUTE_MS } from '../../api/duration.ts';
import { getErrorMessage, InvalidInputError } from '../../api/errors.ts';
import { clusterProblems } from '../../messages/problems/cluster.ts';
import type { Credentials, CredentialsLoader } from './config.ts';
import { readTextFile } from './kubeconfig-file.ts';
import type { User } from './kubeconfig-schema.ts';

/** The kubelet replaces a projected token at least two minutes before it expires. */
const FILE_RELOAD_MS = MINUTE_MS;

export const formatBasicAuthorization = (username: string, password = '') =>
  `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;

/** `tokenFile` takes precedence over `token`. */
function readAuthorization({ token, tokenFile, username, password }: User): string | undefined {
  if (username) return formatBasicAuthorization(username, password);
  const bearerToken = (tokenFile ? readTextFile(tokenFile, 'tokenFile') : token)?.trim();
  if (tokenFile && !bearerToken) throw new InvalidInputError(clusterProblems.EmptyTokenFile(tokenFile));
  return bearerToken && `Bearer ${bearerToken}`;
}

function readCertificate(user: User): Pick<Credentials, 'cert' | 'key'> {
  const readPem = (field: 'client-certificate' | 'client-key') =>
    user[field] ? readTextFile(user[field], field) : user[`${field}-data`];
  if (!user['client-certificate'] && !user['client-certificate-data']) return {};
  const pair = { cert: readPem('client-certificate'), key: readPem('client-key') };
  try {
    // createSecureContext would ignore an empty value.
    createSecureContext({ cert: pair.cert || '\n', key: pair.key || '\n' });
  } catch (error) {
    throw new InvalidInputError(clusterProblems.InvalidClientCertificate(getErrorMessage(error)));
  }
  return pair;
}

/** Loads a token, a password or a client certificate. Throws InvalidInputError at once if they are unusable. */
export function createStaticLoader(user: User): CredentialsLoader {
  const readCredentials = () => ({ authorization: readAuthorization(user), ...readCertificate(user) });
  let credentials = readCredentials();
  return async () => {
    try {
      credentials = readCredentials();
    } catch {
      // During a rotation a file may be missing or empty, or the key may not match yet. The last values still apply.
    }
    return { ...credentials, expiresAt: systemClock.now() + FILE_RELOAD_MS };
  };
}
