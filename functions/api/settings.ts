import { createCodec } from './key-map.ts';
import type { PolicyOptions } from './options.ts';

export const SETTINGS_VARIABLE = 'SPILLWAY_SETTINGS';
export const METRIC_NAMESPACE = 'Spillway';
export const EVENT_SOURCE = 'spillway';

/** The settings of both Lambda functions. */
export interface Settings {
  cluster: string;
  stack: string;
  urlSuffix: string;
  /** For a cluster that is not EKS. */
  kubeconfigSecret?: string;
}

/** The settings of the `control` function. */
export interface ControlSettings extends Settings {
  policy: PolicyOptions;
  groups?: string[];
  overrides: Record<string, PolicyOptions>;
  terminateHookName: string;
  launchHookName: string;
  drainMachineArn: string;
  rolloutMachineArn: string;
  recoveryMachineArn: string;
  clusterFunctionArn: string;
  reconcilerRuleName: string;
  topicArn: string;
}

/** CloudFormation updates a function's environment and its code in two calls, so the stored keys never change. */
export const settingsCodec = createCodec<Settings & Partial<ControlSettings>>({
  terminateHookName: 'hookName',
  launchHookName: 'gateName',
  drainMachineArn: 'drainMachine',
  rolloutMachineArn: 'rolloutMachine',
  clusterFunctionArn: 'clusterFunction',
  reconcilerRuleName: 'sweepRule',
  topicArn: 'topic',
});

export type MetricName =
  'Drains' | 'DrainSeconds' | 'Blocked' | 'Disrupted' | 'Forced' | 'Failed' | 'RefreshAtRisk' | 'Unhealthy';

/** The `detail-type` values of the EventBridge events that the `control` function receives. */
export const EVENT_TYPES = {
  lifecycleAction: ['EC2 Instance-terminate Lifecycle Action', 'EC2 Instance-launch Lifecycle Action'],
  interruption: ['EC2 Spot Instance Interruption Warning', 'EC2 Capacity Reservation Instance Interruption Warning'],
  stateChange: ['EC2 Instance State-change Notification'],
  instanceRefresh: [
    'EC2 Auto Scaling Instance Refresh Started',
    'EC2 Auto Scaling Instance Refresh Succeeded',
    'EC2 Auto Scaling Instance Refresh Failed',
    'EC2 Auto Scaling Instance Refresh Cancelled',
  ],
  scheduledEvent: ['AWS Health Event'],
  executionStatus: ['Step Functions Execution Status Change'],
  alarm: ['CloudWatch Alarm State Change'],
};

export type EventKind = keyof typeof EVENT_TYPES;

/** The stack outputs that the CLI reads. Each output's key contains one of these values. */
export const OUTPUT_KEYS = {
  drainMachineArn: 'DrainMachineArn',
  rolloutMachineArn: 'RolloutMachineArn',
  controlFunctionName: 'ControlFunctionName',
};
