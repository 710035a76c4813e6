import { rolloutRequestSchema } from '../../api/options.ts';
import { resolvePolicy } from '../../api/policy.ts';
import type { Rollout } from '../../api/rollout-state.ts';
import { parseOptions } from '../../api/validation.ts';
import { ACTIONS } from '../../drain/actions.ts';
import type { ControlContext } from '../../drain/context.ts';
import { validateRequest } from '../request-validation.ts';

/** Replaces the execution's input with validated options and the cluster's endpoint. */
export async function parseRequest(
  { execution, input }: { execution: string; input: unknown },
  context: ControlContext,
): Promise<Rollout> {
  const request = { action: 'drain' as const, ...parseOptions(rolloutRequestSchema, input) };
  validateRequest(request);
  // In process, node labels may identify the group, so that no AWS credentials are needed.
  const describesGroup = request.group && (context.stack || ACTIONS[request.action].retiresGroup);
  return {
    version: 2,
    id: execution,
    request,
    policy: resolvePolicy(context.defaultPolicy, request),
    cluster: await context.stack?.getClusterEndpoint(),
    startedAt: context.clock.now(),
    nextState: describesGroup ? 'DescribeGroup' : 'PlanRollout',
    targets: [],
    nextTargetIndex: 0,
    batch: [],
    waitSeconds: 0,
    counts: {},
    problemNodes: [],
    warnings: [],
  };
}
