import { defineProblems } from '../../api/errors.ts';

const OMIT_ONE = 'omit one of them';

export const flagProblems = defineProblems({
  InvalidUsage: (message: string, suggestion?: string) => ({
    message,
    remedy: suggestion ? `did you mean ${suggestion}?` : 'see --help',
  }),
  UnsupportedCommand: (command: string, remedy: string) => ({ message: `unknown command '${command}'`, remedy }),
  UnsupportedFlag: (flag: string, remedy: string) => ({ message: `--${flag} is not supported`, remedy }),
  InvalidBoolean: (flag: string, value: string) => ({
    message: `--${flag}: "${value}" is neither true nor false`,
    remedy: `write --${flag} or --${flag}=false`,
  }),
  InvalidUserExtra: (value: string) => ({
    message: `--as-user-extra: "${value}" has no key or no equals sign`,
    remedy: 'write --as-user-extra KEY=VALUE',
  }),
  EvictionDisabled: () => ({
    message: '--disable-eviction would bypass every PodDisruptionBudget at once',
    remedy: 'use --on-deadline force with a short --timeout',
  }),
  ZeroGracePeriod: () => ({
    message: '--grace-period=0 would delete pod objects before their containers have stopped',
    remedy: 'use --grace-period=1',
  }),
  InvalidFailOn: (value: string) => ({
    message: `--fail-on: "${value}" is not an outcome that it accepts`,
    remedy: 'write --fail-on disrupted',
  }),
  EmptyExec: () => ({ message: '--exec is empty', remedy: 'give the command to run for each node' }),
  EmptyStack: () => ({ message: '--stack is empty', remedy: "give the stack's name" }),
  DetachWithoutStack: () => ({ message: '--detach requires a deployed stack', remedy: 'add --stack NAME' }),
  DetachWithFailOn: () => ({ message: '--detach exits before there is an outcome for --fail-on', remedy: OMIT_ONE }),
  DetachWithExec: () => ({ message: '--exec runs in this process, so --detach cannot be used', remedy: OMIT_ONE }),
  ConflictingCluster: (flag: string) => ({ message: `--stack and --${flag} both select a cluster`, remedy: OMIT_ONE }),
});

export const stackProblems = defineProblems({
  StackNotFound: (stack: string) => ({
    message: `there is no stack ${stack} in this account and Region`,
    remedy: 'check the name, which is Spillway-CLUSTER by default, and AWS_PROFILE and --region',
  }),
  StackUnreadable: (stack: string, cause: string) => ({
    message: `cannot describe stack ${stack}: ${cause}`,
    remedy: 'set AWS credentials that allow cloudformation:DescribeStacks, and a Region',
  }),
  NotOneSpillway: (stack: string, count: number) => ({
    message: `stack ${stack} contains ${count > 1 ? 'more than one' : 'no'} Spillway construct`,
    remedy: 'name a stack that contains exactly one',
  }),
  InvokeFailed: (cause: string) => ({
    message: `cannot invoke the stack's control function: ${cause}`,
    remedy: 'check that you have lambda:InvokeFunction, and read its log',
  }),
  ExecutionUnreadable: (stack: string, cause: string) => ({
    message: `the rollout continues, but its execution cannot be read: ${cause}`,
    remedy: `run \`spillway status --watch --stack ${stack}\``,
  }),
});
