import { Annotations, type App, CfnOutput, Stack } from 'aws-cdk-lib';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import { ManagedPolicy } from 'aws-cdk-lib/aws-iam';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { InvalidInputError } from '../functions/api/errors.ts';
import { configProblems } from '../functions/messages/problems/config.ts';
import type { ClusterConfig, Config } from './config-schema.ts';
import type { SpillwayProps } from './props.ts';
import { Spillway } from './spillway.ts';

const getStackName = ({ name, stackName }: ClusterConfig) =>
  stackName ?? `Spillway-${name.replaceAll(/[^A-Za-z0-9]/g, '-')}`;

function importNetwork(stack: Stack, network: ClusterConfig['network']): Partial<SpillwayProps> {
  if (!network) return {};
  const { vpcId, subnetIds, clusterSecurityGroupId, port } = network;
  const subnets = subnetIds.map((id) => ec2.Subnet.fromSubnetId(stack, id, id));
  for (const subnet of subnets) Annotations.of(subnet).acknowledgeWarning('@aws-cdk/aws-ec2:noSubnetRouteTableId');
  return {
    // Attributes, unlike a look-up, need no credentials at synthesis. The zone is required, and never used.
    vpc: ec2.Vpc.fromVpcAttributes(stack, 'Vpc', { vpcId, availabilityZones: ['unused'] }),
    vpcSubnets: { subnets },
    clusterSecurityGroup:
      clusterSecurityGroupId === undefined
        ? undefined
        : ec2.SecurityGroup.fromSecurityGroupId(stack, 'ApiServer', clusterSecurityGroupId),
    clusterPort: port,
  };
}

function createStack(app: App, id: string, cluster: ClusterConfig, sharedPolicy: Config['policy']): Stack {
  const {
    name,
    account,
    region,
    policy,
    groups,
    overrides,
    access,
    kubeconfigSecret: secret,
    permissionsBoundary: boundary,
    alarmTopic,
  } = cluster;
  const stack = new Stack(app, id, {
    stackName: getStackName(cluster),
    env: { account, region },
    description: `Spillway drains the nodes of ${name}`,
  });
  const importPolicy = boundary?.startsWith('arn:')
    ? ManagedPolicy.fromManagedPolicyArn
    : ManagedPolicy.fromManagedPolicyName;
  const spillway = new Spillway(stack, 'Spillway', {
    ...sharedPolicy,
    ...policy,
    ...importNetwork(stack, cluster.network),
    cluster: name,
    groups,
    overrides,
    access,
    kubeconfigSecret: secret === undefined ? undefined : Secret.fromSecretCompleteArn(stack, 'Kubeconfig', secret),
    permissionsBoundary: boundary === undefined ? undefined : importPolicy(stack, 'Boundary', boundary),
    alarmTopic: alarmTopic === undefined ? undefined : Topic.fromTopicArn(stack, 'Topic', alarmTopic),
  });
  // The stack contains no other construct, so the outputs need no path prefix.
  for (const output of spillway.node.children)
    if (output instanceof CfnOutput) output.overrideLogicalId(output.node.id);
  return stack;
}

/** One stack for each cluster. Stacks with the same name get the account and Region in their construct IDs. */
export function createStacks(app: App, { clusters, policy }: Config): Stack[] {
  const getEnvironment = ({ account, region }: ClusterConfig) => [account, region].filter(Boolean);
  for (const [index, cluster] of clusters.entries()) {
    const isDuplicate = (other: ClusterConfig) =>
      getEnvironment(other).join() === getEnvironment(cluster).join() &&
      (other.name === cluster.name || getStackName(other) === getStackName(cluster));
    if (clusters.slice(0, index).some(isDuplicate))
      throw new InvalidInputError(configProblems.DuplicateCluster(index, cluster.name));
  }
  return clusters.map((cluster) => {
    const hasSharedStackName = clusters.some(
      (other) => other !== cluster && getStackName(other) === getStackName(cluster),
    );
    return createStack(
      app,
      [getStackName(cluster), ...(hasSharedStackName ? getEnvironment(cluster) : [])].join('-'),
      cluster,
      policy,
    );
  });
}
