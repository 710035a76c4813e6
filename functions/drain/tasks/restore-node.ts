import { type Drain, getNodeLabel } from '../../api/drain-state.ts';
import { LOAD_BALANCER_EXCLUSION_LABEL } from '../../api/node-annotation.ts';
import { isFailure } from '../../api/reports.ts';
import type { Client } from '../../kubernetes/client.ts';
import { hasStatusCode } from '../../kubernetes/errors.ts';
import { createEventRecorder } from '../../kubernetes/events.ts';
import { findNode } from '../../kubernetes/nodes.ts';
import { listPodsOnNode } from '../../kubernetes/pods.ts';
import { prefetch } from '../../kubernetes/prefetch.ts';
import { describeKeptSurge, describeRemainingLabel } from '../../messages/drain-results.ts';
import { drainProblems } from '../../messages/problems/drain.ts';
import type { Node } from '../../model/node.ts';
import { runClusterTask } from '../cluster-client.ts';
import type { ClusterContext } from '../context.ts';
import { createLeaseRequest } from '../node-leases.ts';
import { releaseNode } from '../node-release.ts';
import { findOwnershipConflict, findTerminatingLease } from '../ownership.ts';
import { enterState, failDrain, waitFor } from '../transitions.ts';
import { getTriggerBehavior, isTerminating } from '../triggers.ts';

/** What the report must say is left on a node that was meant to return to service. */
function listRestoreNotes({ restoreMode }: Drain, node: Node | undefined, keptPods: string[]): string[] {
  if (!node) return [];
  const returnsToService = restoreMode === 'restore' || restoreMode === 'uncordon';
  const keepsLabel =
    returnsToService && LOAD_BALANCER_EXCLUSION_LABEL in node.labels && !node.drainState?.ownsExclusionLabel;
  return [
    ...(keepsLabel ? [describeRemainingLabel(node.name, LOAD_BALANCER_EXCLUSION_LABEL)] : []),
    ...(keptPods.length > 0 ? [describeKeptSurge(node.name, keptPods)] : []),
  ];
}

async function applyRestoreMode(client: Client, context: ClusterContext, drain: Drain): Promise<Drain> {
  const { clock } = context;
  const { restoreMode = 'restore', outcome = 'clean' } = drain;
  const isUncordon = restoreMode === 'uncordon';
  const knownName = drain.node.uid && drain.node.name;
  const observation = context.local?.observations.takeObservation(drain.node.uid);
  const nodePods = observation?.reads.pods ?? (knownName ? prefetch(listPodsOnNode(client, knownName)) : undefined);
  const node = observation?.node ?? (await findNode(client, drain.node));
  const now = clock.now();
  if (!node)
    return isUncordon
      ? failDrain(drain, now, drainProblems.NodeNotFound([getNodeLabel(drain)]))
      : enterState(drain, 'CompleteLifecycleAction', now);
  const terminatingLease = isUncordon ? findTerminatingLease(node, now) : undefined;
  if (terminatingLease) {
    const { description } = getTriggerBehavior(terminatingLease);
    return failDrain(drain, now, drainProblems.UncordonTerminating(node.name, node.instanceId, description));
  }
  const conflict = isUncordon && findOwnershipConflict(node, createLeaseRequest(drain, context), now);
  if (conflict) return failDrain(drain, now, conflict);

  const leases = node.drainState?.leases ?? [];
  // An earlier attempt of this task leaves a state without leases if it could not clean up a surge.
  const hasSurgeToCleanUp = node.drainState && leases.length === 0 && !node.drainState.keptDrained;
  if (!isUncordon && !leases.some(({ id }) => id === drain.id) && !hasSurgeToCleanUp)
    return enterState(drain, 'CompleteLifecycleAction', now);
  // `uncordon` removes the leases of other runs too. With `takeOver` one may be alive, and then aborts.
  const leaseIds = isUncordon
    ? leases.filter((lease) => !isTerminating(lease) || lease.deadline < now).map(({ id }) => id)
    : [drain.id];
  const events = createEventRecorder(client, clock, drain.startedAt);
  if (isFailure(outcome))
    events.recordEvent({ subject: node, reason: 'DrainAborted', message: drain.detail ?? outcome, warning: true });
  const [{ waitReason: surgeWait, keptPods, releasedNode }] = await Promise.all([
    releaseNode(client, clock, node, leaseIds, restoreMode, nodePods),
    events.flushEvents(),
  ]);

  const released = { ...drain, node: { ...drain.node, name: node.name } };
  const restoreNotes = [...(drain.restoreNotes ?? []), ...listRestoreNotes(drain, releasedNode, keptPods)];
  if (!surgeWait) return enterState({ ...released, restoreNotes }, 'CompleteLifecycleAction', clock.now());
  const waiting = waitFor(released, clock.now(), surgeWait);
  // The wait that ended the drain belongs in its report, so it is not replaced.
  return released.progress.currentWait ? { ...waiting, progress: released.progress } : waiting;
}

/** Leaves the node as `restoreMode` specifies, with every surge completed or rolled back. */
export const restoreNode = (drain: Drain, context: ClusterContext) =>
  runClusterTask(drain, context, (client) =>
    applyRestoreMode(client, context, drain).catch((error: unknown) => {
      if (drain.restoreMode === 'uncordon' && hasStatusCode(error, 401, 403))
        return failDrain(drain, context.clock.now(), error.problem);
      throw error;
    }),
  );
