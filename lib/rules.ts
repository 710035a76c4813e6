import { Duration, Stack } from 'aws-cdk-lib';
import { type EventPattern, Rule, RuleTargetInput, Schedule } from 'aws-cdk-lib/aws-events';
import { LambdaFunction } from 'aws-cdk-lib/aws-events-targets';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';
import { type ControlSettings, EVENT_TYPES, type EventKind } from '../functions/api/settings.ts';

/** Sends `control` every event that can trigger a drain, and schedules the reconciler. The construct IDs are stored data. */
export function createRules(
  scope: Construct,
  control: IFunction,
  settings: ControlSettings,
  healthAlarmName: string,
): void {
  const createPattern = (source: string, kind: EventKind, detail?: EventPattern['detail']): EventPattern => ({
    source: [source],
    detailType: [...EVENT_TYPES[kind]],
    detail,
  });
  const patterns = {
    HookRule: createPattern('aws.autoscaling', 'lifecycleAction', {
      LifecycleHookName: [settings.terminateHookName, settings.launchHookName],
    }),
    NoticeRule: createPattern('aws.ec2', 'interruption'),
    StateRule: createPattern('aws.ec2', 'stateChange', {
      state: ['stopping', 'stopped', 'shutting-down', 'terminated'],
    }),
    RefreshRule: createPattern('aws.autoscaling', 'instanceRefresh'),
    MaintenanceRule: createPattern('aws.health', 'scheduledEvent', {
      service: ['EC2'],
      eventTypeCategory: ['scheduledChange'],
      eventRegion: [Stack.of(scope).region],
    }),
    AbortRule: createPattern('aws.states', 'executionStatus', {
      stateMachineArn: [settings.drainMachineArn, settings.rolloutMachineArn],
      status: ['ABORTED', 'TIMED_OUT', 'FAILED'],
    }),
    HealthRule: createPattern('aws.cloudwatch', 'alarm', { alarmName: [healthAlarmName], state: { value: ['ALARM'] } }),
  };
  for (const [id, eventPattern] of Object.entries(patterns))
    new Rule(scope, id, { eventPattern, targets: [new LambdaFunction(control)] });

  new Rule(scope, 'SweepRule', {
    ruleName: settings.reconcilerRuleName,
    schedule: Schedule.rate(Duration.minutes(1)),
    // The next scheduled invocation replaces a retry.
    targets: [
      new LambdaFunction(control, { event: RuleTargetInput.fromObject({ task: 'Reconcile' }), retryAttempts: 0 }),
    ],
  });
}
