/** Why a kube-scheduler filter rejects a node. `filter` is the name of the scheduler's plugin. */
export type FilterFailure =
  | { filter: 'NodeUnschedulable' | 'NodeName' | 'NodeAffinity' }
  | { filter: 'TaintToleration'; taintKey: string }
  | { filter: 'NodePorts'; port: number; protocol: string }
  | { filter: 'NodeResourcesFit'; resources: string[] }
  | { filter: 'VolumeBinding' | 'VolumeZone'; pvcName: string }
  | { filter: 'PodTopologySpread'; rule: SpreadRule; topologyKey: string; maxSkew: number; minDomains: number }
  | { filter: 'InterPodAffinity'; rule: AffinityRule; topologyKey: string };

/** `cordonedDomain`: `maxSkew` is exceeded only because of a domain whose nodes are all cordoned. */
export type SpreadRule = 'missingLabel' | 'minDomains' | 'cordonedDomain' | 'maxSkew';
export type AffinityRule = 'affinity' | 'antiAffinity' | 'existingAntiAffinity';

/** What the forecast cannot model or read. */
export interface UnknownCause {
  feature:
    | 'schedulerName'
    | 'resourceClaims'
    | 'schedulingGates'
    | 'ephemeralVolume'
    | 'volume'
    | 'namespaceSelector'
    | 'podAffinity'
    | 'invalidField'
    | 'permission';
  /** The name of the scheduler, volume, node or field, or the permission that is missing. */
  details?: string;
}
