import { defineProblems } from '../api/errors.ts';
import { formatList } from './text.ts';

const SEE_STATUS = 'run `spillway status`';

export const COMMAND_RESULTS = {
  release: 'the lifecycle action is completed',
  'approve-drain': 'the node will be drained',
  'approve-return': 'the node will return to service',
  cancelDrain: 'the drain will be aborted, and the node restored unless its destructive step has started',
  cancelRollout: 'the rollout starts no more nodes, and restores those whose destructive step has not started',
};

export const describeNewDeadline = (time: string) => `the deadline is ${time}`;

export const commandProblems = defineProblems({
  NoInstance: (node: string) => ({
    message: `${node} has no known instance, and operator commands are instance tags`,
    remedy: 'stop the execution; the reconciler then restores the node',
  }),
  NotDraining: (node: string) => ({ message: `${node} is not draining`, remedy: SEE_STATUS }),
  DeadlineTooLate: (node: string, latest: string) => ({
    message: `the deadline of ${node} cannot be later than ${latest}`,
    remedy: 'extend by a shorter duration',
  }),
  NotExtendable: (node: string) => ({
    message: `EC2 is stopping or reclaiming the instance of ${node}, and no lifecycle hook can delay that`,
    remedy: 'let the drain finish',
  }),
  NoLifecycleAction: (node: string) => ({
    message: `${node} has no active lifecycle action`,
    remedy: 'use `spillway cancel` or `spillway expire`',
  }),
  NotAwaitingApproval: (node: string) => ({ message: `${node} is not waiting for approval`, remedy: SEE_STATUS }),
  NotCancellable: (node: string) => ({
    message: `${node} is terminating, so its drain cannot be cancelled`,
    remedy: 'use `spillway extend` to move the deadline',
  }),
  NoInstanceToTag: () => ({
    message: 'the rollout has no instance to tag with the command',
    remedy: 'try again in a moment, or stop its execution',
  }),
  CancelIncomplete: (instanceIds: string[], cause: string) => ({
    message: `the rollout may continue, because ${formatList(instanceIds)} could not be tagged with the command: ${cause}`,
    remedy: 'run the command again, or stop the execution',
  }),
  StackRequired: (command: string) => ({
    message: `${command} is a command to a deployed stack`,
    remedy: 'add --stack NAME. Control an in-process run with its prompt and Ctrl-C',
  }),
  DrainNotFound: (target: string, stack: string) => ({
    message: `no drain of ${target} is running`,
    remedy: `run \`spillway status --stack ${stack}\`, or give the instance ID`,
  }),
  NoApplicableDrain: (command: string, stack: string) => ({
    message: `${command} applies to no running drain`,
    remedy: `run \`spillway status --stack ${stack}\``,
  }),
  AmbiguousCommand: (command: string, names: string[]) => ({
    message: `${command} could apply to ${formatList(names)}`,
    remedy: 'name a node, or pass --all',
  }),
});
