import { parseDuration } from './duration.ts';
import { InvalidInputError } from './errors.ts';
import type { PolicyOptions, RolloutRequest } from './options.ts';

type Options = PolicyOptions & RolloutRequest;

export const DEFAULTS = {
  action: 'drain',
  timeout: '30m',
  onDeadline: 'abort',
  batchSize: 50,
  surge: true,
  surgeTimeout: '3m',
  allowDowntime: false,
  honorOptOuts: true,
  evictDaemonSets: false,
  loadBalancerDelay: '1m',
  maxConcurrentDrains: 20,
  joinTimeout: '15m',
  shortTimeout: '3m',
  launchGate: false,
  maintenanceLead: '2h',
  force: false,
  deleteEmptydirData: false,
  deleteLocalVolumeData: false,
  ignoreDaemonsets: true,
  takeOver: false,
  waitForReboot: false,
  keepCordon: false,
  approve: 'both',
  maxUnavailable: 1,
  pause: '0s',
  byZone: false,
  capacityCheck: true,
} as const satisfies Options;

export function convertToMs(duration: string): number {
  const durationMs = parseDuration(duration);
  if (durationMs !== undefined) return durationMs;
  throw new InvalidInputError({
    code: 'InvalidDuration',
    message: `"${duration}" is not a duration`,
    remedy: 'write it like 90s, 10m or 1h30m',
  });
}

/** Merges `layers` over the defaults. Later layers take precedence. */
export function resolvePolicy(...layers: Options[]) {
  const findOption = <Key extends keyof Options>(key: Key) =>
    layers.findLast((layer) => layer[key] !== undefined)?.[key];
  const getOption = <Key extends keyof typeof DEFAULTS>(key: Key) =>
    (findOption(key) ?? DEFAULTS[key]) as NonNullable<Options[Key]>;
  return {
    timeoutMs: convertToMs(getOption('timeout')),
    onDeadline: getOption('onDeadline'),
    batchSize: getOption('batchSize'),
    surge: getOption('surge'),
    surgeTimeoutMs: convertToMs(getOption('surgeTimeout')),
    allowDowntime: getOption('allowDowntime'),
    honorOptOuts: getOption('honorOptOuts'),
    evictDaemonSets: getOption('evictDaemonSets'),
    loadBalancerDelayMs: convertToMs(getOption('loadBalancerDelay')),
    maxConcurrentDrains: getOption('maxConcurrentDrains'),
    joinTimeoutMs: convertToMs(getOption('joinTimeout')),
    shortTimeoutMs: convertToMs(getOption('shortTimeout')),
    launchGate: getOption('launchGate'),
    maintenanceLeadMs: convertToMs(getOption('maintenanceLead')),
    force: getOption('force'),
    deleteEmptydirData: getOption('deleteEmptydirData'),
    deleteLocalVolumeData: getOption('deleteLocalVolumeData'),
    ignoreDaemonsets: getOption('ignoreDaemonsets'),
    takeOver: getOption('takeOver'),
    waitForReboot: getOption('waitForReboot'),
    keepCordon: getOption('keepCordon'),
    approve: getOption('approve'),
    // `drain` is usually followed by `kubectl uncordon`, which would not remove the exclusion label.
    leaveLoadBalancers: findOption('leaveLoadBalancers') ?? findOption('action') !== 'drain',
    gracePeriodSeconds: findOption('gracePeriod'),
    podSelector: findOption('podSelector'),
    skipWaitForDeleteTimeoutSeconds: findOption('skipWaitForDeleteTimeout'),
  };
}

export type Policy = ReturnType<typeof resolvePolicy> & {
  /** Pods whose eviction needs consent stay on the node, instead of causing a refusal. */
  leavesProtectedPods?: boolean;
};
