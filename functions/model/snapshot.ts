import { memoize, sumBy } from 'es-toolkit';
import type { WaitReason } from '../api/reason-codes.ts';
import type { Node } from './node.ts';
import { formatKey } from './object.ts';
import { type PodDisruptionBudget, selectsPod } from './pdb.ts';
import {
  getDeploymentKey,
  getWorkloadName,
  isFinished,
  isStatefulSetPod,
  type Pod,
  STATEFUL_POD_LABEL,
  TEMPLATE_HASH_LABEL,
} from './pod.ts';
import type { Selector } from './selector.ts';
import type { Volume } from './volume.ts';
import type {
  Deployment,
  LocalTrafficService,
  ReplicaSet,
  StatefulSet,
  SurgeConstraints,
  WebhookService,
  Workload,
} from './workload.ts';

/** Why a pod's replacement would fit on no node. */
export interface PlacementFailure {
  message: string;
  /**
   * `capacity`: a node matches the pod, and only lacks resources. `pinned`: a hostname or a local volume ties the pod
   * to its node. `constraint`: no node matches, but a new one could. `unknown`: the forecast cannot model the pod.
   */
  cause: 'capacity' | 'pinned' | 'constraint' | 'unknown';
  /** Names the constraint to change, or the zone and size of the missing node. */
  remedy?: string;
}

/** A request that failed, or that RBAC forbids. It affects only the pods that need its result. */
export interface RequestFailure {
  /** Such as `replicasets`. */
  resource: string;
  reason: WaitReason;
  isNeededBy: (pod: Pod) => boolean;
}

/** What a Pending pod's Events say about it. */
export interface StartupEvents {
  /** When an autoscaler started to add a node for the pod, unless it has given up since. */
  scaleUpAt?: number;
  /** The latest Event reports that a volume or the sandbox failed. */
  isSetupFailing: boolean;
}

/** The cluster state on which one decision is based. */
export interface Snapshot {
  node: Node;
  pods: Pod[];
  /** Pods on other nodes that share a workload or a PDB with one of `pods`. */
  workloadPods: Pod[];
  /** By name, including `node`. */
  cordonedNodes: Map<string, Node>;
  pdbs: PodDisruptionBudget[];
  /** By `namespace/name`, as are `deployments` and `statefulSets`. */
  replicaSets: Map<string, ReplicaSet>;
  deployments: Map<string, Deployment>;
  statefulSets?: Map<string, StatefulSet>;
  /** By namespace. */
  surgeConstraints: Map<string, SurgeConstraints>;
  /** By `namespace/name` of the PersistentVolumeClaim. */
  volumes: Map<string, Volume>;
  /**
   * By UID of one of `pods`, for its replacement, and by its own UID for each Unschedulable pod of `workloadPods`.
   * Undefined until a decision has needed the forecast.
   */
  placementFailures?: ReadonlyMap<string, PlacementFailure>;
  /** By pod UID. Read only for replicas that have been Pending for a while. */
  startupEvents?: ReadonlyMap<string, StartupEvents>;
  /** The Services of mutating webhooks for new pods. Read only if a pod may be a last replica. */
  webhookServices?: WebhookService[];
  /** Read only if the drain excludes the node from load balancers. */
  localTrafficServices?: LocalTrafficService[];
  requestFailures?: RequestFailure[];
  /** Set if the forecast could not be read. */
  readError?: WaitReason;
}

export const listRequestFailures = (pod: Pod, { requestFailures = [] }: Snapshot) =>
  requestFailures.filter((failure) => failure.isNeededBy(pod));

/** Whether the snapshot may lack replicas of the pod, because a list of pods failed. */
export const hasUnreadReplicas = (pod: Pod, snapshot: Snapshot) =>
  listRequestFailures(pod, snapshot).some(({ resource, reason }) => resource === 'pods' && reason.code !== 'Forbidden');

export const isForbidden = ({ reason }: RequestFailure) => reason.code === 'Forbidden';

/** The transient failure of a read on which the decision for `pod` depends. Waiting does not end a 403. */
export const getReadError = (pod: Pod, snapshot: Snapshot) =>
  listRequestFailures(pod, snapshot).find((failure) => !isForbidden(failure))?.reason ?? snapshot.readError;

export function getReplicaSet(pod: Pod, { replicaSets }: Pick<Snapshot, 'replicaSets'>): ReplicaSet | undefined {
  const { namespace, deploymentName, templateHash, controller } = pod;
  if (deploymentName !== undefined) return replicaSets.get(formatKey(namespace, `${deploymentName}-${templateHash}`));
  return controller?.kind === 'ReplicaSet' ? replicaSets.get(formatKey(namespace, controller.name)) : undefined;
}

export const getStatefulSet = (pod: Pod, { statefulSets }: Snapshot) =>
  isStatefulSetPod(pod) ? statefulSets?.get(formatKey(pod.namespace, pod.controller?.name ?? '')) : undefined;

/** A pod alone only suggests its Deployment, by its ReplicaSet's name. That ReplicaSet's owner reference decides. */
export function resolveWorkload(pod: Pod, snapshot: Pick<Snapshot, 'replicaSets'>): Pod {
  const replicaSet = pod.surged ? undefined : getReplicaSet(pod, snapshot);
  const { kind, name } = replicaSet?.controller ?? {};
  if (!replicaSet || (kind === 'Deployment' && name === pod.deploymentName)) return pod;
  return { ...pod, deploymentName: undefined, replicaSetController: replicaSet.controller };
}

function getReplicaCount(pod: Pod, snapshot: Snapshot): number | undefined {
  const replicaSet = getReplicaSet(pod, snapshot);
  // Unlike the Deployment, the ReplicaSet is watched.
  if (pod.deploymentName !== undefined)
    return replicaSet?.deploymentReplicas ?? (snapshot.deployments.get(getDeploymentKey(pod)) ?? replicaSet)?.replicas;
  if (!replicaSet?.controller) return (replicaSet ?? getStatefulSet(pod, snapshot))?.replicas;
  const revisions = snapshot.replicaSets
    .values()
    .filter(({ controller }) => controller?.uid === replicaSet.controller?.uid);
  return sumBy(revisions.toArray(), ({ replicas }) => replicas);
}

/** Undefined if the pod is not a replica of a workload. */
function getWorkload(pod: Pod, snapshot: Snapshot): Workload | undefined {
  const name = getWorkloadName(pod);
  const { minReadySeconds = 0 } = getReplicaSet(pod, snapshot) ?? getStatefulSet(pod, snapshot) ?? {};
  return name === undefined ? undefined : { name, replicas: getReplicaCount(pod, snapshot), minReadySeconds };
}

/** Selects, in the pod's namespace, a superset of its workload's pods. */
export function getReplicaSelector(pod: Pod, snapshot: Snapshot): Selector | undefined {
  if (pod.deploymentName !== undefined) {
    const owner = snapshot.deployments.get(getDeploymentKey(pod)) ?? getReplicaSet(pod, snapshot);
    return owner?.selector ?? [{ key: TEMPLATE_HASH_LABEL, operator: 'Exists' }];
  }
  if (!getWorkloadName(pod)) return undefined;
  // The selector of another controller's ReplicaSet covers only one revision.
  const owner = pod.replicaSetController ? undefined : (getReplicaSet(pod, snapshot) ?? getStatefulSet(pod, snapshot));
  if (owner) return owner.selector;
  return [STATEFUL_POD_LABEL, TEMPLATE_HASH_LABEL, 'batch.kubernetes.io/job-name'].map((key) => ({
    key,
    operator: key in pod.labels ? 'Exists' : 'DoesNotExist',
  }));
}

/** The name of the pod's first PersistentVolumeClaim whose volume has `property`. */
export const findPvcName = (pod: Pod, snapshot: Snapshot, property: 'singleWriter' | 'unmountable') =>
  pod.pvcNames.find((name) => snapshot.volumes.get(formatKey(pod.namespace, name))?.[property]);

/** Memoized lookups between the pods, workloads and PDBs of a snapshot. */
export function indexSnapshot(snapshot: Snapshot) {
  const allPods = [...snapshot.pods, ...snapshot.workloadPods];
  const podsByWorkload = Map.groupBy(allPods, getWorkloadName);
  const podsByNamespace = Map.groupBy(allPods, (pod) => pod.namespace);
  const pdbsByNamespace = Map.groupBy(snapshot.pdbs, (pdb) => pdb.namespace);
  return {
    getWorkload: memoize((pod: Pod) => getWorkload(pod, snapshot)),
    /** All pods of the pod's workload, including itself. */
    getReplicas: (pod: Pod) => podsByWorkload.get(getWorkloadName(pod) ?? '') ?? [],
    /** The PDBs that the Eviction API checks, which is none for a Pending or finished pod. */
    getPdbs: memoize((pod: Pod) =>
      pod.phase === 'Pending' || isFinished(pod)
        ? []
        : (pdbsByNamespace.get(pod.namespace) ?? []).filter((pdb) => selectsPod(pdb, pod)),
    ),
    getSelectedPods: memoize((pdb: PodDisruptionBudget) =>
      (podsByNamespace.get(pdb.namespace) ?? []).filter((pod) => selectsPod(pdb, pod)),
    ),
    isOnSchedulableNode: (pod: Pod) => pod.nodeName !== undefined && !snapshot.cordonedNodes.has(pod.nodeName),
  };
}

export type SnapshotIndex = ReturnType<typeof indexSnapshot>;
