import type * as k8s from '@kubernetes/client-node';
import { mapValues, pick } from 'es-toolkit';
import { SECOND_MS } from '../api/duration.ts';
import { DRAIN_STATE_ANNOTATION, parseDrainState } from '../api/node-annotation.ts';
import {
  parseSurgeReservation,
  SURGE_ANNOTATION,
  SURGE_RESERVATION_ANNOTATION,
  SURGED_ANNOTATION,
  USER_ANNOTATIONS,
} from '../api/pod-annotations.ts';
import { parseTime } from '../api/timestamp.ts';
import type { Node } from '../model/node.ts';
import { formatKey, type OwnerReference } from '../model/object.ts';
import type { PodDisruptionBudget } from '../model/pdb.ts';
import { type Pod, TEMPLATE_HASH_LABEL } from '../model/pod.ts';
import type { BoundVolume } from '../model/volume.ts';
import type { Deployment, ReplicaSet, ResourceQuota, StatefulSet } from '../model/workload.ts';
import { convertContainerStatuses } from './container-statuses.ts';
import { parseQuantities } from './quantity.ts';
import { convertPodScopes, convertQuotaScopes } from './quota-scopes.ts';
import { convertSchedulingSpec, sumResources } from './scheduling-converters.ts';
import { convertLabelSelector, convertNodeSelector } from './selector-converters.ts';
import { createTolerantConverter } from './tolerant-converter.ts';

// Each converter keeps only the fields of an API object that decisions need.

const SYSTEM_CRITICAL_PRIORITY = 2_000_000_000;

const findController = (metadata?: k8s.V1ObjectMeta) => metadata?.ownerReferences?.find((owner) => owner.controller);
const findCondition = <Condition extends { type: string }>(type: string, conditions: Condition[] = []) =>
  conditions.find((condition) => condition.type === type);

function convertMetadata({ name = '', uid = '', namespace = '', resourceVersion = '' }: k8s.V1ObjectMeta = {}) {
  return { name, uid, namespace, resourceVersion };
}

const readUserAnnotations = ({ labels, annotations }: k8s.V1ObjectMeta = {}) =>
  mapValues(pick({ ...labels, ...annotations }, USER_ANNOTATIONS), (value) => value.trim().toLowerCase());

/** Accepts `aws:///<zone>/<id>`, `aws:////<id>` and a bare ID. */
export const parseProviderId = (providerId = '') => /^(?:aws:\/\/.*\/)?(i-[0-9a-f]+)$/.exec(providerId)?.[1];

function convertNodeFields({ metadata, spec, status }: k8s.V1Node): Node {
  const labels = metadata?.labels ?? {};
  const annotation = metadata?.annotations?.[DRAIN_STATE_ANNOTATION];
  const { state, error } = annotation === undefined ? {} : parseDrainState(annotation);
  const ready = findCondition('Ready', status?.conditions);
  return {
    ...convertMetadata(metadata),
    createdAt: parseTime(metadata?.creationTimestamp) ?? 0,
    instanceId: parseProviderId(spec?.providerID),
    bootId: status?.nodeInfo?.bootID,
    zone: labels['topology.kubernetes.io/zone'],
    labels,
    taints: spec?.taints ?? [],
    allocatable: parseQuantities(status?.allocatable),
    unschedulable: spec?.unschedulable === true,
    ready: ready?.status === 'True',
    unreachable: ready?.status === 'Unknown',
    // The timestamp is rounded down to a second.
    unreachableAt: ready?.status === 'Unknown' ? (parseTime(ready.lastTransitionTime) ?? 0) + SECOND_MS : undefined,
    drainState: state,
    drainStateError: error,
  };
}

function getDeploymentName(
  controller: OwnerReference | undefined,
  templateHash: string | undefined,
): string | undefined {
  if (!templateHash || controller?.apiVersion !== 'apps/v1') return undefined;
  if (controller.kind === 'Deployment') return controller.name;
  const suffix = `-${templateHash}`;
  return controller.kind === 'ReplicaSet' && controller.name.endsWith(suffix)
    ? controller.name.slice(0, -suffix.length)
    : undefined;
}

function convertPodFields(item: k8s.V1Pod): Pod {
  const { metadata, spec, status } = item;
  const { labels = {}, annotations = {}, ownerReferences = [], finalizers = [] } = metadata ?? {};
  const controller = findController(metadata);
  const surged = controller?.kind === 'Deployment' && SURGED_ANNOTATION in annotations;
  const templateHash = surged ? annotations[SURGED_ANNOTATION] : labels[TEMPLATE_HASH_LABEL];
  const reservation = annotations[SURGE_RESERVATION_ANNOTATION];
  const ready = findCondition('Ready', status?.conditions);
  const scheduled = findCondition('PodScheduled', status?.conditions);
  const createdAt = parseTime(metadata?.creationTimestamp) ?? 0;
  const deletionTimestamp = parseTime(metadata?.deletionTimestamp);
  const phase = status?.phase ?? 'Pending';
  return {
    ...convertMetadata(metadata),
    ...convertSchedulingSpec(item),
    nodeName: spec?.nodeName,
    ownerReferences,
    controller,
    deploymentName: getDeploymentName(controller, templateHash),
    templateHash,
    surged,
    surgeReservation: reservation === undefined ? undefined : parseSurgeReservation(reservation),
    drainAnnotations: readUserAnnotations(metadata),
    phase,
    createdAt,
    scheduledAt: scheduled && (parseTime(scheduled.lastTransitionTime) ?? createdAt),
    readyAt: ready?.status === 'True' ? (parseTime(ready.lastTransitionTime) ?? 0) : undefined,
    // When the containers have stopped, the kubelet sets a terminal phase and deletes the pod with a grace period of 0.
    containersStopped:
      deletionTimestamp !== undefined &&
      finalizers.length > 0 &&
      (metadata?.deletionGracePeriodSeconds === 0 || phase === 'Succeeded' || phase === 'Failed'),
    deletionGracePeriodSeconds: metadata?.deletionGracePeriodSeconds,
    finalizers,
    unschedulableMessage:
      scheduled?.status === 'False' && !status?.nominatedNodeName
        ? (scheduled.message ?? scheduled.reason)?.replace(/\.? (no new claims|preemption:).*/s, '')
        : undefined,
    isNominated: status?.nominatedNodeName ? true : undefined,
    lacksResources: /\d (Insufficient|Too many pods)/.test(scheduled?.message ?? ''),
    ...convertContainerStatuses({ spec, status }),
    terminationGracePeriodSeconds: spec?.terminationGracePeriodSeconds ?? 30,
    restartPolicy: spec?.restartPolicy,
    startTime: parseTime(status?.startTime),
    mirror: 'kubernetes.io/config.mirror' in annotations,
    systemCritical: (spec?.priority ?? 0) >= SYSTEM_CRITICAL_PRIORITY,
    emptyDirs:
      spec?.volumes?.flatMap(({ name, emptyDir }) =>
        emptyDir ? { name, inMemory: emptyDir.medium === 'Memory' } : [],
      ) ?? [],
    pvcNames: spec?.volumes?.flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []) ?? [],
    ephemeralPvcNames:
      spec?.volumes?.flatMap((volume) => (volume.ephemeral ? `${metadata?.name}-${volume.name}` : [])) ?? [],
    quotaScopes: convertPodScopes(item),
    limits: sumResources(item, 'limits'),
  };
}

/** The disruption controller rounds a percentage up, for `minAvailable` and for `maxUnavailable`. */
function getMinReplicasForDisruption({ minAvailable, maxUnavailable }: k8s.V1PodDisruptionBudgetSpec) {
  if (typeof minAvailable === 'number') return minAvailable + 1;
  if (!minAvailable) return Number.parseInt(String(maxUnavailable), 10) > 0 ? 1 : undefined;
  const sparePercent = 100 - Number.parseInt(minAvailable, 10);
  return sparePercent > 0 ? Math.ceil(100 / sparePercent) : undefined;
}

function convertPdbFields({ metadata, spec, status }: k8s.V1PodDisruptionBudget): PodDisruptionBudget {
  const condition = findCondition('DisruptionAllowed', status?.conditions);
  const isSpecUnobserved = (status?.observedGeneration ?? 0) < (metadata?.generation ?? 0);
  return {
    ...convertMetadata(metadata),
    selector: spec?.selector && convertLabelSelector(spec.selector),
    owner: findController(metadata) ?? metadata?.ownerReferences?.[0],
    minReplicasForDisruption: getMinReplicasForDisruption(spec ?? {}),
    disruptionsAllowed: isSpecUnobserved ? 0 : (status?.disruptionsAllowed ?? 0),
    currentHealthy: status?.currentHealthy ?? 0,
    desiredHealthy: status?.desiredHealthy ?? 0,
    expectedPods: isSpecUnobserved ? 0 : (status?.expectedPods ?? 0),
    alwaysAllowsUnhealthy: spec?.unhealthyPodEvictionPolicy === 'AlwaysAllow',
    statusOutdated: isSpecUnobserved || Object.keys(status?.disruptedPods ?? {}).length > 0,
    syncFailure: condition?.reason === 'SyncFailed' ? condition.message : undefined,
  };
}

function convertReplicaSetFields({ metadata, spec, status }: k8s.V1ReplicaSet): ReplicaSet {
  const failure = findCondition('ReplicaFailure', status?.conditions);
  const desiredReplicas = metadata?.annotations?.['deployment.kubernetes.io/desired-replicas'] ?? '';
  return {
    ...convertMetadata(metadata),
    controller: findController(metadata),
    selector: convertLabelSelector(spec?.selector).filter(({ key }) => key !== TEMPLATE_HASH_LABEL),
    replicas: spec?.replicas ?? 1,
    deploymentReplicas: /^\d+$/.test(desiredReplicas) ? Number(desiredReplicas) : undefined,
    minReadySeconds: spec?.minReadySeconds ?? 0,
    setsNodeName: Boolean(spec?.template?.spec?.nodeName),
    replicaFailure: failure?.status === 'True' ? failure.message : undefined,
    rejectsPods: failure?.status === 'True' && !failure.message?.includes('exceeded quota'),
  };
}

const convertStatefulSetFields = ({ metadata, spec }: k8s.V1StatefulSet): StatefulSet => ({
  ...convertMetadata(metadata),
  selector: convertLabelSelector(spec?.selector),
  replicas: spec?.replicas ?? 1,
  firstOrdinal: spec?.ordinals?.start ?? 0,
  isOrdered: spec?.podManagementPolicy !== 'Parallel',
  minReadySeconds: spec?.minReadySeconds ?? 0,
});

function convertDeploymentFields({ metadata, spec }: k8s.V1Deployment): Deployment {
  const replicas = spec?.replicas ?? 1;
  const maxSurge = spec?.strategy?.type === 'RollingUpdate' ? (spec.strategy.rollingUpdate?.maxSurge ?? 0) : 0;
  return {
    ...convertMetadata(metadata),
    selector: convertLabelSelector(spec?.selector),
    replicas,
    // The Deployment controller rounds a percentage up.
    maxSurge: typeof maxSurge === 'number' ? maxSurge : Math.ceil((Number.parseInt(maxSurge, 10) * replicas) / 100),
    surgeDisabled: readUserAnnotations(metadata)[SURGE_ANNOTATION] === 'false',
  };
}

/** A quota with a scope that is not evaluated is ignored. If it applies, the ReplicaFailure rolls the surge back. */
function convertResourceQuotaFields({ metadata, spec, status }: k8s.V1ResourceQuota): ResourceQuota | undefined {
  const scopeSelector = convertQuotaScopes(spec);
  if (!scopeSelector) return undefined;
  const used = parseQuantities(status?.used);
  return {
    name: metadata?.name ?? '',
    scopeSelector,
    remaining: mapValues(parseQuantities(status?.hard), (hard, name) => hard - (used[name] ?? 0)),
  };
}

function convertBoundVolumeFields({ metadata, spec, status }: k8s.V1PersistentVolume): BoundVolume | undefined {
  // Converted before the filter, so that an exception is attributed to this field.
  const nodeAffinityTerms = spec?.nodeAffinity?.required && convertNodeSelector(spec.nodeAffinity.required);
  const isRetained = status?.phase === 'Released' && spec?.persistentVolumeReclaimPolicy === 'Retain';
  if (!spec?.claimRef || (status?.phase !== 'Bound' && !isRetained)) return undefined;
  return {
    name: metadata?.name ?? '',
    pvcKey: formatKey(spec.claimRef.namespace ?? '', spec.claimRef.name ?? ''),
    usesNodeDisk: spec.local !== undefined || spec.hostPath !== undefined,
    nodeAffinityTerms,
  };
}

export const convertNode = createTolerantConverter(convertNodeFields);
export const convertPdb = createTolerantConverter(convertPdbFields);
export const convertReplicaSet = createTolerantConverter(convertReplicaSetFields);
export const convertStatefulSet = createTolerantConverter(convertStatefulSetFields);
export const convertDeployment = createTolerantConverter(convertDeploymentFields);
export const convertResourceQuota = createTolerantConverter(convertResourceQuotaFields);

/** A pod whose volumes are unknown may have emptyDir data, so its eviction needs consent. */
export const convertPod = createTolerantConverter(convertPodFields, (pod, omittedFields) => ({
  ...pod,
  omittedFields,
  unknownCause: { feature: 'invalidField' as const, details: omittedFields.join(', ') },
  emptyDirs: omittedFields.includes('spec.volumes') ? [{ name: 'spec.volumes', inMemory: false }] : pod.emptyDirs,
}));

/** A volume whose node affinity is unknown may be on the disk of any node. */
export const convertBoundVolume = createTolerantConverter(
  convertBoundVolumeFields,
  (volume) => volume && { ...volume, usesNodeDisk: true, nodeAffinityTerms: volume.nodeAffinityTerms ?? [[]] },
);
