import type { CaughtError } from '../api/errors.ts';
import { DRAIN_STATE_LABEL } from '../api/node-annotation.ts';
import type { RolloutReport } from '../api/reports.ts';
import { describeCaughtError } from './drain-results.ts';
import { formatList } from './text.ts';

/** More names are selected by their label instead. */
const MAX_COMMAND_NODE_COUNT = 100;

export const describeUnrestoredNodes = (nodes: string[]) =>
  `${formatList(nodes)} may still be cordoned or tainted. Fix: run \`spillway uncordon ${nodes.length > MAX_COMMAND_NODE_COUNT ? `-l ${DRAIN_STATE_LABEL}` : nodes.join(' ')}\``;

export const describeRestoreFailure = (error: CaughtError, nodes: string[]) =>
  `some changes could not be reverted: ${describeCaughtError(error)}${nodes.length > 0 ? `; ${describeUnrestoredNodes(nodes)}` : ''}`;

export const describeReturnedPods = (pods: string[]) =>
  `${formatList(pods)} returned to the cordoned node again, and is killed with the instance`;

export function summarizeRollout(
  { action, counts, notStartedCount, plan }: Pick<RolloutReport, 'action' | 'counts' | 'notStartedCount' | 'plan'>,
  retiredGroup?: string,
  disruptedWorkloads: string[] = [],
): string {
  if (plan) return `the plan is ${plan.outcome}`;
  const outcomes = [...Object.entries(counts), ['not started', notStartedCount]]
    .filter(([, count]) => count)
    .map(([outcome, count]) => `${count} ${outcome}`);
  const disrupted =
    disruptedWorkloads.length > 0 ? `; the disrupted workloads include ${disruptedWorkloads.join(', ')}` : '';
  const suffix = retiredGroup ? `; group ${retiredGroup} is scaled to zero and can be deleted` : '';
  return `${action}: ${outcomes.join(', ') || 'no nodes remained'}${disrupted}${suffix}`;
}

export const formatRolloutFailure = ({ summary, detail, problemNodes, resumeToken }: RolloutReport) =>
  [
    summary,
    detail,
    ...problemNodes.map((node) => `${node.name}: ${node.summary}`),
    resumeToken && `to skip the finished nodes, add "resume": "${resumeToken}"`,
  ]
    .filter(Boolean)
    .join('\n');
