import type { Problem } from '../api/errors.ts';
import * as annotations from '../api/pod-annotations.ts';
import type { Policy } from '../api/policy.ts';
import type { Impact } from '../api/reason-codes.ts';
import { describeSkipAnnotation, PLAN_NOTES } from '../messages/plan.ts';
import { drainProblems } from '../messages/problems/drain.ts';
import { getObjectKey } from '../model/object.ts';
import { isActive, isDaemonSetPod, isFinished, type Pod } from '../model/pod.ts';
import { findPvcName, type Snapshot } from '../model/snapshot.ts';

const isSafeToEvict = (pod: Pod) => pod.drainAnnotations[annotations.SAFE_TO_EVICT_ANNOTATION] === 'true';

/** Whether nothing would recreate the pod, and its annotations do not allow that. */
const isProtectedBarePod = (pod: Pod) => pod.ownerReferences.length === 0 && !isSafeToEvict(pod);

/** With Cluster Autoscaler annotations, any pod can declare itself a DaemonSet pod, and override `evictDaemonSets`. */
function isSkippedDaemonSetPod(pod: Pod, { honorOptOuts, evictDaemonSets }: Policy): boolean {
  const getValue = (key: string) => (honorOptOuts ? pod.drainAnnotations[key] : undefined);
  if (!isDaemonSetPod(pod) && getValue(annotations.DAEMON_SET_POD_ANNOTATION) !== 'true') return false;
  const override = getValue(annotations.ENABLE_DS_EVICTION_ANNOTATION);
  return evictDaemonSets ? override === 'false' : override !== 'true';
}

export const needsConsent = (pod: Pod, policy: Policy) =>
  (!policy.force && isProtectedBarePod(pod)) || (!policy.deleteEmptydirData && hasProtectedEmptyDir(pod));

/** Why the drain neither evicts the pod nor waits for it. */
export function getSkipReason(pod: Pod, policy: Policy): string | undefined {
  if (pod.mirror) return PLAN_NOTES.mirrorPod;
  const { DRAIN_ANNOTATION, CLUSTER_API_DRAIN_ANNOTATION } = annotations;
  if (pod.drainAnnotations[DRAIN_ANNOTATION] === 'skip') return describeSkipAnnotation(DRAIN_ANNOTATION);
  if (policy.honorOptOuts && pod.drainAnnotations[CLUSTER_API_DRAIN_ANNOTATION] === 'skip')
    return describeSkipAnnotation(CLUSTER_API_DRAIN_ANNOTATION);
  if (isSkippedDaemonSetPod(pod, policy)) return PLAN_NOTES.daemonSetPod;
  return policy.leavesProtectedPods && isActive(pod) && needsConsent(pod, policy) ? PLAN_NOTES.protectedPod : undefined;
}

export const needsEviction = (pod: Pod, policy: Policy) => getSkipReason(pod, policy) === undefined;

/** The impacts of evicting the pod that do not depend on its other replicas. */
export function listEvictionImpacts(pod: Pod, snapshot: Snapshot): Impact[] {
  if (isFinished(pod)) return [];
  const unmountablePvc = findPvcName(pod, snapshot, 'unmountable');
  const impacts: Impact[] = [];
  const [owner] = pod.ownerReferences;
  if (!owner) impacts.push({ code: 'NoOwner' });
  else if (!pod.controller) impacts.push({ code: 'NoController', details: `${owner.kind} ${owner.name}` });
  if (unmountablePvc) impacts.push({ code: 'NowhereToGo', details: unmountablePvc });
  if (pod.controller?.kind === 'Job' && pod.phase === 'Running') impacts.push({ code: 'JobInterrupted' });
  if (pod.emptyDirs.length > 0 && pod.phase === 'Running') impacts.push({ code: 'EmptyDir' });
  return impacts;
}

/** Whether the pod has emptyDir data whose deletion its Cluster Autoscaler annotations do not allow. */
function hasProtectedEmptyDir(pod: Pod): boolean {
  const { drainAnnotations, emptyDirs } = pod;
  if (emptyDirs.length === 0 || isSafeToEvict(pod)) return false;
  const listedNames = drainAnnotations[annotations.SAFE_TO_EVICT_VOLUMES_ANNOTATION]?.split(',') ?? [];
  const isListed = ({ name }: { name: string }) => listedNames.some((listed) => listed.trim() === name);
  // The Cluster Autoscaler does not require memory-backed volumes to be listed.
  return !emptyDirs.some(isListed) || emptyDirs.some((volume) => !volume.inMemory && !isListed(volume));
}

/** Why a manual action must refuse a node with these pods. */
export function validateDrainablePods(pods: Pod[], policy: Policy, terminatesInstance: boolean): Problem | undefined {
  const active = pods.filter((pod) => isActive(pod) && !pod.mirror);
  // A termination also deletes skipped pods and their data. As in kubectl, DaemonSet pods need no consent.
  const deleted = active.filter((pod) => needsEviction(pod, policy) || (terminatesInstance && !isDaemonSetPod(pod)));
  const rules: [allowed: boolean, violatingPods: Pod[], createProblem: (podKeys: string[]) => Problem][] = [
    [policy.force, deleted.filter(isProtectedBarePod), drainProblems.PodsWithoutOwner],
    [policy.deleteEmptydirData, deleted.filter(hasProtectedEmptyDir), drainProblems.EmptyDirData],
    [policy.ignoreDaemonsets, active.filter(isDaemonSetPod), drainProblems.DaemonSetPods],
  ];
  for (const [allowed, violatingPods, createProblem] of rules)
    if (!allowed && violatingPods.length > 0) return createProblem(violatingPods.map(getObjectKey));
  return undefined;
}
