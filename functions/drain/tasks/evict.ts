import type { V1Pod } from '@kubernetes/client-node';
import { once } from 'es-toolkit';
import type { Drain } from '../../api/drain-state.ts';
import { SECOND_MS } from '../../api/duration.ts';
import { formatProblem } from '../../api/errors.ts';
import { needsEviction } from '../../eviction/pod-filters.ts';
import type { Client } from '../../kubernetes/client.ts';
import { convertPod } from '../../kubernetes/converters.ts';
import { watchCordonedNodes } from '../../kubernetes/cordoned-nodes.ts';
import { openWatchSet } from '../../kubernetes/list-watch.ts';
import { readLoadBalancers } from '../../kubernetes/load-balancers.ts';
import { hasSchedulableNode, updateNode } from '../../kubernetes/nodes.ts';
import { readOptional } from '../../kubernetes/optional-read.ts';
import { type PermissionTracker, trackPermissions } from '../../kubernetes/permission-tracker.ts';
import { prefetch } from '../../kubernetes/prefetch.ts';
import { selectPodsOnNode } from '../../kubernetes/resources.ts';
import type { Node } from '../../model/node.ts';
import { runClusterTask } from '../cluster-client.ts';
import type { ClusterContext } from '../context.ts';
import { getDeadlines } from '../deadlines.ts';
import { findDataLossRisks, needsLocalVolumeCheck } from '../local-volumes.ts';
import { applyStateUpdate } from '../pass/node-state-updates.ts';
import { runPass } from '../pass/run-pass.ts';
import { createWorkloadWatches } from '../pass/workload-watches.ts';
import { getQueueWait } from '../queue.ts';
import { PASS_DURATION_MS } from '../requeue-delay.ts';
import { abortDrain, waitFor } from '../transitions.ts';
import { isTerminating } from '../triggers.ts';

/** The time that pods get to stop after `expire`. */
const FINAL_PASS_DURATION_MS = 20 * SECOND_MS;
const QUEUE_POLL_INTERVAL_MS = 5 * SECOND_MS;

/** An autoscaler has often emptied the node already, and an empty node does not need to queue. */
const findPodToEvict = (client: Client, { node, policy }: Drain) =>
  client.find(selectPodsOnNode(node.name ?? '', policy.podSelector), (pod: V1Pod) =>
    needsEviction(convertPod(pod), policy),
  );

/** What is read once per pass: the load balancers, and whether `shortTimeout` applies. */
async function readPassConditions(client: Client, drain: Drain, now: number) {
  const { progress, policy } = drain;
  const needsLoadBalancers =
    policy.leaveLoadBalancers && (progress.loadBalancer === undefined || progress.hasLocalTraffic);
  const [loadBalancers, isLastNode] = await Promise.all([
    // A failed list must not delay evictions. It leaves the value undefined, and the delay then applies.
    needsLoadBalancers ? readLoadBalancers(client).catch(() => undefined) : undefined,
    drain.group?.scalingToZero && readOptional(() => hasSchedulableNode(client)).then((exists) => exists === false),
  ]);
  const { description: loadBalancer = progress.loadBalancer, localTrafficServices } = loadBalancers ?? {};
  const hasLocalTraffic = localTrafficServices ? localTrafficServices.length > 0 : progress.hasLocalTraffic;
  const usesShortTimeout = isTerminating(drain) && !drain.extended && isLastNode;
  const shortTimeoutStartedAt = usesShortTimeout ? (progress.shortTimeoutStartedAt ?? now) : undefined;
  const prepared = { ...drain, progress: { ...progress, loadBalancer, hasLocalTraffic, shortTimeoutStartedAt } };
  return { prepared, localTrafficServices };
}

/** A local volume may have been bound since the cordon. A drain of format version 1 has no option to allow that. */
async function recheckLocalVolumes(client: Client, drain: Drain, node: Node, now: number): Promise<Drain> {
  const { nextState, action, policy } = drain;
  if (
    nextState !== 'RunNodeAction' ||
    policy.deleteLocalVolumeData === undefined ||
    !needsLocalVolumeCheck(action, policy)
  )
    return drain;
  const risk = (await findDataLossRisks(client, [node])).get(node.uid);
  return risk ? abortDrain(drain, now, formatProblem(risk), 'failed') : drain;
}

/** Runs one bounded pass over the node's pods. */
export function evict(drain: Drain, context: ClusterContext): Promise<Drain> {
  const startedAt = context.clock.now();
  const endsAt = drain.needsFinalPass
    ? startedAt + FINAL_PASS_DURATION_MS
    : Math.min(startedAt + PASS_DURATION_MS, getDeadlines(drain, startedAt).nextCheckAt);

  async function evictPods(permissions: PermissionTracker): Promise<Drain> {
    const { client } = permissions;
    using watches = openWatchSet(client);
    const watchNodePods = once(() =>
      prefetch(watches.listAndWatch(selectPodsOnNode(drain.node.name ?? '', drain.policy.podSelector), convertPod)),
    );
    // Terminating nodes often queue, and then need no pods.
    if (!isTerminating(drain)) void watchNodePods();
    let workloads = createWorkloadWatches(client, context.clock, watches);
    const observedPods = context.local?.observations.takeObservation(drain.node.uid)?.reads.pods;
    const ownerReads =
      observedPods &&
      prefetch(
        observedPods.then((pods) => workloads.readOwners(pods.filter((pod) => needsEviction(pod, drain.policy)))),
      );
    // Nodes are listed after the cordon and before any replica, so at least one of two concurrent drains sees the other.
    // The queue depends on this list, so the first server error of a queued drain is retried.
    const toleratesServerError =
      drain.progress.currentWait?.code === 'ApiError' || drain.progress.remainingPodCount !== undefined;
    const { cordonedNodes, readNode } = await watchCordonedNodes(
      client,
      watches,
      drain.node.name ?? '',
      toleratesServerError,
    );
    await ownerReads;
    if (readNode) {
      workloads.closeSession();
      workloads = createWorkloadWatches(client, context.clock, watches, readNode);
    }
    const queueWait = getQueueWait(drain, [...cordonedNodes.values()], startedAt);
    const ownNode = cordonedNodes.get(drain.node.uid ?? '');
    if (ownNode && queueWait && (await findPodToEvict(client, drain))) {
      await updateNode(client, ownNode, (node) => applyStateUpdate(node, drain, context.clock.now()));
      return waitFor(drain, context.clock.now(), queueWait, { maxDelayMs: QUEUE_POLL_INTERVAL_MS });
    }
    const { prepared, localTrafficServices } = await readPassConditions(client, drain, startedAt);
    const result = await runPass(prepared, context, {
      permissions,
      watches,
      workloads,
      cordonedNodes,
      readNode,
      watchNodePods,
      localTrafficServices,
      startedAt,
      endsAt,
    });
    return ownNode ? await recheckLocalVolumes(client, result, ownNode, context.clock.now()) : result;
  }

  async function evictAndRecordPermissions(client: Client): Promise<Drain> {
    const permissions = trackPermissions(client);
    const result = await evictPods(permissions);
    const missingPermissions = permissions.listMissing(drain.progress.missingPermissions);
    return { ...result, progress: { ...result.progress, missingPermissions } };
  }
  return runClusterTask(drain, context, evictAndRecordPermissions, drain.needsFinalPass ? endsAt : undefined);
}
