import { uniq } from 'es-toolkit';
import { type Drain, getNodeLabel } from '../api/drain-state.ts';
import { SECOND_MS } from '../api/duration.ts';
import { type DrainReport, isFailure, listDisruptions } from '../api/reports.ts';
import { summarizeDrain } from '../messages/drain-results.ts';
import { describeReducedRole } from '../messages/permissions.ts';
import { ACTIONS } from './actions.ts';
import { isLaunchGate, TRIGGERS } from './triggers.ts';

const MAX_WORKLOAD_COUNT = 5;

/** The errors with which a drain execution fails after it has reported. */
export const FAILURE_ERRORS = { failed: 'DrainFailed', aborted: 'DrainAborted' };

export function createDrainReport(drain: Drain, now: number): DrainReport {
  const { trigger, action, node, progress, outcome = 'failed' } = drain;
  const name = getNodeLabel(drain);
  const evictedPodCount = progress.totalPodCount - (progress.remainingPodCount ?? 0);
  const wouldUncordon = TRIGGERS[trigger].restoresNode && (isFailure(outcome) || ACTIONS[action].returnsToService);
  const { summary, shortSummary } = summarizeDrain(drain, {
    evictedPodCount,
    uncordoned: !ACTIONS[action].drains && outcome === 'clean',
    launchSucceeded: isLaunchGate(drain) && outcome === 'clean',
    keptEarlierCordon: node.cordonedBefore === true && wouldUncordon,
  });
  const disruptions = listDisruptions(progress.impacts);
  return {
    name,
    instanceId: node.instanceId,
    group: drain.group?.name,
    trigger,
    action,
    outcome,
    summary,
    shortSummary,
    seconds: (now - drain.window.startedAt) / SECOND_MS,
    evictedPodCount,
    cordonedBefore: node.cordonedBefore,
    blockers: progress.blockers,
    forcedPods: progress.forcedPods,
    impacts: progress.impacts,
    disruptions,
    disruptedWorkloads: uniq(disruptions.map(({ workload }) => workload)).slice(0, MAX_WORKLOAD_COUNT),
    reducedRole: describeReducedRole(progress.missingPermissions),
    failure:
      isFailure(outcome) && !drain.rolloutId
        ? { error: FAILURE_ERRORS[outcome], cause: `${name}: ${summary}` }
        : undefined,
  };
}
