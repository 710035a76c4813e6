// Presents a local API server as an EKS cluster, and maps tokens to users through the deployed access entries.
import { account, formatArn } from './account.ts';
import { verifyToken } from './eks-token.ts';
import { buildTaggedTarget } from './iam.ts';
import { AwsError } from './protocols.ts';

const formatClusterArn = (name) => formatArn('eks', `cluster/${name}`);

export function createEks(cloud) {
  const clusters = new Map();
  return {
    /** `caData` is base64, as DescribeCluster returns it. Other fields are copied to the response. */
    registerCluster(name, { caData, ...fields }) {
      clusters.set(name, {
        name,
        arn: formatClusterArn(name),
        status: 'ACTIVE',
        accessConfig: { authenticationMode: 'API' },
        resourcesVpcConfig: {
          endpointPublicAccess: true,
          endpointPrivateAccess: false,
          publicAccessCidrs: ['0.0.0.0/0'],
        },
        ...clusters.get(name),
        ...(caData && { certificateAuthority: { data: caData } }),
        ...fields,
      });
    },

    unregisterCluster: (name) => clusters.delete(name),

    /** `clusterName` defaults to the cluster that was registered first. */
    authenticate(token, clusterName = clusters.keys().next().value) {
      if (!clusters.get(clusterName)?.accessConfig.authenticationMode.startsWith('API')) return;
      const identity = verifyToken(token, clusterName, cloud.iam.getIdentity);
      if (!identity) return;
      const entry = cloud.stacks
        .resources('AWS::EKS::AccessEntry')
        .map(({ properties }) => properties)
        .find(({ ClusterName, PrincipalArn }) => ClusterName === clusterName && PrincipalArn === identity.principal);
      if (!entry) return;
      const assumedRole = `arn:aws:sts::${account}:assumed-role/${identity.principal.split('/').at(-1)}/{{SessionName}}`;
      return {
        username: (entry.Username ?? assumedRole).replace(/\{\{SessionName(Raw)?\}\}/, identity.functionName),
        groups: entry.KubernetesGroups ?? [],
      };
    },

    api: {
      DescribeCluster: {
        targets: ({ name }) => [buildTaggedTarget('eks', formatClusterArn(name), clusters.get(name)?.tags)],
        run({ name }) {
          if (!clusters.has(name)) {
            throw new AwsError('ResourceNotFoundException', `No cluster found for name: ${name}.`, 404);
          }
          return { cluster: clusters.get(name) };
        },
      },
    },
  };
}
