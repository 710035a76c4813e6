import type { NamespacedIdentity, OwnerReference, ResourceList } from './object.ts';
import type { Selector } from './selector.ts';

/** The replicas of one controller of any kind. The ReplicaSets of one controller are revisions of one workload. */
export interface Workload {
  /** Such as `Deployment shop/api`. */
  name: string;
  /** Undefined if no object that has this count was read, as for a custom resource that owns its pods directly. */
  replicas?: number;
  minReadySeconds: number;
}

export interface StatefulSet extends NamespacedIdentity {
  selector: Selector;
  replicas: number;
  /** Its `spec.ordinals.start`. */
  firstOrdinal: number;
  /** Its `podManagementPolicy` is `OrderedReady`. */
  isOrdered: boolean;
  minReadySeconds: number;
}

export interface ReplicaSet extends NamespacedIdentity {
  controller?: OwnerReference;
  /** Without the `pod-template-hash` requirement. */
  selector: Selector;
  replicas: number;
  /** The Deployment's `replicas`, which its controller copies here when it scales this ReplicaSet. */
  deploymentReplicas?: number;
  minReadySeconds: number;
  /** Its pod template sets `nodeName`, so its pods bypass the scheduler. */
  setsNodeName: boolean;
  /** The message of its ReplicaFailure condition. */
  replicaFailure?: string;
  /** The failure is not an exceeded ResourceQuota, so it continues after an eviction. */
  rejectsPods?: boolean;
}

export interface Deployment extends NamespacedIdentity {
  selector: Selector;
  replicas: number;
  maxSurge: number;
  surgeDisabled: boolean;
}

export interface ResourceQuota {
  name: string;
  remaining: ResourceList;
  /** Selects the pods to which the quota applies, by their `quotaScopes`. */
  scopeSelector?: Selector;
}

/** The objects of a namespace that can prevent a surge. */
export interface SurgeConstraints {
  /** Services and NetworkPolicies that select on `pod-template-hash`, and would stop selecting a surged pod. */
  hashSelectors: { object: string; selector: Selector }[];
  /** As they are without the surges of the drained node. */
  quotas: ResourceQuota[];
}

/** A Service with `externalTrafficPolicy: Local`, whose load balancer reaches a pod only through that pod's node. */
export interface LocalTrafficService {
  namespace: string;
  name: string;
  selector: Selector;
}

/** The Service behind a mutating admission webhook that reviews new pods. */
export interface WebhookService {
  webhook: string;
  namespace: string;
  selector: Selector;
}
