import { kebabCase, omitBy, pick } from 'es-toolkit';
import { HOUR_MS, parseDuration } from '../functions/api/duration.ts';
import { InvalidInputError } from '../functions/api/errors.ts';
import { type Action, MAX_TIMEOUT_MS, type RolloutRequest, rolloutRequestSchema } from '../functions/api/options.ts';
import { parseOptions } from '../functions/api/validation.ts';
import { flagProblems } from '../functions/messages/problems/cli.ts';
import { validateRequest } from '../functions/rollout/request-validation.ts';
import type { Flags } from './flags.ts';

const NUMERIC_OPTIONS = ['batchSize', 'gracePeriod', 'skipWaitForDeleteTimeout', 'maxUnavailable'];
/** Commander sets these to true unless the --no- flag is given. They are omitted then, so a stack's policy applies. */
const NEGATABLE_OPTIONS = ['surge', 'honorOptOuts', 'capacityCheck'];

/** Accepts the values of Go's boolean flags. */
export function parseBoolean(flag: string, value: Flags[string]): boolean | undefined {
  if (typeof value !== 'string') return value === undefined ? undefined : Boolean(value);
  if (/^(1|t|true|0|f|false)$/i.test(value)) return /^[1t]/i.test(value);
  throw new InvalidInputError(flagProblems.InvalidBoolean(flag, value));
}

function parseDryRun(value: Flags[string]): boolean | undefined {
  if (value === 'client' || value === 'server') return true;
  return value === 'none' ? undefined : parseBoolean('dry-run', value) || undefined;
}

/** Converts the flags that have a special syntax or a special value in kubectl. */
function convertKubectlFlags(flags: Flags) {
  if (parseBoolean('disable-eviction', flags.disableEviction))
    throw new InvalidInputError(flagProblems.EvictionDisabled());
  if (/^0+$/.test(String(flags.gracePeriod))) throw new InvalidInputError(flagProblems.ZeroGracePeriod());
  return {
    force: parseBoolean('force', flags.force),
    deleteEmptydirData: parseBoolean('delete-emptydir-data', flags.deleteEmptydirData ?? flags.deleteLocalData),
    deleteLocalVolumeData: parseBoolean('delete-local-volume-data', flags.deleteLocalVolumeData),
    allowDowntime: parseBoolean('allow-downtime', flags.allowDowntime),
    takeOver: parseBoolean('take-over', flags.takeOver),
    waitForReboot: parseBoolean('wait-for-reboot', flags.waitForReboot),
    ignoreDaemonsets: parseBoolean('ignore-daemonsets', flags.ignoreDaemonsets),
    dryRun: parseDryRun(flags.dryRun),
    ...(/^-\d+$/.test(String(flags.gracePeriod)) && { gracePeriod: undefined }),
    ...((flags.timeout === '0' || parseDuration(String(flags.timeout)) === 0) && {
      timeout: `${MAX_TIMEOUT_MS / HOUR_MS}h`,
    }),
    // Scripts pass these from variables that may be empty.
    ...(flags.selector === '' && { selector: undefined }),
    ...(flags.podSelector === '' && { podSelector: undefined }),
  };
}

const formatFlagName = ([key = '']: PropertyKey[]) => (key === 'nodes' ? 'the targets' : `--${kebabCase(String(key))}`);

/** Whether `--fail-on disrupted` is set. It changes only the exit code, so it is not part of the request. */
export function parseFailOn({ failOn }: Flags): boolean {
  if (failOn === undefined || String(failOn).trim().toLowerCase() === 'disrupted') return failOn !== undefined;
  throw new InvalidInputError(flagProblems.InvalidFailOn(String(failOn)));
}

/** Converts a command line to the input of the rollout state machine, or throws InvalidInputError. */
export function createRequest(action: Action, targets: string[], flags: Flags): RolloutRequest {
  const options = Object.entries(pick(flags, Object.keys(rolloutRequestSchema.shape)))
    .filter(([key, value]) => !(NEGATABLE_OPTIONS.includes(key) && value === true))
    .map(([key, value]) => [
      key,
      NUMERIC_OPTIONS.includes(key) && /^-?\d+$/.test(String(value).trim()) ? Number(value) : value,
    ]);
  const input = {
    ...Object.fromEntries(options),
    ...convertKubectlFlags(flags),
    action,
    nodes: targets.length > 0 ? targets : undefined,
    ...(flags.exec !== undefined && flags.approve === undefined && { approve: 'after' }),
  };
  const request = parseOptions(
    rolloutRequestSchema,
    omitBy(input, (value) => value === undefined),
    formatFlagName,
  );
  validateRequest(request);
  if (typeof flags.exec === 'string' && flags.exec.trim() === '') throw new InvalidInputError(flagProblems.EmptyExec());
  if (flags.detach && !flags.stack) throw new InvalidInputError(flagProblems.DetachWithoutStack());
  if (flags.detach && flags.failOn) throw new InvalidInputError(flagProblems.DetachWithFailOn());
  if (flags.detach && flags.exec) throw new InvalidInputError(flagProblems.DetachWithExec());
  return request;
}
