import { chunk, difference, once, uniq } from 'es-toolkit';
import pMap from 'p-map';
import type { Clock } from '../api/clock.ts';
import type { Problem } from '../api/errors.ts';
import type { Policy } from '../api/policy.ts';
import type { NodePlan } from '../api/reports.ts';
import { planDrain } from '../eviction/plan.ts';
import { needsEviction, validateDrainablePods } from '../eviction/pod-filters.ts';
import { listForecastPods } from '../eviction/replacement-forecast.ts';
import { SIMULATED_NODE_NAME } from '../eviction/simulated-controllers.ts';
import type { Client } from '../kubernetes/client.ts';
import { readClusterContents, readVolumeTopologies } from '../kubernetes/cluster-state-reader.ts';
import { createNodeReader } from '../kubernetes/cordoned-nodes.ts';
import { ClusterError, ignoreStatusCodes } from '../kubernetes/errors.ts';
import { listNodes } from '../kubernetes/nodes.ts';
import { readOptional } from '../kubernetes/optional-read.ts';
import { listCachedPodsOnNode } from '../kubernetes/pods.ts';
import { listExceededQuotas } from '../kubernetes/quotas.ts';
import { createSnapshotReader } from '../kubernetes/snapshot-reader.ts';
import type { Node } from '../model/node.ts';
import type { Pod } from '../model/pod.ts';
import { indexSnapshot, isForbidden } from '../model/snapshot.ts';
import { listAffinityAnchors } from '../scheduling/affinity-terms.ts';
import { type ClusterContents, ClusterState } from '../scheduling/cluster-state.ts';

/** The pods of this many nodes, and the other pods of their workloads, are in memory at a time. */
const CHUNK_SIZE = 50;
const LIST_CONCURRENCY = 10;
const UNREAD_CLUSTER: ClusterContents = {
  nodes: [],
  pods: [],
  unknownCause: { feature: 'permission', details: 'list pods' },
};

export interface PlannedNode {
  node: Node;
  plan: NodePlan;
  refusal?: Problem;
}

/** Targets are planned in turn, so it is unknown where the pod goes if it must follow the pods of a later one. */
function markLaterAnchors(pod: Pod, { nodeInfos }: ClusterState, laterTargetUids: ReadonlySet<string>): Pod {
  if (pod.podAffinityTerms.length === 0 || laterTargetUids.size === 0) return pod;
  const anchorNodes = nodeInfos.flatMap(({ node, pods }) =>
    listAffinityAnchors(pod, [...pods]).length > 0 ? node : [],
  );
  const laterTarget = anchorNodes.find(({ uid }) => laterTargetUids.has(uid));
  return laterTarget && anchorNodes.every(({ unschedulable }) => unschedulable)
    ? { ...pod, unknownCause: { feature: 'podAffinity', details: laterTarget.name } }
    : pod;
}

interface PlanOptions {
  /** No replacement is placed on another target. */
  cordonsAll: boolean;
  terminatesInstance: boolean;
  /** The plan only warns before a drain, so a failed read must not fail it. */
  isAdvisory?: boolean;
}

/** Plans each target with read-only requests. */
export async function planNodes(
  client: Client,
  clock: Clock,
  targets: Node[],
  policy: Policy,
  { cordonsAll, terminatesInstance, isAdvisory }: PlanOptions,
): Promise<PlannedNode[]> {
  const readInput = <Result>(read: () => Promise<Result>) => (isAdvisory ? readOptional(read) : read());
  const [listedNodes, exceededQuotas] = await Promise.all([
    readInput(() => listNodes(client).catch(ignoreStatusCodes(403))),
    readInput(() => listExceededQuotas(client)),
  ]);
  const allNodes = listedNodes ?? targets;
  const cordonedUids = new Set(cordonsAll ? targets.map(({ uid }) => uid) : []);
  const isCordoned = (node: Node) => node.unschedulable || cordonedUids.has(node.uid);
  const remainsSchedulable = (node: Node) => node.ready && !isCordoned(node);
  const cordonedNodes = new Map(allNodes.filter(isCordoned).map((node) => [node.name, node]));
  const readCluster = once(async () => {
    const { pods, ...contents } = (await readInput(() => readClusterContents(client, listedNodes))) ?? UNREAD_CLUSTER;
    // A pod that is within its grace period will have released its resources.
    const remainingPods = pods.filter(({ pod }) => (pod.deletionTimestamp ?? 0) <= clock.now());
    const cluster = new ClusterState({ ...contents, pods: remainingPods });
    for (const nodeName of cordonedNodes.keys()) cluster.cordonNode(nodeName);
    return cluster;
  });
  // With `cordonsAll`, each node's plan sees the pods of the earlier nodes as already replaced.
  const replacedUids = new Set<string>();
  const laterTargetUids = new Set(cordonedUids);
  const planned: PlannedNode[] = [];

  for (const nodes of chunk(targets, CHUNK_SIZE)) {
    const podLists = await pMap(nodes, ({ name }) => listCachedPodsOnNode(client, name, policy.podSelector), {
      concurrency: LIST_CONCURRENCY,
    });
    const root = { node: nodes[0] as Node, pods: podLists.flat(), cordonedNodes };
    const readSnapshot = createSnapshotReader(client, clock, {
      remainsSchedulable,
      readNode: listedNodes ? undefined : createNodeReader(client, cordonedNodes),
    });
    const chunkSnapshot = await readSnapshot(
      () => root,
      (pod) => needsEviction(pod, policy),
    );
    const readFailure = chunkSnapshot.requestFailures?.find((failure) => !isForbidden(failure));
    if (readFailure && !isAdvisory) throw new ClusterError(readFailure.reason);
    const { getReplicas, getPdbs, getSelectedPods } = indexSnapshot(chunkSnapshot);
    const listWorkloadPods = (pod: Pod) => [
      ...getReplicas(pod),
      ...getPdbs(pod).flatMap((pdb) => getSelectedPods(pdb)),
    ];

    const podsByNode = Map.groupBy(chunkSnapshot.pods, ({ nodeName }) => nodeName);
    for (const node of nodes) {
      const pods = podsByNode.get(node.name) ?? [];
      laterTargetUids.delete(node.uid);
      const workloadPods = difference(uniq(pods.flatMap(listWorkloadPods)), pods).map((pod) =>
        replacedUids.has(pod.uid) ? { ...pod, nodeName: SIMULATED_NODE_NAME } : pod,
      );
      const snapshot = {
        ...chunkSnapshot,
        node,
        pods,
        workloadPods,
        cordonedNodes: new Map(cordonedNodes).set(node.name, node),
      };
      const forecastPods = listForecastPods(snapshot, policy);
      const cluster = forecastPods.length > 0 ? await readCluster() : new ClusterState({ nodes: [], pods: [] });
      const topologies =
        (await readInput(() => readVolumeTopologies(client, forecastPods, snapshot))) ?? new Map<string, never>();
      const planNode = () => {
        cluster.cordonNode(node.name);
        const inputs = { cluster, topologies, exceededQuotas: cordonsAll ? exceededQuotas : new Map(exceededQuotas) };
        const plannedPods = pods.map((pod) => markLaterAnchors(pod, cluster, laterTargetUids));
        return planDrain({ ...snapshot, pods: plannedPods }, policy, clock.now(), inputs);
      };
      const { plan, replacedUids: nodeReplacedUids } = cordonsAll ? planNode() : cluster.runAndRevert(planNode);
      planned.push({ node, plan, refusal: validateDrainablePods(pods, policy, terminatesInstance) });
      if (cordonsAll) for (const uid of nodeReplacedUids) replacedUids.add(uid);
    }
  }
  return planned;
}
