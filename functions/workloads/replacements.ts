import { uniqBy } from 'es-toolkit';
import type { ReplicaGroup } from '../api/node-annotation.ts';
import { describeBlockingOrdinal } from '../messages/impacts.ts';
import { getShortUid } from '../model/object.ts';
import {
  getOrdinal,
  getWorkloadName,
  isActive,
  isReady,
  isStatefulSetPod,
  type Pod,
  STATEFUL_POD_LABEL,
  TEMPLATE_HASH_LABEL,
} from '../model/pod.ts';
import type { Selector } from '../model/selector.ts';
import { getReplicaSet, indexSnapshot, listRequestFailures, type Snapshot } from '../model/snapshot.ts';
import { explainStartup, getLastStageTime } from './pod-startup.ts';

// A replacement has no reference to the pod that it replaces, so it is found by a label that both have.

const isBound = (pod: Pod) => isActive(pod) && pod.nodeName !== undefined;

const REPLICATING_KINDS = ['ReplicaSet', 'ReplicationController'];

export const getGroupKey = ({ namespace, key, value, controllerName = '' }: ReplicaGroup) =>
  `${namespace} ${key} ${value} ${controllerName}`;

/** The label of the pod's template that is likely to select the fewest other pods. */
function findTemplateLabelKey(pod: Pod, selector: Selector = []): string | undefined {
  const keys = [...selector.map(({ key }) => key), ...Object.keys(pod.labels)].filter((key) => key in pod.labels);
  return keys.find((key) => key.endsWith('hash')) ?? keys[0];
}

/** The groups in which `pods` will be replaced. It is not known whether, or when, another controller does that. */
export function listReplicaGroups(pods: Pod[], snapshot: Snapshot): ReplicaGroup[] {
  const index = indexSnapshot(snapshot);
  const getRevision = (pod: Pod) => (isStatefulSetPod(pod) ? pod.name : (pod.templateHash ?? pod.controller?.uid));
  const firstPods = uniqBy(pods.filter(isActive), (pod) => `${pod.namespace} ${getRevision(pod)}`);
  return firstPods.flatMap((pod): ReplicaGroup[] => {
    const { namespace, name, templateHash, controller } = pod;
    const identity = { namespace, podName: name, podUid: getShortUid(pod), workload: getWorkloadName(pod) ?? '' };
    // A StatefulSet replaces a pod only after its deletion, which an unreachable kubelet does not complete.
    if (isStatefulSetPod(pod) && STATEFUL_POD_LABEL in pod.labels && !snapshot.node.unreachable)
      return [{ ...identity, key: STATEFUL_POD_LABEL, value: name, podCount: 1, wasReady: isReady(pod) }];
    if (!pod.surged && !REPLICATING_KINDS.includes(controller?.kind ?? '')) return [];

    const replicaSet = getReplicaSet(pod, snapshot);
    const unread = listRequestFailures(pod, snapshot).map(({ resource }) => resource);
    const isReplicaSetDeleted =
      !replicaSet && !unread.includes('replicasets') && controller?.kind !== 'ReplicationController';
    const key = templateHash ? TEMPLATE_HASH_LABEL : findTemplateLabelKey(pod, replicaSet?.selector);
    if (isReplicaSetDeleted || !key) return [];
    const { length } = index
      .getReplicas(pod)
      .filter((other) => isBound(other) && getRevision(other) === getRevision(pod));
    const podCount = Math.min(unread.includes('pods') ? Infinity : length, replicaSet?.replicas ?? length);
    return templateHash
      ? [{ ...identity, key, value: templateHash, podCount }]
      : [{ ...identity, key, value: pod.labels[key] ?? '', podCount, controllerName: controller?.name }];
  });
}

export const isGroupMember = ({ namespace, key, value, controllerName }: ReplicaGroup, pod: Pod) =>
  pod.namespace === namespace &&
  pod.labels[key] === value &&
  (controllerName === undefined || pod.controller?.name === controllerName);

/** `isSettled` is true once each replacement in the group is bound or marked Unschedulable. */
export function checkReplacements(group: ReplicaGroup, pods: Pod[]): { isSettled: boolean; unschedulablePod?: Pod } {
  const members = pods.filter((pod) => isGroupMember(group, pod) && isActive(pod));
  if (members.filter(isBound).length >= group.podCount) return { isSettled: true };
  return {
    isSettled: members.length >= group.podCount && members.every((pod) => isBound(pod) || pod.unschedulableMessage),
    unschedulablePod: members.find((pod) => pod.unschedulableMessage),
  };
}

/** By default, a StatefulSet creates a missing pod only when each pod with a lower ordinal is Ready. */
export function explainBlockedOrdinal(
  podName: string,
  siblings: Pod[],
  now: number,
  class3TimeoutMs: number,
): string | undefined {
  if (siblings.some(({ name }) => name === podName)) return undefined;
  const isStalled = (pod: Pod) =>
    isActive(pod) && !isReady(pod) && !pod.startup?.isInitializing && now >= getLastStageTime(pod) + class3TimeoutMs;
  const blocking = siblings.find(
    (pod) =>
      getOrdinal(pod.name) < getOrdinal(podName) &&
      (isStalled(pod) || explainStartup(pod, now).code !== 'ReplacementStarting'),
  );
  return blocking && describeBlockingOrdinal(blocking.name);
}
