// When each pod and node reached each stage, in epoch milliseconds. The initial state has the time at which the watch
// began.
import { getAppLabel, isFinished, isNodeBound, isReady, isTerminating } from './pod-state.ts';

function recordPodChange(pods, { type, object: pod, at }) {
  const { namespace, name, uid, deletionGracePeriodSeconds } = pod.metadata;
  if (!pods.has(uid)) {
    const terminationGracePeriodSeconds = pod.spec.terminationGracePeriodSeconds;
    pods.set(uid, {
      namespace,
      name,
      uid,
      app: getAppLabel(pod),
      terminationGracePeriodSeconds,
      isDaemonOrMirrorPod: isNodeBound(pod),
      isPreexisting: type === 'FOUND',
      createdAt: at,
    });
  }
  const entry = pods.get(uid);
  entry.node = pod.spec.nodeName;
  if (isReady(pod)) entry.readyAt ??= at;
  if (isFinished(pod)) entry.finishedAt ??= at;
  if (isTerminating(pod) || type === 'DELETED') {
    entry.deletionStartedAt ??= at;
    // The kubelet's final delete sets the grace period to 0, which is not the one that the pod was given.
    entry.gracePeriodSeconds = deletionGracePeriodSeconds || (entry.gracePeriodSeconds ?? 0);
  }
  if (type === 'DELETED') entry.deletedAt = at;
}

function recordNodeChange(nodes, { type, object: node, at }) {
  const { name, uid } = node.metadata;
  if (!nodes.has(uid)) nodes.set(uid, { name });
  const entry = nodes.get(uid);
  if (node.spec.unschedulable) entry.cordonedAt ??= at;
  else if (entry.cordonedAt) entry.uncordonedAt ??= at;
  if (type === 'DELETED') entry.deletedAt = at;
}

/**
 * `stopTimes` maps a pod UID to when its kubelet stopped it. Unlike the other times, that includes no watch latency.
 */
export function buildTimeline(history, stopTimes) {
  const pods = new Map();
  const nodes = new Map();
  for (const change of history) {
    if (change.collection === 'pods') recordPodChange(pods, change);
    if (change.collection === 'nodes') recordNodeChange(nodes, change);
  }
  for (const pod of pods.values()) pod.stoppedAt = stopTimes.get(pod.uid);
  return { pods: [...pods.values()], nodes: [...nodes.values()] };
}

/** The target pod of `request`. A StatefulSet reuses pod names, so the UID or else the request time identifies it. */
export function findTargetPod(request, timeline) {
  if (request.resource !== 'pods') return undefined;
  const sameNamePods = timeline.pods.filter((pod) => pod.name === request.name && pod.namespace === request.namespace);
  return (
    sameNamePods.find((pod) => pod.uid === request.uid) ??
    sameNamePods.findLast((pod) => pod.createdAt <= request.at) ??
    sameNamePods[0]
  );
}
