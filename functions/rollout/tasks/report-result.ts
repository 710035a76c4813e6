import { sum, uniq } from 'es-toolkit';
import { type RolloutReport, rolloutReportCodec } from '../../api/reports.ts';
import type { Rollout } from '../../api/rollout-state.ts';
import { ACTIONS } from '../../drain/actions.ts';
import { describeRestoreFailure, formatRolloutFailure, summarizeRollout } from '../../messages/rollout-results.ts';

/** Step Functions allows 32,768 characters in a failure's cause. */
const MAX_CAUSE_LENGTH = 30_000;
const FAILURE_ERRORS = { failed: 'RolloutFailed', aborted: 'RolloutAborted' };

/** The targets on which the rollout may still have a lease. */
function listReservedNodes({ request, targets, nextTargetIndex, group }: Rollout): string[] {
  if (group?.scaledToZeroAt !== undefined) return [];
  return uniq(targets.slice(ACTIONS[request.action].retiresGroup ? 0 : nextTargetIndex).map(([name]) => name));
}

function summarizeNodeOutcomes({ counts, problemNodes }: Rollout): RolloutReport['outcome'] {
  if (counts.forced) return 'forced';
  return counts.disrupted || problemNodes.some(({ outcome }) => outcome === 'disrupted') ? 'disrupted' : 'clean';
}

/** Returns the report as the execution's JSON output. */
export function reportResult(rollout: Rollout): object {
  const {
    request: { action },
    counts,
    problemNodes,
    targets,
    plan,
    resumeToken,
    error,
    group,
  } = rollout;
  const outcome = rollout.outcome ?? (error ? 'failed' : summarizeNodeOutcomes(rollout));
  const notStartedCount = targets.length - sum(Object.values(counts));
  const retiredGroup = ACTIONS[action].retiresGroup && !rollout.outcome ? group?.name : undefined;
  const summary = summarizeRollout({ action, counts, notStartedCount, plan }, retiredGroup, rollout.disruptedWorkloads);
  const detail =
    [rollout.detail, error && describeRestoreFailure(error, listReservedNodes(rollout))].filter(Boolean).join('; ') ||
    undefined;
  const report: RolloutReport = {
    action,
    outcome,
    summary,
    counts,
    notStartedCount,
    problemNodes,
    detail,
    resumeToken,
    plan,
  };
  if (outcome === 'failed' || outcome === 'aborted')
    report.failure = { error: FAILURE_ERRORS[outcome], cause: formatRolloutFailure(report).slice(0, MAX_CAUSE_LENGTH) };
  return rolloutReportCodec.encode(report);
}
