import type { NamespacedIdentity } from '../model/object.ts';

/** A collection, or with `name` one of its objects. */
export interface ResourceRef {
  /** Such as `apps/v1`. Absent for the core group. */
  groupVersion?: string;
  resource: string;
  namespace?: string;
  name?: string;
  subresource?: string;
  query?: Record<string, string | undefined>;
}

export interface ApiRequest extends ResourceRef {
  verb: string;
}

export const NODES: ResourceRef = { resource: 'nodes' };
export const NAMESPACES: ResourceRef = { resource: 'namespaces' };
export const PODS: ResourceRef = { resource: 'pods' };
export const EVICTIONS: ResourceRef = { ...PODS, subresource: 'eviction' };
export const EVENTS: ResourceRef = { resource: 'events' };
export const SERVICES: ResourceRef = { resource: 'services' };
export const RESOURCE_QUOTAS: ResourceRef = { resource: 'resourcequotas' };
export const PVCS: ResourceRef = { resource: 'persistentvolumeclaims' };
export const PERSISTENT_VOLUMES: ResourceRef = { resource: 'persistentvolumes' };
export const DEPLOYMENTS: ResourceRef = { groupVersion: 'apps/v1', resource: 'deployments' };
export const REPLICA_SETS: ResourceRef = { groupVersion: 'apps/v1', resource: 'replicasets' };
export const STATEFUL_SETS: ResourceRef = { groupVersion: 'apps/v1', resource: 'statefulsets' };
export const MUTATING_WEBHOOKS: ResourceRef = {
  groupVersion: 'admissionregistration.k8s.io/v1',
  resource: 'mutatingwebhookconfigurations',
};
export const PDBS: ResourceRef = { groupVersion: 'policy/v1', resource: 'poddisruptionbudgets' };
export const NETWORK_POLICIES: ResourceRef = { groupVersion: 'networking.k8s.io/v1', resource: 'networkpolicies' };
export const INGRESSES: ResourceRef = { groupVersion: 'networking.k8s.io/v1', resource: 'ingresses' };
export const VOLUME_ATTACHMENTS: ResourceRef = { groupVersion: 'storage.k8s.io/v1', resource: 'volumeattachments' };

export const getApiGroup = ({ groupVersion = '' }: ResourceRef) => groupVersion.split('/')[0] ?? '';

export const getPodRef = ({ namespace, name }: NamespacedIdentity): ResourceRef => ({ ...PODS, namespace, name });

/** An empty `nodeName` selects the unscheduled pods. */
export const selectPodsOnNode = (nodeName: string, labelSelector?: string): ResourceRef => ({
  ...PODS,
  query: { fieldSelector: `spec.nodeName=${nodeName}`, labelSelector },
});

export const selectNodesByCordon = (unschedulable: boolean, labelSelector?: string): ResourceRef => ({
  ...NODES,
  query: { fieldSelector: `spec.unschedulable=${unschedulable}`, labelSelector },
});

export const formatPermission = ({ verb, resource, subresource, namespace }: ApiRequest) =>
  `${verb} ${resource}${subresource ? `/${subresource}` : ''}${namespace ? ` in ${namespace}` : ''}`;
