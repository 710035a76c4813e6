import { countBy, uniqBy } from 'es-toolkit';
import pMap from 'p-map';
import { RefusedError } from '../../api/errors.ts';
import type { NodeResult } from '../../api/reports.ts';
import type { Rollout, RolloutTarget } from '../../api/rollout-state.ts';
import { useClient } from '../../drain/cluster-client.ts';
import type { ClusterContext } from '../../drain/context.ts';
import { findDataLossRisks, needsLocalVolumeCheck } from '../../drain/local-volumes.ts';
import { updateLeases } from '../../drain/node-leases.ts';
import { findTerminatingLease } from '../../drain/ownership.ts';
import { needsEviction } from '../../eviction/pod-filters.ts';
import type { Client } from '../../kubernetes/client.ts';
import { getNode, NODE_UPDATE_CONCURRENCY, updateNode } from '../../kubernetes/nodes.ts';
import { listPodsOnNode } from '../../kubernetes/pods.ts';
import { groupProblems, requestProblems } from '../../messages/problems/rollout.ts';
import { describeReturnedPods } from '../../messages/rollout-results.ts';
import type { Node } from '../../model/node.ts';
import { getObjectKey, getShortUid } from '../../model/object.ts';
import { isActive, isDaemonSetPod } from '../../model/pod.ts';
import { toleratesCordon } from '../../workloads/returning-pods.ts';

const MAX_DRAINS_PER_NODE = 3;
/** Keeps the targets within the payload limit. Any further nodes are found by the next check. */
const MAX_REPEATED_TARGET_COUNT = 40;
const MAX_DISRUPTED_NODE_COUNT = 20;

interface Verification {
  target: RolloutTarget;
  node?: Node;
  needsDrain?: boolean;
  disruption?: NodeResult;
}

async function verifyTarget(
  client: Client,
  { id, policy }: Rollout,
  target: RolloutTarget,
  drainCount: number,
  now: number,
): Promise<Verification> {
  const [name, uid] = target;
  const [node, pods] = await Promise.all([getNode(client, { name, uid }), listPodsOnNode(client, name)]);
  if (!node || findTerminatingLease(node, now)) return { target };
  const { leases = [], impacts = [] } = node.drainState ?? {};
  if (!node.unschedulable || !leases.some((lease) => lease.id === id)) return { target, needsDrain: true };
  const reportedUids = impacts.flatMap((record) => (record.reason === 'Returned' ? record.uid : []));
  const newPods = pods.filter(
    (pod) =>
      isActive(pod) && needsEviction(pod, policy) && !isDaemonSetPod(pod) && !reportedUids.includes(getShortUid(pod)),
  );
  if (newPods.length === 0) return { target, node };
  // A pod that tolerates the cordon could move between the targets forever.
  if (drainCount === 1 || !newPods.every(toleratesCordon)) return { target, needsDrain: true };
  return {
    target,
    node,
    disruption: { name, outcome: 'disrupted', summary: describeReturnedPods(newPods.map(getObjectKey)) },
  };
}

/** Checks that each target is still cordoned and empty, and has any other drained again. */
export const verifyNodes = (rollout: Rollout, context: ClusterContext) =>
  useClient(context, rollout.cluster, async (client): Promise<Rollout> => {
    const { targets } = rollout;
    const drainCounts = countBy(targets, ([name]) => name);
    const getDrainCount = ([name]: RolloutTarget) => drainCounts[name] ?? 0;
    const options = { concurrency: NODE_UPDATE_CONCURRENCY };
    const results = await pMap(
      uniqBy(targets, ([name]) => name),
      (target) => verifyTarget(client, rollout, target, getDrainCount(target), context.clock.now()),
      options,
    );
    const repeated = results.flatMap(({ target, needsDrain }) => (needsDrain ? [target] : []));
    const exhausted = repeated.filter((target) => getDrainCount(target) >= MAX_DRAINS_PER_NODE);
    if (exhausted.length > 0) throw new RefusedError(groupProblems.NodesNotEmpty(exhausted.map(([name]) => name)));
    if (repeated.length > 0)
      return {
        ...rollout,
        nextState: 'SelectNextNodes',
        targets: [...targets, ...repeated.slice(0, MAX_REPEATED_TARGET_COUNT)],
      };

    const nodes = results.flatMap(({ node }) => node ?? []);
    const risks = needsLocalVolumeCheck(rollout.request.action, rollout.policy)
      ? await findDataLossRisks(client, nodes)
      : undefined;
    for (const { name, uid } of nodes) {
      const risk = risks?.get(uid);
      if (risk) throw new RefusedError(requestProblems.NodeRefused(name, risk));
    }

    // If this run dies from here on, the instances may be terminating, and nothing may uncordon their nodes.
    const recordStep = (node: Node) => updateLeases(node, ({ id }) => id === rollout.id, { phase: 'drained' });
    await pMap(nodes, (node) => updateNode(client, node, recordStep), options);
    const disruptions = results.flatMap(({ disruption }) => disruption ?? []).slice(0, MAX_DISRUPTED_NODE_COUNT);
    return { ...rollout, nextState: 'ScaleGroupToZero', problemNodes: [...rollout.problemNodes, ...disruptions] };
  });
