import { partition, uniq } from 'es-toolkit';
import { type Drain, getNodeLabel } from '../../api/drain-state.ts';
import { SECOND_MS } from '../../api/duration.ts';
import type { Problem } from '../../api/errors.ts';
import { needsEviction, validateDrainablePods } from '../../eviction/pod-filters.ts';
import { isRequestAllowed } from '../../kubernetes/access-reviews.ts';
import type { Client } from '../../kubernetes/client.ts';
import { convertToProblem, explainForbidden, hasStatusCode } from '../../kubernetes/errors.ts';
import { findNode, getNode, updateNode } from '../../kubernetes/nodes.ts';
import { describeMissingNode, RESULT_DETAILS } from '../../messages/drain-results.ts';
import { drainProblems } from '../../messages/problems/drain.ts';
import type { Node } from '../../model/node.ts';
import { ACTIONS } from '../actions.ts';
import { runClusterTask } from '../cluster-client.ts';
import type { ClusterContext } from '../context.ts';
import { findDataLossRisks, needsLocalVolumeCheck } from '../local-volumes.ts';
import { acquireLease, createLease, createLeaseRequest, describeLocalHolder, renewExpiry } from '../node-leases.ts';
import { EVICTION_REQUEST, prefetchCordonReads } from '../node-observations.ts';
import { findOwnershipConflict, mayStepBeRunning, yieldsToTermination } from '../ownership.ts';
import { handleLostLease } from '../pass/pass-errors.ts';
import { clearWaits, enterState, failDrain, finishDrain, waitFor } from '../transitions.ts';
import { isTerminating } from '../triggers.ts';

/** A kubelet that is registering its node finishes within this time. */
const REGISTRATION_DELAY_MS = 5 * SECOND_MS;

function handleMissingNode(drain: Drain, now: number): Drain {
  const { instanceId } = drain.node;
  if (!isTerminating(drain)) return failDrain(drain, now, drainProblems.NodeNotFound([getNodeLabel(drain)]));
  if (drain.progress.currentWait?.code === 'NodeNotFound')
    return finishDrain(clearWaits(drain), now, { outcome: 'never-joined', detail: describeMissingNode(instanceId) });
  const minDelayMs = Math.min(REGISTRATION_DELAY_MS, (drain.window.deadline - drain.window.startedAt) / 8);
  return waitFor(drain, now, { code: 'NodeNotFound', object: `instance ${instanceId}` }, { minDelayMs });
}

/** Whether an autoscaler or EC2 removed a rollout's target. An instance that registered a new Node was not removed. */
async function isTargetRemoved(
  client: Client,
  { rolloutId, node: { name = '', instanceId } }: Drain,
): Promise<boolean> {
  if (!rolloutId) return false;
  const sameNameNode = await getNode(client, { name });
  return !sameNameNode || sameNameNode.instanceId !== instanceId;
}

/** Why a manual drain must not start. */
async function findRefusal(
  client: Client,
  node: Node,
  drain: Drain,
  reads = prefetchCordonReads(client, node.name, drain.policy.podSelector),
): Promise<Problem | undefined> {
  const { policy, action } = drain;
  const [pods, mayEvictAnywhere, risks] = await Promise.all([
    reads.pods,
    reads.mayEvictAnywhere,
    needsLocalVolumeCheck(action, policy) ? findDataLossRisks(client, [node]) : undefined,
  ]);
  // If the access review fails, the evictions show whether they are allowed.
  const evictedPods = mayEvictAnywhere === false ? pods.filter((pod) => needsEviction(pod, policy)) : [];
  for (const namespace of uniq(evictedPods.map((pod) => pod.namespace)))
    if (!(await isRequestAllowed(client, { ...EVICTION_REQUEST, namespace })))
      return convertToProblem(explainForbidden({ ...EVICTION_REQUEST, namespace }));
  return risks?.get(node.uid) ?? validateDrainablePods(pods, policy, ACTIONS[action].terminatesInstance);
}

async function cordonNode(client: Client, context: ClusterContext, drain: Drain): Promise<Drain> {
  const { clock } = context;
  const knownName = !isTerminating(drain) && drain.node.uid && drain.node.name;
  const observation = context.local?.observations.takeObservation(drain.node.uid);
  const reads =
    observation?.reads ?? (knownName ? prefetchCordonReads(client, knownName, drain.policy.podSelector) : undefined);
  const original = observation?.node ?? (await findNode(client, drain.node));
  if (!original)
    return (await isTargetRemoved(client, drain))
      ? finishDrain(drain, clock.now(), { outcome: 'instance-gone', detail: RESULT_DETAILS.nodeDeleted })
      : handleMissingNode(drain, clock.now());
  const request = createLeaseRequest(drain, context);
  const [ownLeases, otherLeases] = partition(original.drainState?.leases ?? [], ({ id }) => request.ids.includes(id));
  if (drain.node.reserved && ownLeases.length === 0)
    return finishDrain(drain, clock.now(), { outcome: 'aborted', detail: RESULT_DETAILS.leaseLost });
  const findConflict = (node: Node) =>
    isTerminating(drain) ? undefined : findOwnershipConflict(node, request, clock.now());
  const refuse = (node: Node, problem: Problem) =>
    yieldsToTermination(node, drain.action, clock.now())
      ? handleLostLease(drain, node, clock.now())
      : failDrain(drain, clock.now(), problem);
  const refusal =
    findConflict(original) ?? (isTerminating(drain) ? undefined : await findRefusal(client, original, drain, reads));
  if (refusal) return refuse(original, refusal);

  const { rolloutId } = drain;
  const requested = { ...createLease(drain, 'queued'), ...describeLocalHolder(context) };
  const lease = { ...requested, expiresAt: renewExpiry(drain, requested, clock.now()) };
  const rollout = rolloutId ? { id: rolloutId, keepsLease: ACTIONS[drain.action].retiresGroup } : undefined;
  // The patch fails after a concurrent update, so of two runs that race for the node, one sees the other's lease.
  let conflict: Problem | undefined;
  const node = await updateNode(client, original, (current) => {
    conflict = findConflict(current);
    return conflict ? undefined : acquireLease(current, lease, clock.now(), rollout);
  });
  if (!node) return handleMissingNode(drain, clock.now());
  if (conflict) return refuse(node, conflict);
  if (reads) context.local?.observations.saveObservation(node, reads);
  const { name, uid, instanceId, bootId } = node;
  const cordonedBefore = !node.drainState?.ownsCordon;
  const tookOverLease = otherLeases.some((other) => !isTerminating(other)) || undefined;
  const tookOverStep =
    (request.takeOver && otherLeases.some((other) => mayStepBeRunning(other, original, request.host))) || undefined;
  const cordoned = { ...drain, node: { name, uid, instanceId, bootId, cordonedBefore, tookOverLease, tookOverStep } };
  return enterState(clearWaits(cordoned), 'Evict', clock.now());
}

/** Finds the node, records its UID and cordons it. An unreachable cluster is a wait, never a missing node. */
export const cordon = (drain: Drain, context: ClusterContext) =>
  runClusterTask(drain, context, (client) =>
    cordonNode(client, context, drain).catch((error: unknown) => {
      // An operator is waiting, and a retry would get the same response.
      if (!isTerminating(drain) && hasStatusCode(error, 400, 401, 403))
        return failDrain(drain, context.clock.now(), error.problem);
      throw error;
    }),
  );
