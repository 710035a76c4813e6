import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { isatty } from 'node:tty';
import { attempt } from 'es-toolkit';
import { type Drain, getNodeLabel } from '../functions/api/drain-state.ts';
import { getErrorMessage } from '../functions/api/errors.ts';
import type { Approval } from '../functions/api/tags.ts';
import { ACTIONS } from '../functions/drain/actions.ts';
import { getAwaitedApproval } from '../functions/drain/deadlines.ts';
import type { Execution } from './executors/execution.ts';
import { openLineReader } from './line-reader.ts';
import type { Screen } from './printers/screen.ts';

const PROMPTS: Record<Approval, string> = {
  'approve-drain': 'Drain it?',
  'approve-return': 'It is drained. Is the maintenance finished, and may it return to service?',
};

/**
 * A shell does not forward signals, so its whole process group is signaled. In a terminal the command must stay in the
 * foreground group to read input, and the terminal signals that group itself.
 */
const USES_PROCESS_GROUP = !isatty(0) && process.platform !== 'win32';

/** Submits the approvals of `maintain`, from the exit code of `command` or from prompts. */
export function createApprovalHandler(
  getExecution: () => Execution,
  screen: Screen,
  { command, prompts }: { command?: string; prompts: boolean },
) {
  const handledKeys = new Set<string>();
  const children = new Set<ChildProcess>();
  const runningCommands = new Set<Promise<unknown>>();
  let lineReader: ReturnType<typeof openLineReader> | undefined;
  const getLineReader = () => (lineReader ??= openLineReader());
  let promptQueue: Promise<unknown> = Promise.resolve();
  let isStopped = false;

  async function runCommand(commandLine: string, drain: Drain) {
    // The node's name is passed in the environment, never in the command line. Stdout is reserved for the report.
    const env = { ...process.env, SPILLWAY_NODE: drain.node.name, SPILLWAY_INSTANCE_ID: drain.node.instanceId ?? '' };
    screen.writeLines(`${getNodeLabel(drain)}  running the command`);
    const child = spawn(commandLine, {
      shell: true,
      detached: USES_PROCESS_GROUP,
      env,
      stdio: [process.stdin.isTTY ? 'inherit' : 'ignore', process.stderr, process.stderr],
    });
    children.add(child);
    const [[code, signal]] = await Promise.all([
      once(child, 'exit').catch((error: unknown) => [undefined, getErrorMessage(error)]),
      // Without the record, a later run assumes that the command is still running.
      child.pid &&
        getExecution()
          .recordCommand?.(drain, USES_PROCESS_GROUP ? -child.pid : child.pid)
          .catch(() => {}),
    ]);
    children.delete(child);
    if (code !== 0)
      screen.writeLines(`${getNodeLabel(drain)}  the command ended with ${signal ?? `exit code ${code}`}`);
    await getExecution().submitApproval(drain, code === 0);
  }

  async function promptForApproval(drain: Drain, approval: Approval) {
    if (isStopped) return;
    const answer = await screen.prompt(`${getNodeLabel(drain)}  ${PROMPTS[approval]} [y/N] `, getLineReader().readLine);
    // A signal closes stdin, and is a cancellation rather than an answer.
    if (isStopped) return;
    if (answer === undefined)
      screen.writeLines('Cannot read an answer, because stdin is closed. Fix: use a terminal, --exec or --stack');
    const approved = /^y(es)?$/i.test(answer?.trim() ?? '');
    if (approved || approval === 'approve-return') return getExecution().submitApproval(drain, approved);
    isStopped = true;
    return getExecution().cancel();
  }

  const reportError = (error: unknown) =>
    screen.writeLines(`could not submit the approval: ${getErrorMessage(error)}. Fix: run \`spillway approve\``);

  return {
    onDrain(drain: Drain) {
      // Input that is typed during the drain must be read, so that it is dropped.
      if (prompts && !isStopped && command === undefined && ACTIONS[drain.action].nodeAction === 'wait-for-approval')
        getLineReader();
      const approval = getAwaitedApproval(drain);
      if (!approval || isStopped || handledKeys.has(drain.id + approval)) return;
      handledKeys.add(drain.id + approval);
      if (command !== undefined && approval === 'approve-return')
        runningCommands.add(runCommand(command, drain).catch(reportError));
      else if (prompts) promptQueue = promptQueue.then(() => promptForApproval(drain, approval)).catch(reportError);
    },
    /** Terminates the running commands. Their nodes are in an unknown state, so they stay cordoned. */
    async stop() {
      isStopped = true;
      for (const { pid } of children) if (pid) attempt(() => process.kill(USES_PROCESS_GROUP ? -pid : pid));
      await Promise.all(runningCommands);
      lineReader?.close();
    },
  };
}
