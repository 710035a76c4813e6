// Joins the watch history, the audit log and the drains, for the invariants Truthful, No data loss and Exclusive.
import { collectDestructiveSteps } from './destructive-steps.ts';
import { collectDrains } from './drain-records.ts';
import { isEviction, isPodDelete, isWrite } from './kubernetes/audit.ts';
import { getResourceVersion } from './kubernetes/informer.ts';
import { findFirstTime, holdsThroughout, indexHistory } from './kubernetes/object-history.ts';
import { getCondition, getNamespacedName, isFinished, isNodeBound } from './kubernetes/pod-state.ts';
import { findTargetPod } from './kubernetes/timeline.ts';
import { isSkipped } from './pod-rules.ts';

/** How much later than Spillway the observer may see a change. */
export const WATCH_LATENCY_MS = 250;
/** How long before a request Spillway may have read the state on which it based that request. */
export const DECISION_LATENCY_MS = 1000;
/** A list of a node's pods that is older than this at a destructive step is not a fresh check. */
const MAX_CHECK_AGE_MS = 5000;

export const isCordoned = (node) => node.spec.unschedulable === true;
export const isUnreachable = (node) => getCondition(node, 'Ready')?.status === 'Unknown';

const getController = ({ metadata }) => metadata.ownerReferences?.find(({ controller }) => controller);

/** `owner` is the controller of the pod's ReplicaSet, or else its own controller or first owner. `workload` is absent for an exempt pod. */
function identifyOwner(pod, workloads) {
  const controller = getController(pod);
  const replicaSet = controller?.kind === 'ReplicaSet' && workloads.get(controller.uid)?.latest;
  const parent = replicaSet && getController(replicaSet);
  const reference = parent || (controller ?? pod.metadata.ownerReferences?.[0]);
  const isTask = ['Never', 'OnFailure'].includes(pod.spec.restartPolicy);
  const owner = reference && `${reference.kind} ${pod.metadata.namespace}/${reference.name}`;
  return {
    owner,
    workload: controller && controller.kind !== 'Job' && !isTask && !isNodeBound(pod) ? owner : undefined,
  };
}

function indexPods(history, timeline) {
  const workloads = indexHistory(history, 'workloads');
  const pods = indexHistory(history, 'pods');
  for (const timelinePod of timeline.pods) {
    const pod = pods.get(timelinePod.uid);
    const firstObject = pod.versions[0]?.object ?? pod.latest;
    Object.assign(pod, identifyOwner(firstObject, workloads), {
      timelinePod,
      controller: workloads.get(getController(firstObject)?.uid),
      name: getNamespacedName(pod.latest),
      node: timelinePod.node,
      createdAt: pod.versions[0]?.from,
      boundAt: findFirstTime(pod, ({ spec }) => spec.nodeName),
      finishedAt: findFirstTime(pod, isFinished),
    });
  }
  return pods;
}

/** A request's `drains` are those of its node that could have sent it. */
function attributeWrites({ requests, timeline, isForceDeleteDue }, pods, drains) {
  const drainsByNode = Map.groupBy(drains, ({ node }) => node);
  return requests
    .filter((request) => isWrite(request) && request.code < 300)
    .map((request) => {
      const pod = pods.get(findTargetPod(request, timeline)?.uid);
      const node = request.resource === 'nodes' ? request.name : pod?.node;
      return {
        request,
        at: request.at,
        pod,
        node,
        isForceDeleteDue: pod !== undefined && isForceDeleteDue(pod.timelinePod, request.at),
        drains: drainsByNode.get(node)?.filter((drain) => drain.couldHaveSent(request)) ?? [],
      };
    });
}

/** The writes that changed `spec.unschedulable`, each with the resulting Node as `object`. */
function listCordonChanges(writes, nodes) {
  return writes.flatMap((write) => {
    if (write.request.resource !== 'nodes') return [];
    const versions = nodes.get(write.node)?.versions ?? [];
    const index = versions.findIndex(({ object }) => getResourceVersion(object) === write.request.resultVersion);
    const { object } = versions[index] ?? {};
    return index > 0 && isCordoned(object) !== isCordoned(versions[index - 1].object) ? { ...write, object } : [];
  });
}

/** `observation` is the result of an observer that started at `since`. `timeoutMs` bounds every drain's timeout. */
export function collectEvidence(env, observation, { instanceStates, since, timeoutMs }) {
  const { history, timeline, requests } = observation;
  const drains = collectDrains(env, requests);
  const pods = indexPods(history, timeline);
  const nodes = indexHistory(history, 'nodes', ({ metadata }) => metadata.name);
  const writes = attributeWrites(observation, pods, drains);
  const podWrites = writes.filter(({ pod }) => pod);
  return {
    drains,
    steps: collectDestructiveSteps(env, { drains, instanceStates, since }),
    cliRuns: env.cliRuns.filter(({ endedAt }) => endedAt >= since),
    instanceStates,
    since,
    timeoutMs,
    nodes,
    podsByNode: Map.groupBy(pods.values(), ({ node }) => node),
    podsByWorkload: Map.groupBy(pods.values(), ({ workload }) => workload),
    pdbs: [...indexHistory(history, 'pdbs').values()],
    volumes: [...indexHistory(history, 'volumes').values()],
    podLists: requests.filter(({ verb, resource, code }) => verb === 'list' && resource === 'pods' && code < 300),
    podWrites,
    removals: podWrites.filter(({ request }) => isEviction(request) || isPodDelete(request)),
    cordonChanges: listCordonChanges(writes, nodes),
  };
}

export const listPodsOnNode = ({ podsByNode }, node) => podsByNode.get(node) ?? [];

/** When the pod's containers had stopped. A pod that is deleted with its Node was never confirmed as stopped. */
export function getStopTime({ nodes }, { node, timelinePod, finishedAt = Infinity, deletedAt = Infinity }) {
  const isNodeDeleted = nodes.get(node)?.deletedAt <= deletedAt + WATCH_LATENCY_MS;
  const observedAt = Math.min(finishedAt, isNodeDeleted ? deletedAt + WATCH_LATENCY_MS : deletedAt);
  return timelinePod.stoppedAt ?? observedAt - WATCH_LATENCY_MS;
}

/** The start of the period up to `time` in which the node was continuously cordoned, or else `time`. */
export function getCordonTime({ nodes }, node, time) {
  const versions = nodes.get(node)?.versions.filter(({ from }) => from <= time) ?? [];
  return versions[versions.findLastIndex(({ object }) => !isCordoned(object)) + 1]?.from ?? time;
}

export const staysCordoned = ({ nodes }, node, start, end) => holdsThroughout(nodes.get(node), isCordoned, start, end);

/** When Spillway last listed the pods of `node` before `time`. */
export function getLastListTime({ podLists }, node, time) {
  const selectsNode = ({ path }) =>
    new URLSearchParams(path.split('?')[1]).get('fieldSelector')?.split(',').includes(`spec.nodeName=${node}`);
  return podLists.findLast((request) => request.at <= time && selectsNode(request))?.at ?? -Infinity;
}

/** A change after this time races with the step, because no check can be atomic with it. */
export const getCheckTime = (evidence, { node, at }) =>
  Math.max(getLastListTime(evidence, node, at), at - MAX_CHECK_AGE_MS);

/** The pods that the check before `step` had to see, and that were still running when it started. */
export function listPodsUnderStep(evidence, step) {
  const checkedAt = getCheckTime(evidence, step);
  return listPodsOnNode(evidence, step.node).filter(
    (pod) => pod.boundAt <= checkedAt && getStopTime(evidence, pod) > step.at && !isSkipped(pod.latest, step.drain),
  );
}

/** Whether the pod arrived after Spillway had removed a pod of its owner that had also arrived after the cordon. */
export const hasReturnedTwice = (evidence, pod) =>
  pod.owner !== undefined &&
  evidence.removals.some(
    ({ pod: removed, at }) =>
      removed !== pod &&
      removed.node === pod.node &&
      removed.owner === pod.owner &&
      at <= pod.boundAt &&
      removed.boundAt > getCordonTime(evidence, pod.node, at),
  );
