import { Metrics } from '@aws-lambda-powertools/metrics';
import { logMetrics } from '@aws-lambda-powertools/metrics/middleware';
import { type ControlSettings, METRIC_NAMESPACE } from '../api/settings.ts';
import type { TaskEvent } from '../api/state-migration.ts';
import type { ControlContext } from '../drain/context.ts';
import { convertToInstanceStatus } from '../drain/instance-tags.ts';
import { checkRecovery } from '../drain/tasks/check-recovery.ts';
import { runHealthChecks } from '../reconciler/health-check.ts';
import { reconcile } from '../reconciler/reconcile.ts';
import { CONTROL_TASKS } from './control-tasks.ts';
import { type CustomResourceEvent, handleCustomResource } from './custom-resource.ts';
import { routeEvent } from './event-router.ts';
import { createHandler, logger, settings } from './middleware.ts';
import { createStack } from './stack.ts';
import { routeTask } from './task-router.ts';

const metrics = new Metrics({
  namespace: METRIC_NAMESPACE,
  serviceName: 'spillway',
  defaultDimensions: { cluster: settings.cluster },
  // Most invocations add no metric, which the middleware would log as a warning.
  logger: logger.createChild({ logLevel: 'ERROR' }),
});
const stack = createStack(settings as ControlSettings, logger, metrics);

const context: ControlContext = {
  stack,
  clock: stack.clock,
  defaultPolicy: stack.settings.policy,
  getAccount: async () => stack.account,
  async getInstanceStatus(drain) {
    const { instanceId } = drain.node;
    return convertToInstanceStatus(instanceId ? await stack.account.describeInstance(instanceId) : undefined, drain);
  },
};

const TASKS = {
  ...CONTROL_TASKS,
  CheckRecovery: (input: unknown) => checkRecovery(input, stack),
  Reconcile: () => reconcile(stack),
  Doctor: () => runHealthChecks(stack),
};

function handleEvent(event: TaskEvent | null): Promise<unknown> {
  if (event?.task !== undefined) return routeTask(TASKS, event, context);
  return 'RequestType' in Object(event)
    ? handleCustomResource(event as CustomResourceEvent, stack)
    : routeEvent(event, stack);
}

/** The Lambda function that calls AWS. */
export const handler = createHandler(handleEvent).use(logMetrics(metrics));
