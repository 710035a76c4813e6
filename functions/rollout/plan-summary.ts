import { sum } from 'es-toolkit';
import { getJsonByteCount, takeWithinBytes } from '../api/payload-size.ts';
import type { NodePlan, Plan } from '../api/reports.ts';
import type { Rollout } from '../api/rollout-state.ts';
import { getBatch, getPauseSeconds } from './batches.ts';

const MAX_TRUNCATED_POD_COUNT = 10;

/** `nodes` has one plan for each of the rollout's targets. */
export function summarizePlans(nodes: NodePlan[], { request, targets }: Rollout): Plan {
  const batchSeconds: number[] = [];
  for (let startIndex = 0; startIndex < targets.length;) {
    const { length } = getBatch(targets, startIndex, request);
    batchSeconds.push(Math.max(...nodes.slice(startIndex, startIndex + length).map(({ seconds }) => seconds)));
    startIndex += length;
  }
  const pauseSeconds = Math.max(0, batchSeconds.length - 1) * getPauseSeconds(request);
  const outcome = (['refused', 'blocked', 'forced', 'disrupted'] as const).find((worst) =>
    nodes.some((node) => node.outcome === worst),
  );
  return { outcome: outcome ?? 'clean', seconds: sum(batchSeconds) + pauseSeconds, nodes };
}

/** Drops the steps, and then the nodes, clean ones first, until the plan fits in `maxBytes`. */
export function truncatePlan(plan: Plan, maxBytes: number): Plan {
  if (getJsonByteCount(plan) <= maxBytes) return plan;
  const nodes = plan.nodes
    .map((node) => ({
      ...node,
      steps: [],
      unknownPlacements: node.unknownPlacements?.slice(0, MAX_TRUNCATED_POD_COUNT),
      unschedulablePods: node.unschedulablePods.slice(0, MAX_TRUNCATED_POD_COUNT),
    }))
    .toSorted((a, b) => Number(a.outcome === 'clean') - Number(b.outcome === 'clean'));
  return { ...plan, nodes: takeWithinBytes(nodes, maxBytes), truncated: true };
}
