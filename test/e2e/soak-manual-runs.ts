// The CLI runs of a soak round: manual actions, their interruptions and follow-up runs, and concurrent second runs.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitUntil } from '../testenv/processes.ts';

const ACTION_FLAGS = {
  drain: [],
  // A node whose kubelet is dead never becomes Ready again.
  maintain: ['--exec', 'sleep 1', '--join-timeout', '8s'],
  restart: ['--join-timeout', '8s'],
};

/** `timeoutMs` is the drain timeout. Every run adds `{ node, role, action, signal, report }` to `results`. */
export function createManualRuns(env, timeoutMs) {
  const results = [];

  const hasReachedStage = {
    start: () => true,
    cordon: async (node) => (await env.cluster.getNode(node))?.spec.unschedulable ?? false,
    step: (node) =>
      env.listExecCommands().some((command) => command.node === node) ||
      env.aws.calls.some(
        ({ action, input }) =>
          action === 'RebootInstances' && env.instanceNodes.nodeNames.get(input.InstanceId[0]) === node,
      ),
  };

  /** Resolves `delayMs` after the node has reached `stage`, or after `operation` has ended before that stage. */
  async function waitForStage(node, { stage, delayMs }, operation) {
    let hasEnded = false;
    const setEnded = () => {
      hasEnded = true;
    };
    operation.then(setEnded, setEnded);
    await waitUntil(`node ${node} to reach stage ${stage}`, () => hasEnded || hasReachedStage[stage](node));
    await sleep(delayMs);
  }

  function startRun(node, role, action) {
    const flags = action === 'uncordon' ? [] : ['--timeout', `${timeoutMs}ms`, ...ACTION_FLAGS[action]];
    const running = env.runCli([action, node, '--json', ...flags]);
    const result = { node, role, action };
    results.push(result);
    const finished = running.then(({ code, signal, report, stderr }) => {
      // A run that is refused before it starts has no node report.
      const summary = report?.error ? JSON.stringify(report.error) : stderr;
      result.report = report?.nodes[0] ?? { outcome: report?.outcome ?? signal ?? `exit code ${code}`, summary };
      return result;
    });
    return { child: running.child, exited: once(running.child, 'exit'), result, finished };
  }

  /** A rerun does not wait for the `--exec` command of a killed run, so it may be refused. */
  async function runFollowUp(node, action, followUp) {
    const rerun = followUp === 'rerun' ? await startRun(node, 'rerun', action).finished : undefined;
    if (!rerun || rerun.report.outcome === 'failed') await startRun(node, 'uncordon', 'uncordon').finished;
  }

  return {
    results,

    /** Runs a second action on the node while `operation`, a promise, is draining it. */
    async runSecond({ node, secondRun }, operation) {
      await waitForStage(node, { stage: 'cordon', delayMs: secondRun.delayMs }, operation);
      await startRun(node, 'second', secondRun.action).finished;
    },

    /**
     * Starts the trigger's action. `exited` resolves when its process has exited. `finish` resolves after its
     * interruption and, once `followUpGate` has resolved, the follow-up run.
     */
    startFirst({ node, action, interruption }) {
      const { child, exited, result, finished } = startRun(node, 'first', action);
      async function finish(followUpGate) {
        if (interruption) await waitForStage(node, interruption, exited);
        if (interruption && child.kill(interruption.signal)) {
          result.signal = interruption.signal;
          await Promise.all([exited, followUpGate]);
          await runFollowUp(node, action, interruption.followUp);
        }
        await finished;
      }
      return { exited, finish };
    },
  };
}
