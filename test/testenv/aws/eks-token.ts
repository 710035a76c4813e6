// Verifies an EKS token as aws-iam-authenticator and STS do. The URL inside it is never contacted. The signature is
// recomputed without the SDK's signer, so that the same misuse of that signer cannot occur on both sides.
import { createHmac, hash } from 'node:crypto';
import { region } from './account.ts';

const LIFETIME_MS = 15 * 60_000;
const CLOCK_SKEW_MS = 5 * 60_000;
const STS_HOST = /^sts(?:\.([a-z]{2}-[a-z]+-\d))?\.amazonaws\.com$/;
const ALLOWED_KEY =
  /^(action|version|x-amz-(algorithm|credential|date|expires|security-token|signature|signedheaders))$/i;

const encodeRfc3986 = (text) =>
  encodeURIComponent(text).replace(/[!'()*]/g, (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`);
const computeHmac = (key, text) => createHmac('sha256', key).update(text).digest();

function computeSignature(url, clusterName, scope, secret) {
  const query = [...url.searchParams]
    .filter(([key]) => key !== 'X-Amz-Signature')
    .sort(([left], [right]) => (left < right ? -1 : 1))
    .map((pair) => pair.map(encodeRfc3986).join('='));
  const headers = `host:${url.host}\nx-k8s-aws-id:${clusterName}\n`;
  const request = ['GET', '/', query.join('&'), headers, 'host;x-k8s-aws-id', hash('sha256', '')].join('\n');
  const text = ['AWS4-HMAC-SHA256', url.searchParams.get('X-Amz-Date'), scope.join('/'), hash('sha256', request)];
  return computeHmac(scope.reduce(computeHmac, `AWS4${secret}`), text.join('\n')).toString('hex');
}

/** Returns the identity that signed `token` for `clusterName`, or undefined if the token is invalid. */
export function verifyToken(token, clusterName, getIdentity) {
  const encoded = token.length <= 4096 && /^k8s-aws-v1\.([\w-]+)$/.exec(token)?.[1];
  const url = encoded && URL.parse(Buffer.from(encoded, 'base64url').toString());
  const host = url && STS_HOST.exec(url.host);
  if (!host || url.protocol !== 'https:' || url.pathname !== '/') return;

  const keys = [...url.searchParams.keys()];
  if (!keys.every((key) => ALLOWED_KEY.test(key)) || new Set(keys).size < keys.length) return;
  const query = Object.fromEntries(url.searchParams);
  const date = query['X-Amz-Date'] ?? '';
  const ageMs =
    Date.now() - Date.parse(date.replace(/^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z$/, '$1-$2-$3T$4:$5:$6Z'));
  const expiresSeconds = Number(query['X-Amz-Expires']);
  const [accessKeyId, ...scope] = (query['X-Amz-Credential'] ?? '').split('/');
  const identity = getIdentity(accessKeyId);

  const isValid =
    identity &&
    query.Action === 'GetCallerIdentity' &&
    query.Version === '2011-06-15' &&
    query['X-Amz-Algorithm'] === 'AWS4-HMAC-SHA256' &&
    query['X-Amz-SignedHeaders'] === 'host;x-k8s-aws-id' &&
    query['X-Amz-Security-Token'] === identity.credentials.sessionToken &&
    expiresSeconds >= 0 &&
    expiresSeconds <= 900 &&
    ageMs <= LIFETIME_MS &&
    ageMs >= -CLOCK_SKEW_MS &&
    scope.join('/') === `${date.slice(0, 8)}/${host[1] ?? region}/sts/aws4_request` &&
    query['X-Amz-Signature'] === computeSignature(url, clusterName, scope, identity.credentials.secretAccessKey);
  return isValid ? identity : undefined;
}
