import { App, Stack } from 'aws-cdk-lib';
import { InstanceType } from 'aws-cdk-lib/aws-ec2';
import { CfnAccessEntry } from 'aws-cdk-lib/aws-eks';
import * as eks from 'aws-cdk-lib/aws-eks-v2';
import { Spillway } from 'spillway';

const stack = new Stack(new App(), 'Platform');
const cluster = new eks.Cluster(stack, 'Cluster', {
  version: eks.KubernetesVersion.V1_34,
  defaultCapacityType: eks.DefaultCapacityType.NODEGROUP,
  defaultCapacity: 0,
});
const workers = cluster.addAutoScalingGroupCapacity('Workers', {
  instanceType: new InstanceType('m7i.large'),
  machineImageType: eks.MachineImageType.BOTTLEROCKET,
  maxCapacity: 10,
});
const access = new CfnAccessEntry(stack, 'WorkersAccess', {
  clusterName: cluster.clusterName,
  principalArn: workers.role.roleArn,
  type: 'EC2_LINUX',
});
// The dependency keeps the kubelets' access entry until the group's nodes have been drained.
workers.node.defaultChild?.node.addDependency(access);

new Spillway(stack, 'Spillway', { cluster }).protect(workers);
