import type { Logger } from '@aws-lambda-powertools/logger';
import { type Metrics, MetricUnit } from '@aws-lambda-powertools/metrics';
import { once } from 'es-toolkit';
import { systemClock } from '../api/clock.ts';
import { getErrorMessage } from '../api/errors.ts';
import type { ControlSettings } from '../api/settings.ts';
import { createAccountApi } from '../aws/account.ts';
import { createEksApi } from '../aws/eks.ts';
import { createEventBridgeApi } from '../aws/eventbridge.ts';
import { createLambdaApi } from '../aws/lambda.ts';
import { createSnsApi } from '../aws/sns.ts';
import { createStepFunctionsApi } from '../aws/step-functions.ts';
import type { Stack } from '../drain/context.ts';

/** Clients that a drain does not need before its cordon are created on first use, which shortens a cold start. */
export function createStack(settings: ControlSettings, logger: Logger, metrics: Metrics): Stack {
  const eks = createEksApi();
  const getEventBridge = once(createEventBridgeApi);
  const getSns = once(createSnsApi);
  const getLambda = once(createLambdaApi);

  async function tryPublish(request: Promise<void>): Promise<boolean> {
    try {
      await request;
      return true;
    } catch (error) {
      logger.error('could not notify', { error: getErrorMessage(error) });
      return false;
    }
  }

  return {
    settings,
    clock: systemClock,
    account: createAccountApi(),
    stepFunctions: createStepFunctionsApi(),
    getClusterEndpoint: async () => (settings.kubeconfigSecret ? undefined : eks.getClusterEndpoint(settings.cluster)),
    invokeClusterTask: (task, input) => getLambda().invokeFunction(settings.clusterFunctionArn, { task, input }),
    invokeSelf: (event) => getLambda().invokeFunctionAsync(process.env.AWS_LAMBDA_FUNCTION_NAME ?? '', event),
    getConcurrencyLimit: () => getLambda().getConcurrencyLimit(),
    isReconcilerEnabled: () => getEventBridge().isRuleEnabled(settings.reconcilerRuleName),
    disableReconciler: () => getEventBridge().disableRule(settings.reconcilerRuleName),
    addMetric: (name, value = 1) =>
      void metrics.addMetric(name, name === 'DrainSeconds' ? MetricUnit.Seconds : MetricUnit.Count, value),
    addWorkloadMetric(name, workload) {
      const metric = metrics.singleMetric();
      metric.addDimension('workload', workload);
      metric.addMetric(name, MetricUnit.Count, 1);
    },
    notify: (notification) => tryPublish(getSns().publishNotification(settings.topicArn, notification)),
    async publishResult(detail) {
      await tryPublish(getEventBridge().putEvent('Drain Result', { cluster: settings.cluster, ...detail }));
    },
    log: (level, message, fields) => logger[level](message, { ...fields }),
  };
}
