// Extracts metrics from the embedded metric format, and evaluates the deployed alarms on them.
import { isDeepStrictEqual } from 'node:util';

const sum = (values) => values.reduce((total, value) => total + value, 0);
const STATISTICS = {
  Average: (values) => sum(values) / values.length,
  Maximum: (values) => Math.max(...values),
  Minimum: (values) => Math.min(...values),
  SampleCount: (values) => values.length,
  Sum: sum,
};
const COMPARISONS = {
  GreaterThanOrEqualToThreshold: (value, threshold) => value >= threshold,
  GreaterThanThreshold: (value, threshold) => value > threshold,
  LessThanOrEqualToThreshold: (value, threshold) => value <= threshold,
  LessThanThreshold: (value, threshold) => value < threshold,
};
const MISSING_DATA_STATES = { breaching: 'ALARM', notBreaching: 'OK' };

export function createCloudWatch(cloud) {
  const metrics = [];

  function evaluateAlarm(alarm) {
    // CDK writes a plain metric that has a label as a list of one query.
    const stat = alarm.Metrics?.length === 1 ? alarm.Metrics[0].MetricStat : undefined;
    const { Namespace, MetricName, Dimensions = [] } = stat?.Metric ?? alarm;
    const statistic = STATISTICS[stat?.Stat ?? alarm.Statistic];
    // Metric math, percentiles and the metrics that AWS itself publishes are not simulated.
    if (!statistic || Namespace.startsWith('AWS/')) return 'NOT_EVALUATED';
    const alarmDimensions = Object.fromEntries(Dimensions.map(({ Name, Value }) => [Name, Value]));
    const values = metrics
      .filter(({ namespace, name }) => namespace === Namespace && name === MetricName)
      .filter(({ dimensions }) => isDeepStrictEqual(dimensions, alarmDimensions))
      .map(({ value }) => value);
    if (values.length === 0) return MISSING_DATA_STATES[alarm.TreatMissingData] ?? 'INSUFFICIENT_DATA';
    return COMPARISONS[alarm.ComparisonOperator](statistic(values), alarm.Threshold) ? 'ALARM' : 'OK';
  }

  return {
    metrics,

    extractMetrics(entry) {
      for (const { Namespace: namespace, Dimensions, Metrics } of entry._aws?.CloudWatchMetrics ?? []) {
        for (const keys of Dimensions.length ? Dimensions : [[]]) {
          const dimensions = Object.fromEntries(keys.map((key) => [key, entry[key]]));
          for (const { Name: name, Unit: unit } of Metrics) {
            for (const value of [entry[name]].flat()) {
              metrics.push({ namespace, name, dimensions, value, unit, at: entry._aws.Timestamp });
            }
          }
        }
      }
    },

    /** Everything recorded since the last reset counts as one period. */
    alarms: () =>
      cloud.stacks
        .resources('AWS::CloudWatch::Alarm')
        .map(({ name, logicalId, properties }) => ({ name, logicalId, state: evaluateAlarm(properties) })),
  };
}
