import { Hash } from '@smithy/hash-node';
import { SignatureV4, type SignatureV4Init } from '@smithy/signature-v4';
import type { ClusterEndpoint } from '../../api/drain-state.ts';
import type { ConnectionConfig } from './config.ts';

interface TokenOptions {
  cluster: string;
  region: string;
  /** The partition's DNS suffix, such as amazonaws.com. */
  urlSuffix: string;
  credentials: SignatureV4Init['credentials'];
}

/** The token is a presigned GetCallerIdentity URL. Signing makes no network call, so the function needs no NAT. */
async function createEksToken({ cluster, region, urlSuffix, credentials }: TokenOptions): Promise<string> {
  const hostname = `sts.${region}.${urlSuffix}`;
  const signer = new SignatureV4({ service: 'sts', region, credentials, sha256: Hash.bind(null, 'sha256') });
  const { query } = await signer.presign(
    {
      method: 'GET',
      protocol: 'https:',
      hostname,
      path: '/',
      query: { Action: 'GetCallerIdentity', Version: '2011-06-15' },
      headers: { host: hostname, 'x-k8s-aws-id': cluster },
    },
    { expiresIn: 60 },
  );
  const url = `https://${hostname}/?${new URLSearchParams(query as Record<string, string>).toString()}`;
  return `k8s-aws-v1.${Buffer.from(url).toString('base64url')}`;
}

export const createEksConfig = (endpoint: ClusterEndpoint, options: TokenOptions): ConnectionConfig => ({
  server: endpoint.server.replace(/\/$/, ''),
  certificateAuthority:
    endpoint.certificateAuthority && Buffer.from(endpoint.certificateAuthority, 'base64').toString(),
  loadCredentials: async () => ({ authorization: `Bearer ${await createEksToken(options)}` }),
});
