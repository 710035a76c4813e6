import { CfnOutput, Stack } from 'aws-cdk-lib';
import type * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as eks from 'aws-cdk-lib/aws-eks';
import * as eksV2 from 'aws-cdk-lib/aws-eks-v2';
import type { IRole } from 'aws-cdk-lib/aws-iam';
import type { Construct, IDependable } from 'constructs';
import { createAccessManifests, RBAC_GROUP } from '../functions/kubernetes/rbac.ts';
import type { SpillwayProps } from './props.ts';

const USERNAME = 'spillway';

export const getClusterName = (cluster: SpillwayProps['cluster']) =>
  typeof cluster === 'string' ? cluster : cluster.clusterName;

const isDefinedInApp = (cluster: SpillwayProps['cluster']) =>
  cluster instanceof eks.Cluster || cluster instanceof eksV2.Cluster;

/** The network of the cluster's own kubectl handler, when the cluster's public endpoint is disabled or restricted. */
function getPrivateNetwork(cluster: SpillwayProps['cluster']): Pick<SpillwayProps, 'vpc' | 'vpcSubnets'> {
  if (cluster instanceof eks.Cluster)
    return cluster.kubectlPrivateSubnets?.length
      ? { vpc: cluster.vpc, vpcSubnets: { subnets: cluster.kubectlPrivateSubnets } }
      : {};
  if (!(cluster instanceof eksV2.Cluster)) return {};
  const config = Stack.of(cluster).resolve((cluster.node.defaultChild as eks.CfnCluster).resourcesVpcConfig);
  return config.endpointPublicAccess === false || config.publicAccessCidrs?.length > 0 ? { vpc: cluster.vpc } : {};
}

export function getNetwork({ cluster, vpc, vpcSubnets, clusterSecurityGroup }: SpillwayProps) {
  const network = vpc ? { vpc, vpcSubnets } : getPrivateNetwork(cluster);
  const apiServerSecurityGroup: ec2.ISecurityGroup | undefined =
    clusterSecurityGroup ?? (isDefinedInApp(cluster) ? cluster.clusterSecurityGroup : undefined);
  return { ...network, apiServerSecurityGroup };
}

function mapRole(scope: Construct, { cluster, access }: SpillwayProps, role: IRole): IDependable[] {
  const hasOnlyConfigMap =
    cluster instanceof eks.Cluster &&
    (cluster.authenticationMode ?? eks.AuthenticationMode.CONFIG_MAP) === eks.AuthenticationMode.CONFIG_MAP;
  const clusterName = getClusterName(cluster);
  if ((access ?? (hasOnlyConfigMap ? 'aws-auth' : 'entry')) === 'entry')
    return [
      new eks.CfnAccessEntry(scope, 'AccessEntry', {
        clusterName,
        principalArn: role.roleArn,
        username: USERNAME,
        kubernetesGroups: [RBAC_GROUP],
      }),
    ];
  if (cluster instanceof eks.Cluster) {
    cluster.awsAuth.addRoleMapping(role, { username: USERNAME, groups: [RBAC_GROUP] });
    return [cluster.awsAuth];
  }
  new CfnOutput(scope, 'AwsAuthCommand', {
    description: "Run this to add Spillway's role to the aws-auth ConfigMap",
    value: `eksctl create iamidentitymapping --cluster ${clusterName} --region ${Stack.of(scope).region} --arn ${role.roleArn} --username ${USERNAME} --group ${RBAC_GROUP}`,
  });
  return [];
}

/** Maps `role` to the RBAC group and, if possible, applies the RBAC manifests. Returns the resources that a drain needs. */
export function grantClusterAccess(scope: Construct, props: SpillwayProps, role: IRole): IDependable[] {
  const { cluster, kubeconfigSecret } = props;
  kubeconfigSecret?.grantRead(role);
  const mapping = kubeconfigSecret ? [] : mapRole(scope, props, role);
  if (typeof cluster !== 'string' && (cluster.kubectlProvider || ('kubectlRole' in cluster && cluster.kubectlRole)))
    return [...mapping, cluster.addManifest('SpillwayAccess', ...createAccessManifests())];
  new CfnOutput(scope, 'RbacCommand', {
    description: 'Run this once as an administrator of the cluster',
    value: 'spillway rbac | kubectl apply -f -',
  });
  return mapping;
}
