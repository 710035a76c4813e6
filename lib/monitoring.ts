import { Duration, Stack } from 'aws-cdk-lib';
import * as cloudwatch from 'aws-cdk-lib/aws-cloudwatch';
import { SnsAction } from 'aws-cdk-lib/aws-cloudwatch-actions';
import { PolicyStatement, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { CfnQueryDefinition, type ILogGroup } from 'aws-cdk-lib/aws-logs';
import { type ITopic, Topic } from 'aws-cdk-lib/aws-sns';
import type { Construct } from 'constructs';
import { METRIC_NAMESPACE, type MetricName, type Settings } from '../functions/api/settings.ts';

const QUERIES = {
  Results:
    'filter message = "drain ended" | fields @timestamp, node, trigger, outcome, seconds, summary | sort @timestamp desc',
  Blockers:
    'filter message = "drain blocked" | stats max(@timestamp) as latest, count() as passes by node, pod, reason | sort latest desc',
  Errors: 'filter level = "ERROR" | fields @timestamp, message, task, error, finding, fix | sort @timestamp desc',
};

export const createMetric = (cluster: string, metricName: MetricName, options?: cloudwatch.MetricOptions) =>
  new cloudwatch.Metric({
    namespace: METRIC_NAMESPACE,
    metricName,
    dimensionsMap: { service: 'spillway', cluster },
    statistic: 'Sum',
    ...options,
  });

export function createTopic(scope: Construct): ITopic {
  const topic = new Topic(scope, 'Alarms', { enforceSSL: true });
  // The TLS rule replaces the default policy, which would have allowed alarms to publish.
  topic.addToResourcePolicy(
    new PolicyStatement({
      principals: [new ServicePrincipal('cloudwatch.amazonaws.com')],
      actions: ['sns:Publish'],
      resources: [topic.topicArn],
      conditions: { StringEquals: { 'aws:SourceAccount': Stack.of(scope).account } },
    }),
  );
  return topic;
}

export const formatAlarmName = (prefix: string, name: string) => `${prefix}-${name}`;

export function createAlarms(scope: Construct, prefix: string, { cluster, stack }: Settings, topic: ITopic) {
  const createAlarm = (
    name: string,
    metric: MetricName,
    description: string,
    command: string,
    props?: Partial<cloudwatch.AlarmProps>,
  ) =>
    new cloudwatch.Alarm(scope, `${metric}Alarm`, {
      alarmName: formatAlarmName(prefix, name),
      alarmDescription: `Cluster ${cluster}: ${description}. Run: spillway ${command} --stack ${stack}`,
      // Longer than a drain's longest Wait state, so that the alarm stays in ALARM between two data points.
      metric: createMetric(cluster, metric, { statistic: 'Maximum', period: Duration.minutes(10) }),
      threshold: 1,
      evaluationPeriods: 1,
      treatMissingData: cloudwatch.TreatMissingData.NOT_BREACHING,
      ...props,
    });
  const notifyingAlarms = {
    blocked: createAlarm('blocked', 'Blocked', 'a drain is blocked, and there is still time to act', 'status'),
    forced: createAlarm('forced', 'Forced', 'a drain ended by forcing pods', 'plan'),
    failed: createAlarm('failed', 'Failed', 'a drain failed', 'doctor'),
    // The reconciler publishes each minute, so missing data means that it is not running.
    unhealthy: createAlarm(
      'unhealthy',
      'Unhealthy',
      'the health check is failing, so the next drain may too',
      'doctor',
      {
        metric: createMetric(cluster, 'Unhealthy', { statistic: 'Maximum', period: Duration.minutes(1) }),
        evaluationPeriods: 5,
        treatMissingData: cloudwatch.TreatMissingData.BREACHING,
      },
    ),
  };
  for (const alarm of Object.values(notifyingAlarms)) alarm.addAlarmAction(new SnsAction(topic));
  const refreshAtRisk = createAlarm(
    'refresh-at-risk',
    'RefreshAtRisk',
    'a terminating node is blocked, or a new one never joined',
    'status',
  );
  return { ...notifyingAlarms, refreshAtRisk };
}

export type Alarms = ReturnType<typeof createAlarms>;

export function createDashboard(
  scope: Construct,
  prefix: string,
  cluster: string,
  alarms: Alarms,
  logGroups: ILogGroup[],
): void {
  const logGroupNames = logGroups.map((group) => group.logGroupName);
  for (const [name, queryString] of Object.entries(QUERIES))
    new CfnQueryDefinition(scope, `${name}Query`, { name: `${prefix}/${name}`, queryString, logGroupNames });

  const createGraph = (title: string, left: cloudwatch.IMetric[]) =>
    new cloudwatch.GraphWidget({ title, left, width: 12 });
  new cloudwatch.Dashboard(scope, 'Dashboard', {
    // Dashboards are global, and one cluster name may be in use in several Regions.
    dashboardName: `${prefix}-${Stack.of(scope).region}`,
    widgets: [
      [new cloudwatch.AlarmStatusWidget({ alarms: Object.values(alarms), width: 24, height: 2 })],
      [
        createGraph(
          'Drains',
          (['Drains', 'Disrupted', 'Forced', 'Failed'] as const).map((name) => createMetric(cluster, name)),
        ),
        createGraph(
          'Seconds to drain',
          ['p50', 'Maximum'].map((statistic) => createMetric(cluster, 'DrainSeconds', { statistic, label: statistic })),
        ),
      ],
      ...Object.entries(QUERIES).map(([title, queryString]) => [
        new cloudwatch.LogQueryWidget({ title, queryString, logGroupNames, width: 24 }),
      ]),
    ],
  });
}
