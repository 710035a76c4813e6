// moto stores the secrets. IAM needs their full ARNs, which end in a random suffix.
import { formatArn } from './account.ts';
import { buildTaggedTarget } from './iam.ts';

export const createSecretsManagerApi = (cloud) => ({
  GetSecretValue: {
    async targets({ SecretId }) {
      const missing = {
        ARN: SecretId.startsWith('arn:') ? SecretId : formatArn('secretsmanager', `secret:${SecretId}-absent`),
      };
      const { ARN, Tags = [] } = await cloud.moto
        .callJson('secretsmanager', 'secretsmanager.DescribeSecret', { SecretId })
        .catch((error) => (error.name === 'ResourceNotFoundException' ? missing : Promise.reject(error)));
      return [buildTaggedTarget('secretsmanager', ARN, Object.fromEntries(Tags.map(({ Key, Value }) => [Key, Value])))];
    },
  },
});
