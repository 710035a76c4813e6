import { Duration } from 'aws-cdk-lib';
import type * as ec2 from 'aws-cdk-lib/aws-ec2';
import type * as eks from 'aws-cdk-lib/aws-eks';
import type * as eksV2 from 'aws-cdk-lib/aws-eks-v2';
import type { IManagedPolicy } from 'aws-cdk-lib/aws-iam';
import type { RetentionDays } from 'aws-cdk-lib/aws-logs';
import type { ISecret } from 'aws-cdk-lib/aws-secretsmanager';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import { mapValues } from 'es-toolkit';
import type { ZodType } from 'zod';
import { type PolicyOptions, policySchema } from '../functions/api/options.ts';
import { parseOptions } from '../functions/api/validation.ts';

export type EksCluster = eks.ICluster | eksV2.ICluster;

/** The options of docs/options.md. A duration is a `Duration`, or text such as `45m`. */
export type PolicyProps = {
  readonly [Key in keyof PolicyOptions]: string extends PolicyOptions[Key] ? string | Duration : PolicyOptions[Key];
};

export interface SpillwayProps extends PolicyProps {
  /** A cluster from `aws-eks` or `aws-eks-v2`, or the name of any cluster. */
  readonly cluster: EksCluster | string;

  /**
   * A secret that holds the kubeconfig of a cluster that is not EKS.
   * @default - the cluster is EKS
   */
  readonly kubeconfigSecret?: ISecret;

  /**
   * How EKS authenticates Spillway's role. With `aws-auth`, a cluster defined in this app gets the mapping; for any other, an
   * output gives the command.
   * @default - `aws-auth` for an `aws-eks` cluster whose mode allows nothing else, otherwise `entry`
   */
  readonly access?: 'entry' | 'aws-auth';

  /**
   * The groups to drain, as names or globs of Auto Scaling groups or node groups.
   * @default - every self-managed worker group with the cluster's tag
   */
  readonly groups?: string[];

  /**
   * Options for some groups, by name or glob. A later entry overrides an earlier one.
   * @default - none
   */
  readonly overrides?: Record<string, Omit<PolicyProps, 'deleteEmptydirData'>>;

  /**
   * The VPC from which the API server can be reached. For EKS it needs no NAT and no endpoints.
   * @default - that of a cluster defined in this app with a private endpoint, otherwise none
   */
  readonly vpc?: ec2.IVpc;

  /** @default - the VPC's private subnets */
  readonly vpcSubnets?: ec2.SubnetSelection;

  /**
   * The API server's security group, which gets an ingress rule for the function.
   * @default - that of a cluster defined in this app, otherwise none
   */
  readonly clusterSecurityGroup?: ec2.ISecurityGroup;

  /** @default 443 */
  readonly clusterPort?: number;

  /** @default - none, or the one that the stack applies */
  readonly permissionsBoundary?: IManagedPolicy;

  /**
   * The topic that receives alarms and notifications.
   * @default - a new topic
   */
  readonly alarmTopic?: ITopic;

  /** @default RetentionDays.THREE_MONTHS */
  readonly logRetention?: RetentionDays;
}

/** Validates a policy at synthesis, so that an invalid option never reaches a drain. */
export function parsePolicyProps(
  props: PolicyProps,
  pathPrefix: string,
  schema: ZodType<PolicyOptions> = policySchema,
): PolicyOptions {
  const plain = mapValues(props, (value) => (value instanceof Duration ? `${value.toMilliseconds() / 1000}s` : value));
  return parseOptions(schema, plain, (path) => `${pathPrefix}${path.join('.')}`);
}
