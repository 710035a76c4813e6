import { randomBytes } from 'node:crypto';
import { isPlainObject } from 'es-toolkit';
import { systemClock } from '../../functions/api/clock.ts';
import type { Drain } from '../../functions/api/drain-state.ts';
import { MINUTE_MS, SECOND_MS } from '../../functions/api/duration.ts';
import { getErrorMessage, RefusedError, RemoteError } from '../../functions/api/errors.ts';
import { formatChildName, formatExecutionArn } from '../../functions/api/execution-ids.ts';
import type { RolloutRequest } from '../../functions/api/options.ts';
import { drainReportCodec, type RolloutReport, rolloutReportCodec } from '../../functions/api/reports.ts';
import type { Rollout } from '../../functions/api/rollout-state.ts';
import { submitApproval } from '../../functions/drain/operator-commands.ts';
import { describeCaughtError, describeExecutionStatus } from '../../functions/messages/drain-results.ts';
import { stackProblems } from '../../functions/messages/problems/cli.ts';
import { cancelRollout } from '../../functions/rollout/cancellation.ts';
import type { DeployedStack } from '../deployed-stack.ts';
import type { Execution, ExecutionListener } from './execution.ts';

/** How long AWS may be unreachable before the CLI stops following. The execution continues regardless. */
const OUTAGE_TIMEOUT_MS = 10 * MINUTE_MS;

export async function startRolloutExecution(
  { stepFunctions, rolloutMachineArn }: DeployedStack,
  request: RolloutRequest,
): Promise<string> {
  const timestamp = new Date().toISOString().replaceAll(/[-:]|\..*/g, '');
  const name = `${request.dryRun ? 'plan' : request.action}-${timestamp}-${randomBytes(3).toString('hex')}`;
  // Only the SDK's retry of this call can have used the name.
  return (
    (await stepFunctions.startExecution(rolloutMachineArn, name, request)) ??
    formatExecutionArn(rolloutMachineArn, name)
  );
}

const parseFailureReport = (output: unknown) =>
  isPlainObject(output) && 'failure' in output ? rolloutReportCodec.decode(output) : undefined;

/** Follows a rollout and its child executions by polling their histories. */
export function followExecution(stack: DeployedStack, arn: string, listener: ExecutionListener): Execution {
  const { stepFunctions, readState, drainMachineArn } = stack;
  const finishedIndexes = new Set<number>();
  let rollout: Rollout | undefined;

  async function pollChild(index: number) {
    const childArn = formatExecutionArn(drainMachineArn, formatChildName(arn, index));
    const child = await stepFunctions.describeExecution(childArn);
    if (!child) return;
    if (child.status !== 'RUNNING') finishedIndexes.add(index);
    if (child.output) return listener.onReport(drainReportCodec.decode(JSON.parse(child.output)));
    const drain = await readState<Drain>(childArn);
    if (drain) listener.onDrain(drain);
  }

  async function pollRollout() {
    const execution = await stepFunctions.describeExecution(arn);
    rollout = await readState<Rollout>(arn);
    if (rollout) listener.onRollout(rollout);
    for (let index = 0; index < (rollout?.nextTargetIndex ?? 0); index += 1)
      if (!finishedIndexes.has(index)) await pollChild(index);
    return execution;
  }

  async function waitForResult(): Promise<RolloutReport> {
    const startedAt = systemClock.now();
    for (let lastResponseAt = startedAt; ;) {
      const execution = await pollRollout().catch((error: unknown) => {
        const isTransient =
          systemClock.now() - lastResponseAt < OUTAGE_TIMEOUT_MS && !(error as Error).name.startsWith('AccessDenied');
        if (isTransient) return undefined;
        throw new RefusedError(stackProblems.ExecutionUnreadable(stack.name, getErrorMessage(error)));
      });
      if (execution) lastResponseAt = systemClock.now();
      if (execution?.output) return rolloutReportCodec.decode(JSON.parse(execution.output));
      if (execution && execution.status !== 'RUNNING') {
        const report = await stepFunctions.findLatestOutput(arn, parseFailureReport);
        if (report) return report;
        const { error: name = describeExecutionStatus(execution.status), cause = 'the reconciler restores its nodes' } =
          execution;
        throw new RemoteError(name, describeCaughtError({ Error: name, Cause: cause }));
      }
      // The interval starts short for plans and small drains, and grows because these calls have a low rate limit.
      await systemClock.sleep(Math.min(2 * SECOND_MS, 100 + (systemClock.now() - startedAt) / 10));
    }
  }

  return {
    result: waitForResult(),
    submitApproval: async (drain, approved) => submitApproval(await stack.getAccount(), drain, approved),
    cancel: async () => rollout && cancelRollout(await stack.getAccount(), rollout),
  };
}
