import prettyMs from 'pretty-ms';
import { type Drain, getNodeLabel, isDraining } from '../../functions/api/drain-state.ts';
import { SECOND_MS } from '../../functions/api/duration.ts';
import type { Blocker, DrainReport, NodeStatus, PodRecord } from '../../functions/api/reports.ts';
import { getAwaitedApproval, getDeadlines } from '../../functions/drain/deadlines.ts';
import { TRIGGERS } from '../../functions/drain/triggers.ts';
import { formatBlockerLines } from '../../functions/messages/blockers.ts';
import { formatCount, indentContinuation } from '../../functions/messages/text.ts';
import { clock } from '../clock.ts';
import type { Block } from './screen.ts';

export const formatDuration = (durationMs: number) =>
  prettyMs(Math.max(0, durationMs), {
    secondsDecimalDigits: durationMs < 10 * SECOND_MS ? 1 : 0,
    unitCount: 2,
    keepDecimalsOnWholeSeconds: false,
  });

function getPhase(drain: Drain): NodeStatus['phase'] {
  const { currentWait } = drain.progress;
  if (getAwaitedApproval(drain)) return 'awaiting-approval';
  if (drain.nextState === 'RunNodeAction' || drain.nextState === 'WaitForNodeReady') return 'returning';
  if (!isDraining(drain)) return 'finishing';
  if (currentWait?.code === 'Queued') return 'queued';
  return currentWait && currentWait.severity !== 'moving' ? 'blocked' : 'moving';
}

function suggestCommands(drain: Drain, phase: NodeStatus['phase']): string[] {
  if (phase === 'awaiting-approval') return ['approve', 'cancel'];
  if (phase !== 'blocked') return [];
  if (TRIGGERS[drain.trigger].restoresNode) return ['extend 30m', 'cancel'];
  return drain.hook ? ['extend 30m', 'expire', 'release'] : ['expire'];
}

export function convertToNodeStatus(drain: Drain, stackName?: string): NodeStatus {
  const { totalPodCount, remainingPodCount, blockers } = drain.progress;
  const name = getNodeLabel(drain);
  const phase = getPhase(drain);
  return {
    name,
    instanceId: drain.node.instanceId,
    trigger: drain.trigger,
    action: drain.action,
    phase,
    evictedPodCount: remainingPodCount === undefined ? undefined : totalPodCount - remainingPodCount,
    remainingPodCount,
    deadline: isDraining(drain) ? new Date(getDeadlines(drain, clock.now()).deadline).toISOString() : undefined,
    blockers,
    commands: stackName
      ? suggestCommands(drain, phase).map((command) => `spillway ${command} ${name} --stack ${stackName}`)
      : [],
  };
}

export const formatBlockers = (blockers: Blocker[], detail?: 'remedy') =>
  blockers.flatMap((blocker) => indentContinuation(formatBlockerLines(blocker, detail))).map((line) => `  ${line}`);

function formatPodCount({ evictedPodCount, remainingPodCount }: NodeStatus): string | undefined {
  if (remainingPodCount === undefined) return undefined;
  return evictedPodCount === undefined
    ? `${formatCount(remainingPodCount, 'pod')} remaining`
    : `${evictedPodCount}/${formatCount(evictedPodCount + remainingPodCount, 'pod')} evicted`;
}

export function formatStatusBlock(status: NodeStatus): Block {
  const { name, trigger, phase, deadline, blockers, commands } = status;
  const footerLines = [
    ...(status.owner ? [`  owned by ${status.owner}`] : []),
    ...(status.detail ? [`  ${status.detail}`] : []),
    ...commands.map((command) => `  $ ${command}`),
  ];
  const [first] = blockers;
  if (first && ['AwaitingApproval', 'AwaitingEvent', 'AwaitingReady'].includes(first.reason))
    return { key: name, summary: first.message, lines: [`${name}  ${first.message}`, ...footerLines] };

  // Counts and pod names change constantly, so they are not part of the summary.
  // A detach can take minutes on a node that shows no remaining pod, so it is printed although it is `moving`.
  const notable = blockers.filter(({ reason, severity }) => severity !== 'moving' || reason === 'VolumeDetaching');
  const summary = phase + notable.map(({ reason, object }) => reason + object).join('');
  const podCount = formatPodCount(status);
  const fields = [
    trigger !== 'manual' && trigger,
    (phase !== 'moving' || !podCount) && phase.replace('-', ' '),
    podCount,
    deadline && `deadline in ${formatDuration(Date.parse(deadline) - clock.now())}`,
  ];
  // The count in the first line already shows that pods are being evicted.
  const shown = blockers.filter(
    ({ reason }) => reason !== 'Evicting' && (reason !== 'Stopping' || blockers.length === 1),
  );
  return {
    key: name,
    summary,
    lines: [`${name}  ${fields.filter(Boolean).join(', ')}`, ...formatBlockers(shown), ...footerLines],
  };
}

export const formatPodRecords = ({ forcedPods = [], impacts }: { forcedPods?: PodRecord[]; impacts: PodRecord[] }) => [
  ...forcedPods.map(({ pod, message }) => `  ${pod}  was forced (${message})`),
  ...impacts
    .filter(({ uid, reason }) => !forcedPods.some((forced) => forced.uid === uid && forced.reason === reason))
    .map(({ pod, message }) => `  ${pod}  ${message}`),
];

/** How a drain ended, with each remaining blocker on lines of its own, as while it ran. */
export function formatDrainReport(report: DrainReport, { includesPods = true } = {}): string[] {
  const { name, outcome, seconds, blockers, forcedPods, impacts } = report;
  const summary = report.shortSummary ?? report.summary;
  const shown = blockers.filter(({ severity, reason }) => severity !== 'moving' && reason !== 'AwaitingApproval');
  return [
    `${name}  ${outcome} after ${formatDuration(seconds * SECOND_MS)}${summary ? `: ${summary}` : ''}`,
    ...formatBlockers(shown, 'remedy'),
    // The summary already describes a single forced pod.
    ...(includesPods ? formatPodRecords({ forcedPods: forcedPods.length > 1 ? forcedPods : [], impacts }) : []),
  ];
}
