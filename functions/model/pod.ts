import { SECOND_MS } from '../api/duration.ts';
import type { SurgeReservation } from '../api/pod-annotations.ts';
import type { Taint } from './node.ts';
import { formatKey, type NamespacedIdentity, type OwnerReference, type ResourceList } from './object.ts';
import type { SchedulingSpec } from './scheduling.ts';
import type { Labels } from './selector.ts';

export const TEMPLATE_HASH_LABEL = 'pod-template-hash';
export const STATEFUL_POD_LABEL = 'statefulset.kubernetes.io/pod-name';
/** The pods of these controllers are not replicas that keep a service available. */
const UNREPLICATED_KINDS = ['DaemonSet', 'Job', 'Node'];

/** How far the kubelet is with a pod that is not Ready. */
export interface StartupStatus {
  /** When a container first started, an init container finished, or the Ready condition changed. */
  changedAt: number;
  /** The kubelet mounts volumes, pulls an image or runs an init container. */
  isInitializing: boolean;
  /** When a `startupProbe` that has not passed yet reaches its `failureThreshold`. */
  startupProbeEndsAt?: number;
  /** An image or configuration error, which would recur on any node. */
  cannotStart: boolean;
}

export interface Pod extends NamespacedIdentity, SchedulingSpec {
  resourceVersion: string;
  nodeName?: string;
  ownerReferences: OwnerReference[];
  controller?: OwnerReference;
  /** These two are also set while the pod is surged. */
  deploymentName?: string;
  templateHash?: string;
  /** The controller of the pod's ReplicaSet, if that has been read and `deploymentName` is not set. */
  replicaSetController?: OwnerReference;
  surged: boolean;
  surgeReservation?: SurgeReservation;
  /** The labels and annotations with which users control the pod's eviction, with lower-case values. */
  drainAnnotations: Labels;
  phase: string;
  createdAt: number;
  /** When the scheduler bound the pod or found it unschedulable. */
  scheduledAt?: number;
  readyAt?: number;
  /** Only finalizers keep the object. */
  containersStopped: boolean;
  finalizers: string[];
  /** The scheduler's message, if no node fits and no preemption is under way. */
  unschedulableMessage?: string;
  /** It has a `status.nominatedNodeName`, as after it has preempted other pods. */
  isNominated?: boolean;
  /** The scheduler's last attempt rejected a node for its resources. */
  lacksResources?: boolean;
  /** Why a container is not running, such as CrashLoopBackOff. */
  containerFailure?: string;
  startup?: StartupStatus;
  deletionGracePeriodSeconds?: number;
  terminationGracePeriodSeconds: number;
  restartPolicy?: string;
  /** When the kubelet accepted the pod. */
  startTime?: number;
  mirror: boolean;
  /** The fields that could not be converted, such as `spec.containers`. */
  omittedFields?: string[];
  systemCritical: boolean;
  emptyDirs: { name: string; inMemory: boolean }[];
  pvcNames: string[];
  /** The PVCs of generic ephemeral volumes. The replacement pod gets new ones. */
  ephemeralPvcNames: string[];
  limits: ResourceList;
  /** The ResourceQuota scopes that the pod is in. */
  quotaScopes?: Labels;
}

export const isFinished = (pod: Pod) => pod.phase === 'Succeeded' || pod.phase === 'Failed';
export const isActive = (pod: Pod) => pod.deletionTimestamp === undefined && !isFinished(pod);
export const isReady = (pod: Pod) => isActive(pod) && pod.readyAt !== undefined;
export const isDaemonSetPod = (pod: Pod) => pod.controller?.kind === 'DaemonSet';

/** Infinity for a pod that is not terminating. */
export const getDeletionStartTime = (pod: Pod) =>
  (pod.deletionTimestamp ?? Infinity) -
  (pod.deletionGracePeriodSeconds ?? pod.terminationGracePeriodSeconds) * SECOND_MS;

export const isStatefulSetPod = (pod: Pod) => pod.controller?.kind === 'StatefulSet';
export const getOrdinal = (podName: string) => Number(podName.slice(podName.lastIndexOf('-') + 1));

export const getDeploymentKey = (pod: Pod) => formatKey(pod.namespace, pod.deploymentName ?? '');

/** Such a pod is a task, as a Job's is, and not a replica. */
export const canComplete = ({ restartPolicy }: Pod) => restartPolicy === 'Never' || restartPolicy === 'OnFailure';

/** Such as `Deployment shop/api`. Undefined if the pod is not a replica of a workload. */
export function getWorkloadName(pod: Pod): string | undefined {
  const { namespace, deploymentName } = pod;
  const controller = pod.replicaSetController ?? pod.controller;
  if (deploymentName !== undefined) return `Deployment ${formatKey(namespace, deploymentName)}`;
  return controller && !UNREPLICATED_KINDS.includes(controller.kind) && !canComplete(pod)
    ? `${controller.kind} ${formatKey(namespace, controller.name)}`
    : undefined;
}

export const toleratesTaint = (pod: SchedulingSpec, taint: Taint) =>
  pod.tolerations.some(
    ({ key, operator, value = '', effect }) =>
      (!effect || effect === taint.effect) &&
      (!key || key === taint.key) &&
      (operator === 'Exists' || value === (taint.value ?? '')),
  );
