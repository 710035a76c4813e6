import { CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { getClientConfig, ignoreAwsError } from './sdk.ts';

/** Resolves to undefined if the stack does not exist, which the API reports as a ValidationError. */
export async function getStackOutputs(StackName: string, region?: string) {
  const response = await new CloudFormationClient(getClientConfig(region))
    .send(new DescribeStacksCommand({ StackName }))
    .catch(ignoreAwsError('ValidationError'));
  return response && (response.Stacks?.[0]?.Outputs ?? []);
}
