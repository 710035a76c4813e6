import { type Command, Option } from 'commander';

/** As commander parses them: text, a list for a repeatable flag, or a boolean for a flag without a value. */
export type Flags = Record<string, string | string[] | boolean | undefined>;

/** As in kubectl, these also accept `--flag=true` and `--flag=false`, and never consume the next argument. */
const BOOLEAN_FLAGS = [
  'force',
  'delete-emptydir-data',
  'delete-local-data',
  'delete-local-volume-data',
  'allow-downtime',
  'take-over',
  'wait-for-reboot',
  'ignore-daemonsets',
  'disable-eviction',
  'match-server-version',
  'disable-compression',
  'insecure-skip-tls-verify',
  'warnings-as-errors',
  'dry-run',
];

/** kubectl flags that Spillway does not support, with the alternative. */
export const UNSUPPORTED_FLAGS: { name: string; shortName?: string; remedy: string }[] = [
  { name: 'output', shortName: 'o', remedy: 'use --json' },
  { name: 'profile', remedy: "it is kubectl's profiler; to select AWS credentials, set AWS_PROFILE" },
  { name: 'warnings-as-errors', remedy: 'test the exit code, which is 3 when pods were forced' },
];

/** kubectl's flags that select a cluster or an identity, besides --kubeconfig and --context. */
const KUBECONFIG_FLAGS = [
  '--cluster <name>',
  '--user <name>',
  '-s, --server <url>',
  '--certificate-authority <file>',
  '--insecure-skip-tls-verify [bool]',
  '--tls-server-name <name>',
  '--client-certificate <file>',
  '--client-key <file>',
  '--token <token>',
  '--username <name>',
  '--password <password>',
  '--as <user>',
  '--as-uid <uid>',
];
const REPEATABLE_FLAGS = ['--as-group <group>', '--as-user-extra <key=value>'];

/** kubectl flags that do not affect the result of a drain. */
const IGNORED_FLAGS = [
  '-n, --namespace <name>',
  '-v, --v <level>',
  '--vmodule <levels>',
  '--cache-dir <path>',
  '--kuberc <path>',
  '--profile-output <path>',
  '--log-flush-frequency <time>',
  '--match-server-version [bool]',
];

const addHiddenFlags = (command: Command, ...flags: string[]) =>
  flags.reduce((result, flag) => result.addOption(new Option(flag).hideHelp()), command);

/**
 * Makes commander parse `--dry-run NODE`, `--force=false` and `-l=a=b` as kubectl does. Moves the command to the front,
 * because kubectl also accepts flags before it, as in `kubectl --context prod drain`.
 */
export function normalizeArguments(args: string[], program: Command): string[] {
  const options = program.commands.flatMap((command) => command.options);
  const isCommand = (arg = '') => program.commands.some((command) => command.name() === arg);
  const normalized = [...args];
  let commandIndex: number | undefined;
  for (let index = 0; index < args.length && args[index] !== '--'; index += 1) {
    const arg = args[index] ?? '';
    const option = options.find(({ short, long }) => arg === short || arg === long);
    if (!arg.startsWith('-')) commandIndex ??= index;
    else if (BOOLEAN_FLAGS.includes(arg.slice(2))) normalized[index] = `${arg}=true`;
    // The argument after an unknown flag is probably its value, and the flag is the error to report.
    else if (
      option
        ? option.required
        : /^--[^=]+$/.test(arg) && /^[^-]/.test(args[index + 1] ?? '') && !isCommand(args[index + 1])
    )
      index += 1;
    else normalized[index] = arg.replace(/^(-[lnosv])=(?=.)/, '$1');
  }
  return commandIndex === undefined ? normalized : [...normalized.splice(commandIndex, 1), ...normalized];
}

/** A command that takes only a group still parses the other kinds of target, so that it can reject them by name. */
export const addTargetFlags = (command: Command, { groupOnly = false } = {}) =>
  (groupOnly
    ? addHiddenFlags(command.usage('--group <name> [options]').argument('[targets...]'), '-l, --selector <selector>')
    : command
        .argument('[targets...]', 'node names (also node/NAME) or instance IDs')
        .option('-l, --selector <selector>', 'a label selector for nodes')
  ).option('--group <name>', 'an Auto Scaling group or a node group');

export const addDrainFlags = (command: Command) =>
  addHiddenFlags(command, '--delete-local-data [bool]', '--disable-eviction [bool]')
    .option('--timeout <duration>', 'per node; 0 means the maximum of 24h (default: 30m)')
    .option('--on-deadline <force|abort>', 'force-delete the blocked pods, or restore the node (default: abort)')
    .option('--batch-size <count>', 'concurrent eviction requests per node (default: 50)')
    .option('--no-surge', 'never start a replacement pod before the eviction')
    .option(
      '--surge-timeout <duration>',
      'how long a precautionary (class 3) wait lasts without progress (default: 3m)',
    )
    .option('--allow-downtime [bool]', 'evict a last replica whose replacement lacks capacity or cannot start')
    .option('--fail-on <outcome>', 'disrupted: exit 3 for that outcome too')
    .option('--keep-cordon', 'leave a node cordoned when its drain is aborted')
    .option('--force [bool]', 'evict running pods that have no owner reference')
    .option('--delete-emptydir-data [bool]', 'evict pods with emptyDir volumes, which deletes their data')
    .option('--ignore-daemonsets [bool]', '=false refuses a node with DaemonSet pods')
    .option('--evict-daemon-sets', 'evict DaemonSet pods too, after all others')
    .option('--no-honor-opt-outs', "ignore other tools' do-not-evict annotations")
    .option('--grace-period <seconds>', "instead of each pod's own; -1 keeps the pod's own")
    .option('--pod-selector <selector>', 'evict only the matching pods')
    .option('--skip-wait-for-delete-timeout <seconds>', 'stop waiting for a pod this long after its grace period')
    .option('--leave-load-balancers', 'exclude the node from load balancers (default: for every action except drain)')
    .option('--load-balancer-delay <duration>', 'how long load balancers get to deregister the node (default: 1m)');

export const addRolloutFlags = (command: Command) =>
  command
    .option('--max-unavailable <N|N%>', 'nodes per batch (default: 1)')
    .option('--pause <duration>', 'the delay between batches')
    .option('--by-zone', 'one Availability Zone at a time')
    .option('--join-timeout <duration>', 'how long a node may take to become Ready (default: 15m)')
    .option('--resume <token>', "skip the nodes that an earlier run finished; the token is in that run's report");

export const addOwnershipFlags = (command: Command) =>
  command.option('--take-over [bool]', 'take a node from a run that is still alive');

export const addTerminationFlags = (command: Command) =>
  command.option('--delete-local-volume-data [bool]', 'terminate instances that hold a local PersistentVolume');

export const addApprovalFlags = (command: Command) =>
  command
    .option('--exec <command>', 'run this for each drained node, with SPILLWAY_NODE in its environment')
    .option('--wait-for-reboot [bool]', 'also wait for a new boot ID before the node returns to service')
    .option(
      '--approve <both|after>',
      'ask before and after each node, or only after (default: both; with --exec, never)',
    );

export const addStackFlags = (command: Command) =>
  command
    .option('--stack <name>', 'run through this deployed stack, with only AWS credentials')
    .option('--region <name>', "the AWS Region (default: the profile's)")
    .option('--json', 'print one JSON report to stdout');

export function addConnectionFlags(command: Command): Command {
  command
    .option('--kubeconfig <file>', 'default: $KUBECONFIG or ~/.kube/config')
    .option('--context <name>', 'the kubeconfig context');
  addHiddenFlags(
    command,
    ...KUBECONFIG_FLAGS,
    '--disable-compression [bool]',
    '--chunk-size <count>',
    '--request-timeout <duration>',
    ...IGNORED_FLAGS,
    ...UNSUPPORTED_FLAGS.map(
      ({ name, shortName }) =>
        `${shortName ? `-${shortName}, ` : ''}--${name} ${BOOLEAN_FLAGS.includes(name) ? '[bool]' : '<value>'}`,
    ),
  );
  const appendValue = (value: string, values?: string[]) => (value ? [...(values ?? []), value] : values);
  for (const flag of REPEATABLE_FLAGS) command.addOption(new Option(flag).hideHelp().argParser(appendValue));
  return addStackFlags(command);
}
