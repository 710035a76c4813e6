import { hash } from 'node:crypto';
import { CfnOutput, CfnResource, CustomResource, Stack, Tags, Token, Validations } from 'aws-cdk-lib';
import type { AutoScalingGroup } from 'aws-cdk-lib/aws-autoscaling';
import type { Metric, MetricOptions } from 'aws-cdk-lib/aws-cloudwatch';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as iam from 'aws-cdk-lib/aws-iam';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import type { IStateMachine } from 'aws-cdk-lib/aws-stepfunctions';
import { Construct } from 'constructs';
import { mapValues } from 'es-toolkit';
import { InvalidInputError } from '../functions/api/errors.ts';
import { clusterNameSchema, overrideSchema } from '../functions/api/options.ts';
import { type ControlSettings, OUTPUT_KEYS, type Settings, settingsCodec } from '../functions/api/settings.ts';
import { ENABLED_TAG, SPILLWAY_CLUSTER_TAG } from '../functions/api/tags.ts';
import { parseOptions } from '../functions/api/validation.ts';
import { configProblems } from '../functions/messages/problems/config.ts';
import { getClusterName, getNetwork, grantClusterAccess } from './cluster-access.ts';
import { TaskFunction } from './functions.ts';
import {
  type Alarms,
  createAlarms,
  createDashboard,
  createMetric,
  createTopic,
  formatAlarmName,
} from './monitoring.ts';
import { createControlStatements, createOperatorStatements } from './permissions.ts';
import { parsePolicyProps, type SpillwayProps } from './props.ts';
import { createRules } from './rules.ts';
import { createStateMachines, formatMachineArns, type MachineArns } from './state-machines.ts';

/** Drains one cluster's nodes before their instances terminate. */
export class Spillway extends Construct implements ec2.IConnectable {
  readonly drainMachine: IStateMachine;
  readonly rolloutMachine: IStateMachine;
  /** The IAM role that authenticates to the cluster. */
  readonly clusterRole: iam.IRole;
  readonly alarmTopic: ITopic;
  /** Name `refreshAtRisk` in an instance refresh's alarm specification, to roll it back before any pod is forced. */
  readonly alarms: Alarms;
  readonly #settings: ControlSettings;
  readonly #machines: MachineArns[];
  readonly #cluster: TaskFunction;
  readonly #control: TaskFunction;

  constructor(scope: Construct, id: string, props: SpillwayProps) {
    super(scope, id);
    const {
      cluster,
      kubeconfigSecret,
      access,
      groups,
      overrides = {},
      permissionsBoundary,
      alarmTopic,
      logRetention,
      ...rest
    } = props;
    const { vpc, vpcSubnets, clusterSecurityGroup, clusterPort = 443, ...policy } = rest;
    const name = getClusterName(cluster);
    const isNameResolved = !Token.isUnresolved(name);
    if (isNameResolved) parseOptions(clusterNameSchema, name, () => 'cluster');
    const stack = Stack.of(this);
    // From the stack's name and not its construct ID, which changes when a second cluster of the same name is listed.
    const path = this.node.path.slice(stack.node.path.length);
    const baseName = Token.isUnresolved(stack.stackName) ? this.node.addr : stack.stackName;
    const prefix = `${baseName.slice(0, 38)}-${hash('sha256', baseName + path).slice(0, 8)}`;
    if (permissionsBoundary) iam.PermissionsBoundary.of(this).apply(permissionsBoundary);

    const sharedSettings: Settings = {
      cluster: name,
      stack: stack.stackName,
      urlSuffix: stack.urlSuffix,
      kubeconfigSecret: kubeconfigSecret?.secretArn,
    };
    const { apiServerSecurityGroup, ...network } = getNetwork(props);
    this.#cluster = new TaskFunction(this, 'Cluster', {
      ...network,
      bundle: 'cluster',
      description: `Spillway: calls the Kubernetes API of cluster ${name}`,
      memorySize: 512,
      timeoutMinutes: 5,
      settings: sharedSettings,
      logRetention,
    });
    this.clusterRole = this.#cluster.role;
    if (network.vpc && apiServerSecurityGroup)
      this.#cluster.handler.connections.allowTo(
        apiServerSecurityGroup,
        ec2.Port.tcp(clusterPort),
        'Spillway to the API server',
      );
    const clusterAccess = grantClusterAccess(this, props, this.clusterRole);

    this.alarmTopic = alarmTopic ?? createTopic(this);
    const arns = {
      drain: formatMachineArns(this, `${prefix}-drain`),
      rollout: formatMachineArns(this, `${prefix}-rollout`),
      recovery: formatMachineArns(this, `${prefix}-recovery`),
    };
    // A lifecycle hook name cannot contain the dots of a kops cluster name.
    const hookSuffix = isNameResolved ? name.replaceAll('.', '/') : name;
    this.#machines = Object.values(arns);
    this.#settings = {
      ...sharedSettings,
      policy: parsePolicyProps(policy, ''),
      groups,
      overrides: mapValues(overrides, (override, glob) =>
        parsePolicyProps(override, `overrides.${glob}.`, overrideSchema),
      ),
      terminateHookName: `spillway-drain-${hookSuffix}`,
      launchHookName: `spillway-gate-${hookSuffix}`,
      drainMachineArn: arns.drain.machineArn,
      rolloutMachineArn: arns.rollout.machineArn,
      recoveryMachineArn: arns.recovery.machineArn,
      clusterFunctionArn: this.#cluster.handler.functionArn,
      reconcilerRuleName: `${prefix}-sweep`,
      topicArn: this.alarmTopic.topicArn,
    };
    this.#control = this.#createControl(logRetention);
    const control = this.#control.handler;

    const machines = createStateMachines(this, arns, this.#cluster.handler, control);
    this.drainMachine = machines.drain;
    this.rolloutMachine = machines.rollout;
    this.alarms = createAlarms(this, prefix, sharedSettings, this.alarmTopic);
    createRules(this, control, this.#settings, formatAlarmName(prefix, 'unhealthy'));

    // The custom resource is created last and deleted first, so that the stack still works while it waits for running drains.
    const { unhealthy } = this.alarms;
    const resources = this.node
      .findAll()
      .filter((child) => CfnResource.isCfnResource(child) && child !== unhealthy.node.defaultChild);
    const installation = new CustomResource(this, 'Installation', {
      resourceType: 'Custom::SpillwayInstallation',
      serviceToken: control.functionArn,
      properties: { Cluster: name, Settings: stack.toJsonString(settingsCodec.encode(this.#settings)) },
    });
    installation.node.addDependency(...resources, ...clusterAccess);
    if (network.vpc && apiServerSecurityGroup)
      installation.node.addDependency(...apiServerSecurityGroup.node.children.filter(CfnResource.isCfnResource));

    // This alarm treats missing data as breaching, so it must exist only while the reconciler runs.
    unhealthy.node.addDependency(installation);
    createDashboard(this, prefix, name, this.alarms, [this.#control.logGroup, this.#cluster.logGroup]);

    new CfnOutput(this, OUTPUT_KEYS.drainMachineArn, { value: machines.drain.stateMachineArn });
    new CfnOutput(this, OUTPUT_KEYS.rolloutMachineArn, { value: machines.rollout.stateMachineArn });
    new CfnOutput(this, OUTPUT_KEYS.controlFunctionName, { value: control.functionName });
    new CfnOutput(this, 'AlarmTopicArn', {
      value: this.alarmTopic.topicArn,
      description: 'The SNS topic to subscribe to for alarms',
    });
  }

  #createControl(logRetention: SpillwayProps['logRetention']): TaskFunction {
    const settings = this.#settings;
    const description = `Spillway: calls AWS APIs for cluster ${settings.cluster}`;
    const control = new TaskFunction(this, 'Control', {
      bundle: 'control',
      description,
      memorySize: 256,
      timeoutMinutes: 15,
      settings,
      logRetention,
    });
    for (const statement of createControlStatements(this, settings, this.#machines))
      control.role.addToPolicy(statement);
    this.alarmTopic.grantPublish(control.role);
    // A separate policy, because the function depends on the role's default one.
    const statements = [
      new iam.PolicyStatement({ actions: ['lambda:InvokeFunction'], resources: [control.handler.functionArn] }),
    ];
    new iam.Policy(control, 'InvokeSelf', { roles: [control.role], statements });
    Validations.of(control.role).acknowledge({
      id: 'AwsSolutions-IAM5',
      reason:
        "Describe calls take only *. Groups and instances are not known at deployment, so they are scoped by the cluster's tag.",
    });
    return control;
  }

  /** The connections of the function that calls the Kubernetes API. Throws unless the function is in a VPC. */
  get connections(): ec2.Connections {
    if (!this.#cluster.handler.isBoundToVpc) throw new InvalidInputError(configProblems.NoVpc());
    return this.#cluster.handler.connections;
  }

  /** Enrolls a group of this app, and makes it depend on Spillway, so that its nodes are drained when it is deleted too. */
  protect(group: AutoScalingGroup): void {
    // A tag on its launch template would create a new version, which can replace every node.
    const includeResourceTypes = ['AWS::AutoScaling::AutoScalingGroup'];
    Tags.of(group).add(SPILLWAY_CLUSTER_TAG, this.#settings.cluster, {
      includeResourceTypes,
      applyToLaunchedInstances: true,
    });
    Tags.of(group).add(ENABLED_TAG, 'true', { includeResourceTypes, applyToLaunchedInstances: false });
    // Only the group itself: the cluster may depend on its role and its security group.
    group.node.defaultChild?.node.addDependency(this);
  }

  /** Lets someone use the CLI with `--stack`: start and follow rollouts, send operator commands, and run `doctor`. */
  grantStart(grantee: iam.IGrantable): iam.Grant {
    for (const statement of createOperatorStatements(this, this.#settings, this.#machines))
      grantee.grantPrincipal.addToPrincipalPolicy(statement);
    return iam.Grant.addToPrincipal({
      grantee,
      actions: ['lambda:InvokeFunction'],
      resourceArns: [this.#control.handler.functionArn],
    });
  }

  /** Drains that ended, with any outcome. */
  metricDrains(options?: MetricOptions): Metric {
    return createMetric(this.#settings.cluster, 'Drains', options);
  }

  /** Seconds from a drain's trigger to its end. */
  metricDuration(options?: MetricOptions): Metric {
    return createMetric(this.#settings.cluster, 'DrainSeconds', { statistic: 'Average', ...options });
  }

  /** 1 while a drain is blocked. */
  metricBlocked(options?: MetricOptions): Metric {
    return createMetric(this.#settings.cluster, 'Blocked', { statistic: 'Maximum', ...options });
  }

  /** Drains that left a workload with zero Ready replicas or an unschedulable replacement. */
  metricDisrupted(options?: MetricOptions): Metric {
    return createMetric(this.#settings.cluster, 'Disrupted', options);
  }

  /** Drains that forced a pod. */
  metricForced(options?: MetricOptions): Metric {
    return createMetric(this.#settings.cluster, 'Forced', options);
  }

  /** Drains that failed. */
  metricFailed(options?: MetricOptions): Metric {
    return createMetric(this.#settings.cluster, 'Failed', options);
  }

  /** 1 when the health check fails, and 0 when it passes. */
  metricUnhealthy(options?: MetricOptions): Metric {
    return createMetric(this.#settings.cluster, 'Unhealthy', { statistic: 'Maximum', ...options });
  }
}
