import { DescribeClusterCommand, EKSClient } from '@aws-sdk/client-eks';
import type { ClusterEndpoint } from '../api/drain-state.ts';
import { ClusterGoneError, ClusterNotActiveError } from '../api/errors.ts';
import { clusterProblems } from '../messages/problems/cluster.ts';
import { getClientConfig, ignoreAwsError } from './sdk.ts';

export function createEksApi() {
  const client = new EKSClient(getClientConfig());
  return {
    async getClusterEndpoint(name: string): Promise<ClusterEndpoint> {
      const response = await client
        .send(new DescribeClusterCommand({ name }))
        .catch(ignoreAwsError('ResourceNotFoundException'));
      if (!response) throw new ClusterGoneError(clusterProblems.ClusterNotFound(name));
      const { endpoint, certificateAuthority } = response.cluster ?? {};
      if (!endpoint) throw new ClusterNotActiveError(clusterProblems.ClusterNotActive(name));
      return { server: endpoint, certificateAuthority: certificateAuthority?.data };
    },
  };
}
