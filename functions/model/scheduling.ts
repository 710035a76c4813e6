import type { UnknownCause } from '../api/placement.ts';
import type { Taint } from './node.ts';
import type { ResourceList } from './object.ts';
import type { Labels, Selector } from './selector.ts';

export interface Toleration extends Partial<Taint> {
  operator?: string;
}

export interface HostPort {
  /** Undefined for every address of the node. */
  hostIp?: string;
  protocol: string;
  port: number;
}

/** A required pod affinity or anti-affinity term. */
export interface AffinityTerm {
  topologyKey: string;
  /** An undefined selector matches nothing. */
  selector?: Selector;
  /** The term applies to these namespaces, and to those that `namespaceSelector` matches. */
  namespaces: string[];
  namespaceSelector?: Selector;
}

/** A topology spread constraint with `whenUnsatisfiable: DoNotSchedule`. */
export interface SpreadConstraint {
  topologyKey: string;
  /** Includes `matchLabelKeys`. An undefined selector matches nothing. */
  selector?: Selector;
  maxSkew: number;
  minDomains: number;
  honorsNodeAffinity: boolean;
  honorsNodeTaints: boolean;
}

/** The fields of a pod that affect the placement of other pods. */
export interface BoundPod {
  uid: string;
  namespace: string;
  labels: Labels;
  /** The end of the grace period, once deletion has started. */
  deletionTimestamp?: number;
  priority: number;
  requests: ResourceList;
  hostPorts: HostPort[];
  podAntiAffinityTerms: AffinityTerm[];
}

/** What a plan needs to know about a pod if a replacement preempts it. */
export interface ReplicaTraits extends Omit<SchedulingSpec, keyof BoundPod> {
  workload?: string;
  isReady: boolean;
}

/** The fields of a pod that determine its own placement. */
export interface SchedulingSpec extends BoundPod {
  /** Its `preemptionPolicy` is not `Never`. */
  canPreempt: boolean;
  tolerations: Toleration[];
  /** The node selector and the required node affinity. A node must match one term. */
  nodeSelectorTerms: Selector[];
  podAffinityTerms: AffinityTerm[];
  spreadConstraints: SpreadConstraint[];
  /** Set if the pod uses a feature that the forecast does not model. */
  unknownCause?: UnknownCause;
}
