import { countBy, uniq } from 'es-toolkit';
import { SECOND_MS } from '../../functions/api/duration.ts';
import type { NodePlan, Plan, PlannedStep } from '../../functions/api/reports.ts';
import { formatCount } from '../../functions/messages/text.ts';
import { formatBlockers, formatDuration, formatPodRecords } from './drain.ts';

/** A larger plan shows only the nodes that have a problem, without their steps. `--json` has everything. */
const MAX_DETAILED_NODE_COUNT = 5;

const formatStep = ({ pod, action, offsetSeconds, note }: PlannedStep) =>
  `  ${(offsetSeconds === undefined ? '' : `+${offsetSeconds}s`).padStart(6)}  ${action.padEnd(7)}  ${pod}${note ? `  (${note})` : ''}`;

/** Those that no blocker shows. */
const listPlacementRemedies = ({ unschedulablePods, blockers }: NodePlan) =>
  uniq(unschedulablePods.flatMap(({ remedy }) => remedy ?? [])).filter(
    (remedy) => !blockers.some((blocker) => blocker.remedy === remedy),
  );

function formatNodePlan(node: NodePlan, includesSteps: boolean): string[] {
  const { evict, skip, blocked, surge } = countBy(node.steps, ({ action }) => action);
  const counts = [evict && `${evict} to evict`, skip && `${skip} to skip`, blocked && `${blocked} blocked`].filter(
    Boolean,
  );
  const duration =
    node.outcome !== 'blocked' && node.outcome !== 'refused' && node.seconds > 0
      ? `, about ${formatDuration(node.seconds * SECOND_MS)}`
      : '';
  return [
    `${node.name}  ${node.outcome}${duration}${counts.length > 0 ? `: ${counts.join(', ')}` : ''}${surge ? ` (${surge} surged first)` : ''}`,
    ...(node.detail ? [`  ${node.detail}`] : []),
    ...(includesSteps ? node.steps.map(formatStep) : []),
    ...formatBlockers(node.blockers),
    ...formatPodRecords(node),
    ...node.unschedulablePods
      .filter(
        ({ pod }) =>
          !node.impacts.some(
            (impact) => impact.pod === pod && ['NowhereToGo', 'Unschedulable'].includes(impact.reason),
          ),
      )
      .map(({ pod, message }) => `  ${pod}  will be Pending: ${message}`),
    ...listPlacementRemedies(node).map((remedy) => `  fix: ${remedy}`),
    ...(node.unknownPlacements ?? []).map(({ pod, message }) => `  ${pod}  placement unknown: ${message}`),
  ];
}

export function formatPlan({ nodes, seconds, truncated }: Plan): string[] {
  const isDetailed = nodes.length <= MAX_DETAILED_NODE_COUNT;
  const shown = nodes.filter(
    (node) =>
      isDetailed ||
      node.outcome !== 'clean' ||
      node.impacts.length + node.unschedulablePods.length > 0 ||
      node.unknownPlacements,
  );
  const counts = Object.entries(countBy(nodes, ({ outcome }) => outcome)).map(
    ([outcome, count]) => `${count} ${outcome}`,
  );
  const total = `${formatCount(nodes.length, 'node')}: ${[...counts, `about ${formatDuration(seconds * SECOND_MS)} in total`].join(', ')}`;
  return [
    ...shown.flatMap((node) => formatNodePlan(node, isDetailed)),
    ...(nodes.length === 1 ? [] : [total]),
    ...(truncated ? ["Details were omitted to fit the execution's output. Plan fewer nodes to see them."] : []),
  ];
}
