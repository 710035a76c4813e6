// Reads a Spillway command line, independently of the product's parser.

export const NODE_COMMANDS = ['drain', 'maintain', 'restart', 'replace', 'retire', 'uncordon'];

/** The value of `--name value` or `--name=value`. */
export function getFlagValue(args, name) {
  const index = args.findLastIndex((arg) => arg.split('=')[0] === `--${name}`);
  if (index === -1) return undefined;
  return args[index].includes('=') ? args[index].slice(name.length + 3) : args[index + 1];
}

/** Undefined if the flag is absent. */
function getBooleanFlag(args, name) {
  const flag = args.findLast((arg) => arg.split('=')[0] === `--${name}`);
  return flag && !/=(0|f|false|none)$/i.test(flag);
}

/** The flags that the invariants depend on, under the keys that an execution's input has for them. */
export const parseCliOptions = (args) => ({
  dryRun: getBooleanFlag(args, 'dry-run'),
  detach: getBooleanFlag(args, 'detach'),
  stack: getFlagValue(args, 'stack'),
  failOn: getFlagValue(args, 'fail-on'),
  timeout: getFlagValue(args, 'timeout'),
  podSelector: getFlagValue(args, 'pod-selector'),
  skipWaitForDeleteTimeout: Number(getFlagValue(args, 'skip-wait-for-delete-timeout') ?? 0),
  honorOptOuts: !args.includes('--no-honor-opt-outs'),
  keepCordon: getBooleanFlag(args, 'keep-cordon'),
  takeOver: getBooleanFlag(args, 'take-over'),
  waitForReboot: getBooleanFlag(args, 'wait-for-reboot'),
  deleteEmptydirData: getBooleanFlag(args, 'delete-emptydir-data') ?? getBooleanFlag(args, 'delete-local-data'),
  deleteLocalVolumeData: getBooleanFlag(args, 'delete-local-volume-data'),
});

/** The node command of a run that may change nodes and waits for its result, or else undefined. */
export function getNodeCommand(args) {
  const { dryRun, detach } = parseCliOptions(args);
  return NODE_COMMANDS.includes(args[0]) && !dryRun && !detach ? args[0] : undefined;
}
