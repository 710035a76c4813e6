import type { Action, RolloutRequest } from '../../functions/api/options.ts';
import { type Plan, planCodec } from '../../functions/api/reports.ts';
import { ACTIONS } from '../../functions/drain/actions.ts';
import { formatReducedRoles } from '../../functions/messages/permissions.ts';
import { describeUnrestoredNodes } from '../../functions/messages/rollout-results.ts';
import { createApprovalHandler } from '../approvals.ts';
import { connectToCluster, connectToStack, getRegion, validateConnectionFlags } from '../connection.ts';
import type { Execution, ExecutionListener } from '../executors/execution.ts';
import { EXIT_CODES, getExitCode } from '../exit-codes.ts';
import type { Flags } from '../flags.ts';
import { printJson, printLines } from '../printers/output.ts';
import { formatPlan } from '../printers/plan.ts';
import { openRolloutView } from '../printers/rollout.ts';
import { createRequest, parseFailOn } from '../request.ts';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

async function startInProcess(request: RolloutRequest, flags: Flags, listener: ExecutionListener): Promise<Execution> {
  const [connection, { startLocalExecution }] = await Promise.all([
    connectToCluster(flags),
    import('../executors/local.ts'),
  ]);
  // A login may take minutes, which must not count against the timeout.
  await connection.loadCredentials();
  const execution = startLocalExecution(request, connection, getRegion(flags), listener);
  return { ...execution, result: execution.result.finally(connection.close) };
}

async function startInStack(request: RolloutRequest, flags: Flags) {
  const [stack, { followExecution, startRolloutExecution }] = await Promise.all([
    connectToStack(flags),
    import('../executors/step-functions.ts'),
  ]);
  const arn = await startRolloutExecution(stack, request);
  return { arn, follow: (listener: ExecutionListener) => followExecution(stack, arn, listener) };
}

function printPlan(plan: Plan, action: Action, flags: Flags): void {
  const footer = ACTIONS[action].runsStandalone ? [] : [`This plan covers only the drain, not the rest of ${action}.`];
  printLines(formatReducedRoles([plan.reducedRole]), process.stderr);
  if (flags.json) printJson(planCodec.encode(plan));
  else printLines([...formatPlan(plan), ...footer]);
}

/** Runs one execution of the rollout state machine, in process or in a stack. */
export async function runRollout(action: Action, targets: string[], flags: Flags): Promise<number> {
  validateConnectionFlags(flags);
  const request = createRequest(action, targets, flags);
  const failsOnDisrupted = parseFailOn(flags);
  const stackName = flags.stack ? String(flags.stack) : undefined;
  const stackExecution = stackName ? await startInStack(request, flags) : undefined;
  const followHint = `Follow it with \`spillway status --watch --stack ${stackName}\`, or stop it with \`spillway cancel --stack ${stackName}\``;
  if (stackExecution && flags.detach) {
    if (flags.json) printJson({ outcome: 'started', execution: stackExecution.arn, nodes: [] });
    else printLines([`Started ${stackExecution.arn}`, followHint]);
    return EXIT_CODES.clean;
  }

  const command = typeof flags.exec === 'string' ? flags.exec : undefined;
  using view = openRolloutView({ stackName, hasCommand: command !== undefined });
  const approvals = createApprovalHandler(() => execution, view.screen, { command, prompts: !stackName });
  const listener: ExecutionListener = {
    ...view.listener,
    onDrain(drain) {
      view.listener.onDrain(drain);
      approvals.onDrain(drain);
    },
  };
  const execution: Execution = stackExecution?.follow(listener) ?? (await startInProcess(request, flags, listener));

  let isCancelled = false;
  function exitWithMessage(message: string): never {
    if (!request.dryRun) view.screen.writeLines(message);
    process.exit(EXIT_CODES.failed);
  }
  function handleSignal(signal: string) {
    // A closing terminal may send SIGHUP more than once, which must not interrupt the restore.
    if (isCancelled && signal === 'SIGHUP') return;
    if (stackName) exitWithMessage(`The execution continues. ${followHint}`);
    const nodes = view.listUnfinishedNodes();
    if (isCancelled || request.dryRun)
      exitWithMessage(`Stopped. ${nodes.length > 0 ? describeUnrestoredNodes(nodes) : ''}`);
    view.screen.writeLines('Cancelling.');
    isCancelled = true;
    void approvals.stop().then(execution.cancel);
  }
  for (const signal of SIGNALS) process.on(signal, handleSignal);

  const report = await execution.result.finally(approvals.stop);
  if (report.plan) {
    view[Symbol.dispose]();
    printPlan(report.plan, action, flags);
    return getExitCode(report.plan.outcome, failsOnDisrupted);
  }
  view.printSummary(report);
  const { outcome, summary, detail, resumeToken } = report;
  if (flags.json) printJson({ outcome, summary, detail, resume: resumeToken, nodes: view.formatNodesJson(report) });
  return getExitCode(outcome, failsOnDisrupted);
}
