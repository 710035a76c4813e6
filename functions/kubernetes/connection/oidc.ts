import { writeFileSync } from 'node:fs';
import { attempt } from 'es-toolkit';
import type { Dispatcher } from 'undici';
import * as z from 'zod';
import { systemClock } from '../../api/clock.ts';
import { SECOND_MS } from '../../api/duration.ts';
import { CREDENTIAL_FAILURES } from '../../messages/connection.ts';
import type { CredentialsLoader } from './config.ts';
import { createDispatcher } from './dispatcher.ts';
import { findEntry, parseYamlDocument, readKubeconfigFile, readTextFile } from './kubeconfig-file.ts';
import { type OidcConfig, userSchema } from './kubeconfig-schema.ts';
import { getEnvironmentProxy } from './proxy.ts';
import { formatBasicAuthorization } from './static-credentials.ts';

// kubectl's `oidc` auth provider. The library's sends no client secret, and does not store a rotated refresh token.

const EXPIRY_MARGIN_MS = 10 * SECOND_MS;
const REFRESH_TIMEOUT_MS = 30 * SECOND_MS;

const discoverySchema = z.object({ token_endpoint: z.url() });
const tokensSchema = z.object({ id_token: z.string().min(1), refresh_token: z.string().nullish() });

/** The kubeconfig file that defines a user. */
export interface UserOrigin {
  path: string;
  name: string;
}

/** The time from which a token is refreshed, or 0 if it is not a JWT. */
function getRefreshTime(idToken = ''): number {
  const payload = Buffer.from(idToken.split('.')[1] ?? '', 'base64url').toString();
  const [, claims] = attempt<{ exp?: number }, Error>(() => JSON.parse(payload));
  return claims?.exp ? claims.exp * SECOND_MS - EXPIRY_MARGIN_MS : 0;
}

function readProvider({ path, name }: UserOrigin) {
  const entry = findEntry([readKubeconfigFile(path)], 'user', userSchema, name);
  const config = entry?.value['auth-provider']?.config;
  if (!entry || !config) throw new Error(CREDENTIAL_FAILURES.providerRemoved(name, path));
  return { config, configPath: [...entry.path, 'auth-provider', 'config'] };
}

async function requestTokens(config: OidcConfig, refreshToken: string, env: NodeJS.ProcessEnv, signal: AbortSignal) {
  const {
    'client-id': clientId,
    'client-secret': clientSecret = '',
    'idp-certificate-authority': authorityPath,
  } = config;
  const certificateAuthority =
    config['idp-certificate-authority-data'] ??
    (authorityPath && readTextFile(authorityPath, 'idp-certificate-authority'));

  async function requestJson<Body>(
    server: string,
    schema: z.ZodType<Body>,
    options: Partial<Dispatcher.RequestOptions>,
  ) {
    const { origin, pathname, search } = new URL(server);
    const dispatcher = createDispatcher({ server, certificateAuthority, proxyUrl: getEnvironmentProxy(server, env) });
    try {
      const response = await dispatcher.request({ method: 'GET', ...options, origin, path: pathname + search, signal });
      const { data } = schema.safeParse(await response.body.json().catch(() => undefined));
      if (!data) throw new Error(CREDENTIAL_FAILURES.providerFailed(origin + pathname, response.statusCode));
      return data;
    } finally {
      await dispatcher.destroy();
    }
  }

  const discoveryUrl = `${config['idp-issuer-url'].replace(/\/$/, '')}/.well-known/openid-configuration`;
  const { token_endpoint: tokenUrl } = await requestJson(discoveryUrl, discoverySchema, {});
  const postGrant = (authorization?: string, fields?: Record<string, string>) =>
    requestJson(tokenUrl, tokensSchema, {
      method: 'POST',
      headers: { 'content-type': 'application/x-www-form-urlencoded', authorization },
      body: new URLSearchParams({ grant_type: 'refresh_token', refresh_token: refreshToken, ...fields }).toString(),
    });
  // Providers expect the client's secret either in the header or in the form. Go's oauth2 tries them in this order.
  return postGrant(formatBasicAuthorization(encodeURIComponent(clientId), encodeURIComponent(clientSecret))).catch(() =>
    postGrant(undefined, { client_id: clientId, ...(clientSecret && { client_secret: clientSecret }) }),
  );
}

/** A refresh token may be valid only once, so kubectl and Spillway share the current tokens through the file. */
export const createOidcLoader =
  (origin: UserOrigin, env: NodeJS.ProcessEnv): CredentialsLoader =>
  async ({ signal }) => {
    const { config } = readProvider(origin);
    let idToken = config['id-token'];
    if (getRefreshTime(idToken) <= systemClock.now()) {
      const refreshToken = config['refresh-token'];
      if (!refreshToken) throw new Error(CREDENTIAL_FAILURES.noRefreshToken);
      const refreshSignal = AbortSignal.any([signal, AbortSignal.timeout(REFRESH_TIMEOUT_MS)]);
      const tokens = await requestTokens(config, refreshToken, env, refreshSignal);
      idToken = tokens.id_token;
      const { configPath } = readProvider(origin);
      const document = parseYamlDocument(readTextFile(origin.path, 'the kubeconfig'), origin.path);
      document.setIn([...configPath, 'id-token'], idToken);
      document.setIn([...configPath, 'refresh-token'], tokens.refresh_token || refreshToken);
      writeFileSync(origin.path, document.toString({ lineWidth: 0 }));
    }
    return { authorization: `Bearer ${idToken}`, expiresAt: getRefreshTime(idToken) };
  };
