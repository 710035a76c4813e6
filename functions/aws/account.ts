import { AutoScalingClient } from '@aws-sdk/client-auto-scaling';
import { EC2Client } from '@aws-sdk/client-ec2';
import { createAutoScalingApi } from './auto-scaling.ts';
import { createEc2Api } from './ec2.ts';
import { getClientConfig } from './sdk.ts';

/** The EC2 and Auto Scaling APIs of one Region. */
export const createAccountApi = (region?: string) => ({
  ...createEc2Api(new EC2Client(getClientConfig(region))),
  ...createAutoScalingApi(new AutoScalingClient(getClientConfig(region))),
});

export type AccountApi = ReturnType<typeof createAccountApi>;
