import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { getClientConfig } from './sdk.ts';

const client = new SecretsManagerClient(getClientConfig());

/** Not cached, so that a rotated secret takes effect in the next task. */
export async function readSecret(SecretId: string): Promise<string> {
  const { SecretString, SecretBinary } = await client.send(new GetSecretValueCommand({ SecretId }));
  return SecretString ?? new TextDecoder().decode(SecretBinary);
}
