import type { Rollout } from '../api/rollout-state.ts';
import { ACTIONS } from '../drain/actions.ts';

/** Continues after the last read-only check: to the report of a dry run, or to the rollout's first change. */
export function finishChecks(rollout: Rollout): Rollout {
  const { retiresGroup, drains } = ACTIONS[rollout.request.action];
  if (rollout.request.dryRun) return { ...rollout, nextState: 'ReportResult', targets: [] };
  if (retiresGroup) return { ...rollout, nextState: 'SuspendScaling' };
  return { ...rollout, nextState: drains && rollout.targets.length > 1 ? 'ReserveNodes' : 'SelectNextNodes' };
}
