import { uniq } from 'es-toolkit';
import type { Drain } from '../../api/drain-state.ts';
import { type DrainReport, drainReportCodec, isFailure } from '../../api/reports.ts';
import { formatResultNotification } from '../../messages/notifications.ts';
import { ACTIONS } from '../actions.ts';
import type { ControlContext, Stack } from '../context.ts';
import { tryWriteWindowTag } from '../instance-tags.ts';
import { getLifecycleAction } from '../lifecycle-action.ts';
import { startRecoveryCheck } from '../recovery.ts';
import { createDrainReport } from '../report.ts';
import { isAutomatic, isLaunchGate, TRIGGERS } from '../triggers.ts';

/** The launch gate abandons an instance only if the cluster reported no Ready node, never because it was unreachable. */
const abandonsLaunch = (drain: Drain) =>
  isLaunchGate(drain) && drain.outcome === 'failed' && drain.progress.currentWait?.code === 'AwaitingReady';

async function publishReport(stack: Stack, drain: Drain, report: DrainReport) {
  const { outcome, seconds } = report;
  const json = drainReportCodec.encode(report);
  stack.log(isFailure(outcome) ? 'error' : 'info', 'drain ended', { ...json, node: report.name });
  if (!isLaunchGate(drain) && ACTIONS[drain.action].drains) {
    stack.addMetric('Drains');
    stack.addMetric('DrainSeconds', seconds);
  }
  if (abandonsLaunch(drain)) stack.addMetric('RefreshAtRisk');
  // A manual drain that fails before it lists pods has a usage error, which its caller already sees.
  const isUnexpectedFailure =
    outcome === 'failed' && (isAutomatic(drain) || drain.progress.remainingPodCount !== undefined);
  if (outcome === 'forced' || isUnexpectedFailure) stack.addMetric(outcome === 'forced' ? 'Forced' : 'Failed');
  const notifies = outcome === 'forced' || isUnexpectedFailure || (outcome === 'aborted' && isAutomatic(drain));
  const workloads = uniq(report.disruptions.map(({ workload }) => workload));
  if (workloads.length > 0) stack.addMetric('Disrupted');
  for (const workload of workloads) stack.addWorkloadMetric('Disrupted', workload);
  await Promise.all([
    // A task can run twice, so the event has the execution ARN, by which a consumer detects duplicates.
    stack.publishResult({ ...json, execution: drain.id }),
    notifies && stack.notify(formatResultNotification(stack.settings, report)),
    !notifies && workloads.length > 0 && startRecoveryCheck(stack, drain.id, report),
  ]);
}

async function completeAction({ account }: Stack, drain: Drain): Promise<void> {
  const action = getLifecycleAction(drain);
  // If the action only seemed to have ended, the instance still waits, and the reconciler starts another drain.
  if (!action || drain.outcome === 'released') return;
  // A deleted group has no tags for the IAM condition, so the call would fail with AccessDenied.
  const isInGroup = async () => (await account.describeMembership(action.instanceId)) !== undefined;
  if (drain.outcome === 'instance-gone' && !(await isInGroup())) return;
  await account
    .completeLifecycleAction(action, abandonsLaunch(drain) ? 'ABANDON' : 'CONTINUE')
    .catch(async (error: unknown) => {
      if (await isInGroup()) throw error;
    });
}

/** Completes the lifecycle action, if there is one, and returns the report as the execution's JSON output. */
export async function completeLifecycleAction(drain: Drain, { stack, clock }: ControlContext): Promise<object> {
  const report = createDrainReport(drain, clock.now());
  if (stack) {
    await completeAction(stack, drain);
    const { instanceId } = drain.node;
    // An instance that was still stopping gets a second drain once it has stopped, which detaches its volumes.
    const needsSecondDrain = TRIGGERS[drain.trigger].poweredDown && !drain.instanceStopped;
    const recordsEnd =
      instanceId &&
      drain.group &&
      isAutomatic(drain) &&
      !needsSecondDrain &&
      (drain.eventEndsAt === undefined || isFailure(report.outcome));
    // The tag keeps the reconciler from repeating a drain that failed, for as long as its event is pending.
    const deadline = Math.max(drain.window.deadline, drain.eventEndsAt ?? 0);
    await Promise.all([
      recordsEnd && tryWriteWindowTag(stack, instanceId, drain.trigger, { ...drain.window, deadline, ended: true }),
      publishReport(stack, drain, report),
    ]);
  }
  return drainReportCodec.encode(report);
}
