import { formatProblem, InvalidInputError, type Problem, RefusedError } from '../../api/errors.ts';
import { MAX_NODE_COUNT, parseNodeTarget } from '../../api/options.ts';
import { getJsonByteCount } from '../../api/payload-size.ts';
import { DEFAULTS } from '../../api/policy.ts';
import type { NodePlan } from '../../api/reports.ts';
import type { Rollout } from '../../api/rollout-state.ts';
import { ACTIONS } from '../../drain/actions.ts';
import { useClient } from '../../drain/cluster-client.ts';
import type { ClusterContext } from '../../drain/context.ts';
import { findDataLossRisks, needsLocalVolumeCheck } from '../../drain/local-volumes.ts';
import { type NodeReads, prefetchCordonReads } from '../../drain/node-observations.ts';
import type { Client } from '../../kubernetes/client.ts';
import { trackPermissions } from '../../kubernetes/permission-tracker.ts';
import { formatBlocker } from '../../messages/blockers.ts';
import { describeReducedRole } from '../../messages/permissions.ts';
import { requestProblems } from '../../messages/problems/rollout.ts';
import { sanitizeLine } from '../../messages/text.ts';
import type { Node } from '../../model/node.ts';
import { orderTargets } from '../batches.ts';
import { findTargetConflict } from '../ownership.ts';
import { summarizePlans, truncatePlan } from '../plan-summary.ts';
import { type PlannedNode, planNodes } from '../planner.ts';
import { selectTargetNodes } from '../targets.ts';
import { finishChecks } from '../transitions.ts';

/** Leaves room for the rest of the state within the 256 KiB payload limit of Step Functions. */
const MAX_PLAN_BYTES = 180_000;
/** The targets share the state with the inputs and results of a whole batch. */
export const MAX_TARGET_BYTES = 140_000;
const MAX_WARNING_COUNT = 10;

function validateTargets({ request: { action, dryRun }, targets }: Rollout, isLocal: boolean): void {
  const { changesInstance, nodeAction } = ACTIONS[action];
  const storesTargets = changesInstance || !dryRun;
  if (storesTargets && (targets.length > MAX_NODE_COUNT || getJsonByteCount(targets) > MAX_TARGET_BYTES))
    throw new InvalidInputError(requestProblems.TooManyNodes(targets.length));
  // With a stack, approvals are instance tags.
  const needsInstances = changesInstance || (nodeAction === 'wait-for-approval' && !isLocal);
  const namesWithoutId = targets.flatMap(([name, , instanceId]) => (instanceId ? [] : name));
  if (needsInstances && namesWithoutId.length > 0)
    throw new RefusedError(requestProblems.MissingProviderId(namesWithoutId, action));
}

function checkCapacity(
  { action, capacityCheck = DEFAULTS.capacityCheck }: Rollout['request'],
  { unschedulablePods }: NodePlan,
): Problem | undefined {
  const [first] = unschedulablePods;
  if (!ACTIONS[action].retiresGroup || !capacityCheck || !first) return undefined;
  return requestProblems.InsufficientCapacity(
    unschedulablePods.map(({ pod }) => pod),
    first.message,
  );
}

const createEmptyPlan = ({ name }: Node): NodePlan => ({
  name,
  outcome: 'clean',
  seconds: 0,
  steps: [],
  blockers: [],
  impacts: [],
  disruptions: [],
  unschedulablePods: [],
});

/** Every refusal is part of the plan, so that a dry run is refused wherever the real run would be. */
async function planTargets(
  client: Client,
  context: ClusterContext,
  rollout: Rollout,
  nodes: Node[],
): Promise<PlannedNode[]> {
  const { request, policy } = rollout;
  const { drains, retiresGroup, cordonsAllTargets, terminatesInstance } = ACTIONS[request.action];
  // For a single node, Cordon makes the same checks, and the drain reports its own waits.
  if (!drains || !(request.dryRun || retiresGroup || nodes.length > 1))
    return nodes.map((node) => ({ node, plan: createEmptyPlan(node) }));
  const hasExplicitTargets = [request.nodes, request.selector, request.group].some(Boolean);
  const [planned, risks] = await Promise.all([
    planNodes(client, context.clock, nodes, policy, {
      cordonsAll: hasExplicitTargets && cordonsAllTargets,
      terminatesInstance,
      isAdvisory: !request.dryRun && !retiresGroup,
    }),
    needsLocalVolumeCheck(request.action, policy) ? findDataLossRisks(client, nodes) : undefined,
  ]);
  return planned.map(({ node, plan, refusal }) => ({
    node,
    plan,
    refusal:
      findTargetConflict(node, rollout, context) ?? risks?.get(node.uid) ?? refusal ?? checkCapacity(request, plan),
  }));
}

const applyRefusal = ({ plan, refusal }: PlannedNode): NodePlan =>
  refusal ? { ...plan, outcome: 'refused', detail: formatProblem(refusal) } : plan;

const listWarnings = ({ plan: { name, blockers } }: PlannedNode) =>
  blockers
    .filter(({ severity }) => severity !== 'moving')
    .map((blocker) => sanitizeLine(`${name}: ${formatBlocker(blocker, 'cause')}`));

/** Cordon follows at once for a single node whose instance needs no preflight checks. */
function prefetchSingleTarget(client: Client, { request, policy }: Rollout): NodeReads | undefined {
  const { drains, changesInstance } = ACTIONS[request.action];
  const [target, secondTarget] = request.nodes ?? [];
  const name = target && !secondTarget && parseNodeTarget(target).name;
  if (!name || !drains || changesInstance || request.dryRun) return undefined;
  return prefetchCordonReads(client, name, policy.podSelector);
}

/** Selects and plans the targets. It changes nothing, so an error here ends the rollout without any cleanup. */
export const planRollout = (input: Rollout, context: ClusterContext) =>
  useClient(context, input.cluster, async (client): Promise<Rollout> => {
    const cordonReads = context.local && prefetchSingleTarget(client, input);
    const selected = await selectTargetNodes(client, input);
    if (!selected) return { ...input, nextState: 'DescribeGroup' };
    // `targets` replaces the list of names, which would take up the payload limit twice.
    const { nodes: _, ...request } = input.request;
    const { retiresGroup, changesInstance } = ACTIONS[request.action];
    const rollout = {
      ...input,
      request,
      // In process, the clock follows the API server's only from the first response.
      startedAt: context.clock.now(),
      targets: orderTargets(selected, request),
      group: retiresGroup ? input.group : undefined,
    };
    validateTargets(rollout, context.local !== undefined);

    const nodesByUid = new Map(selected.map((node) => [node.uid, node]));
    const permissions = trackPermissions(client);
    const planned = await planTargets(
      permissions.client,
      context,
      input,
      rollout.targets.flatMap(([, uid]) => nodesByUid.get(uid) ?? []),
    );
    const next: Rollout = changesInstance ? { ...rollout, nextState: 'RunPreflightChecks' } : finishChecks(rollout);
    if (request.dryRun) {
      const reducedRole = describeReducedRole(permissions.listMissing());
      const plan = { ...summarizePlans(planned.map(applyRefusal), rollout), reducedRole };
      return {
        ...next,
        plan: context.local ? plan : truncatePlan(plan, MAX_PLAN_BYTES - getJsonByteCount(next.targets)),
      };
    }
    const refused = planned.find(({ refusal }) => refusal);
    if (refused?.refusal) throw new RefusedError(requestProblems.NodeRefused(refused.node.name, refused.refusal));
    if (cordonReads && selected[0]) context.local?.observations.saveObservation(selected[0], cordonReads);
    return { ...next, warnings: planned.flatMap(listWarnings).slice(0, MAX_WARNING_COUNT) };
  });
