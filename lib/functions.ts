import { fileURLToPath } from 'node:url';
import { Duration, RemovalPolicy, Stack, Validations } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import { LogGroup, RetentionDays } from 'aws-cdk-lib/aws-logs';
import { Construct } from 'constructs';
import { InvalidInputError } from '../functions/api/errors.ts';
import { SETTINGS_VARIABLE, type Settings, settingsCodec } from '../functions/api/settings.ts';
import { configProblems } from '../functions/messages/problems/config.ts';

/** Lambda allows 4 KB of environment. The remainder is reserved for the ARNs that CDK tokens resolve to. */
const MAX_SETTINGS_BYTES = 3200;

const NETWORK_INTERFACE_ACTIONS = [
  'ec2:CreateNetworkInterface',
  'ec2:DescribeNetworkInterfaces',
  'ec2:DescribeSubnets',
  'ec2:DeleteNetworkInterface',
  'ec2:AssignPrivateIpAddresses',
  'ec2:UnassignPrivateIpAddresses',
];

export interface TaskFunctionProps
  extends Pick<lambda.FunctionProps, 'vpc' | 'vpcSubnets' | 'description' | 'memorySize'> {
  readonly bundle: 'cluster' | 'control';
  readonly timeoutMinutes: number;
  readonly settings: Settings;
  readonly logRetention?: RetentionDays;
}

/** A Lambda function from a prebuilt bundle, with a role that can initially only write its log. */
export class TaskFunction extends Construct {
  readonly role: iam.Role;
  readonly logGroup: LogGroup;
  readonly handler: lambda.Function;

  constructor(
    scope: Construct,
    id: string,
    { bundle, timeoutMinutes, settings, logRetention, ...rest }: TaskFunctionProps,
  ) {
    super(scope, id);
    const storedSettings = settingsCodec.encode(settings);
    const byteCount = Buffer.byteLength(JSON.stringify(storedSettings));
    if (byteCount > MAX_SETTINGS_BYTES)
      throw new InvalidInputError(configProblems.SettingsTooLarge(byteCount, MAX_SETTINGS_BYTES));

    this.logGroup = new LogGroup(this, 'Logs', {
      retention: logRetention ?? RetentionDays.THREE_MONTHS,
      removalPolicy: RemovalPolicy.DESTROY,
    });
    this.role = new iam.Role(this, 'Role', { assumedBy: new iam.ServicePrincipal('lambda.amazonaws.com') });
    this.logGroup.grantWrite(this.role);
    if (rest.vpc) {
      this.role.addToPolicy(new iam.PolicyStatement({ actions: NETWORK_INTERFACE_ACTIONS, resources: ['*'] }));
      Validations.of(this.role).acknowledge({
        id: 'AwsSolutions-IAM5[Resource::*]',
        reason: 'Lambda needs these on * to attach a function to a VPC.',
      });
    }
    this.handler = new lambda.Function(this, 'Handler', {
      ...rest,
      runtime: lambda.Runtime.NODEJS_26_X,
      architecture: lambda.Architecture.ARM_64,
      handler: 'index.handler',
      code: lambda.Code.fromAsset(fileURLToPath(new URL(`../dist/functions/${bundle}`, import.meta.url))),
      timeout: Duration.minutes(timeoutMinutes),
      role: this.role,
      logGroup: this.logGroup,
      // The function needs no internet access, so the warning about public subnets does not apply.
      allowPublicSubnet: rest.vpc && true,
      environment: { [SETTINGS_VARIABLE]: Stack.of(this).toJsonString(storedSettings) },
    });
    Validations.of(this.handler).acknowledge({
      id: 'AwsSolutions-L1',
      reason: 'The bundle is built and tested for Node.js 26.',
    });
  }
}
