import { pick, uniq } from 'es-toolkit';
import { formatChildName } from '../../api/execution-ids.ts';
import { type DrainRequest, drainRequestSchema, type RolloutRequest } from '../../api/options.ts';
import { isFailure, type NodeResult } from '../../api/reports.ts';
import { formatResumeToken, parseResumeToken } from '../../api/resume-token.ts';
import type { Rollout, RolloutStateName, RolloutTarget } from '../../api/rollout-state.ts';
import { ACTIONS } from '../../drain/actions.ts';
import { describeCaughtError } from '../../messages/drain-results.ts';
import { sanitizeLine } from '../../messages/text.ts';
import { getBatch, getPauseSeconds, getSortKey } from '../batches.ts';

const MAX_PROBLEM_NODE_COUNT = 20;
const MAX_WORKLOAD_COUNT = 20;
const DRAIN_OPTION_KEYS = Object.keys(drainRequestSchema.shape) as (keyof RolloutRequest & keyof DrainRequest)[];

const createChildInput = (
  { id, request, reserved }: Rollout,
  [name, uid, instanceId]: RolloutTarget,
): DrainRequest => ({
  ...pick(request, DRAIN_OPTION_KEYS),
  nodes: [name],
  parent: { id, uid, instanceId: instanceId ?? undefined, reserved },
});

function addResults(rollout: Rollout, results: NodeResult[]): Rollout {
  const counts = { ...rollout.counts };
  for (const { outcome } of results) counts[outcome] = (counts[outcome] ?? 0) + 1;
  const problemNodes = [
    ...results.filter(({ outcome }) => isFailure(outcome)),
    ...rollout.problemNodes,
    ...results.filter(({ outcome }) => outcome === 'forced' || outcome === 'disrupted'),
  ];
  return { ...rollout, counts, problemNodes: problemNodes.slice(0, MAX_PROBLEM_NODE_COUNT), batch: [] };
}

/** `retire` has no token, because it restores the whole group when it stops. */
function createResumeToken(
  { request, targets, nextTargetIndex, startedAt }: Rollout,
  results: NodeResult[],
): string | undefined {
  const batch = targets.slice(nextTargetIndex - results.length, nextTargetIndex);
  const finished = batch.filter((_, index) => !isFailure(results[index]?.outcome ?? 'failed'));
  const firstUnfinished = batch.find((target) => !finished.includes(target)) ?? targets[nextTargetIndex];
  if (!firstUnfinished || ACTIONS[request.action].retiresGroup || targets.length === 1) return undefined;
  const previous = request.resume === undefined ? undefined : parseResumeToken(request.resume);
  return formatResumeToken({
    startedAt: previous?.startedAt ?? startedAt,
    firstSortKey: getSortKey(firstUnfinished),
    finishedNames: [...(previous?.finishedNames ?? []), ...finished.map(([name]) => name)],
  });
}

/** An error in ReserveNodes may have left leases although `reserved` is not set. */
function getCleanupState({ request, reserved }: Rollout, hasError: boolean): RolloutStateName {
  if (ACTIONS[request.action].retiresGroup) return 'ScaleGroupToZero';
  return reserved || hasError ? 'ReleaseNodes' : 'ReportResult';
}

/** Records the results of the last batch and selects the next one. After a failure it selects none. */
export function selectNextNodes({ results: childResults = [], error, ...input }: Rollout): Rollout {
  const results = childResults.map(({ error: childError, disruptedWorkloads, ...result }) =>
    childError ? { ...result, summary: sanitizeLine(describeCaughtError(childError)) } : result,
  );
  const workloads = uniq([input, ...childResults].flatMap(({ disruptedWorkloads = [] }) => disruptedWorkloads));
  const failure = (['failed', 'aborted'] as const).find((worst) => results.some(({ outcome }) => outcome === worst));
  const rollout = {
    ...addResults(input, results),
    disruptedWorkloads: workloads.length > 0 ? workloads.slice(0, MAX_WORKLOAD_COUNT) : undefined,
    outcome: error ? 'failed' : (failure ?? input.outcome),
  } satisfies Rollout;
  const { request, targets, nextTargetIndex } = rollout;
  const cleanupState = getCleanupState(rollout, error !== undefined);
  // A node that could not be uncordoned is no reason to leave the others cordoned.
  if (error || (failure && ACTIONS[request.action].drains))
    return {
      ...rollout,
      nextState: cleanupState,
      detail: error && describeCaughtError(error),
      resumeToken: createResumeToken(input, results),
    };

  const batch = getBatch(targets, nextTargetIndex, request);
  if (batch.length === 0)
    return { ...rollout, nextState: ACTIONS[request.action].retiresGroup ? 'VerifyNodes' : cleanupState };
  return {
    ...rollout,
    nextState: 'DrainNodes',
    nextTargetIndex: nextTargetIndex + batch.length,
    batch: batch.map((target, index) => ({
      name: formatChildName(rollout.id, nextTargetIndex + index),
      input: createChildInput(rollout, target),
    })),
    waitSeconds: nextTargetIndex === 0 ? 0 : Math.ceil(getPauseSeconds(request)),
  };
}
