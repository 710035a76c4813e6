import { createAdmissionPolicies } from './admission-policies.ts';
import * as resources from './resources.ts';

/** The Kubernetes group of Spillway's access entry. */
export const RBAC_GROUP = 'spillway';
const RBAC_API_GROUP = 'rbac.authorization.k8s.io';

/** Everything that Spillway may do. `pods/status` is omitted on purpose, because it can change labels. */
export const PERMISSIONS: [ref: resources.ResourceRef, verbs: string[]][] = [
  [resources.NODES, ['get', 'list', 'watch', 'patch']],
  [resources.PODS, ['list', 'watch', 'patch', 'delete']],
  [resources.NAMESPACES, ['list']],
  [resources.EVICTIONS, ['create']],
  [resources.EVENTS, ['create', 'list']],
  [resources.SERVICES, ['list']],
  [resources.RESOURCE_QUOTAS, ['list']],
  [resources.PVCS, ['get']],
  [resources.PERSISTENT_VOLUMES, ['get', 'list']],
  [resources.DEPLOYMENTS, ['get']],
  [resources.REPLICA_SETS, ['list', 'watch']],
  [resources.STATEFUL_SETS, ['list', 'watch']],
  [resources.PDBS, ['list', 'watch']],
  [resources.NETWORK_POLICIES, ['list']],
  [resources.INGRESSES, ['list']],
  [resources.VOLUME_ATTACHMENTS, ['list', 'watch']],
  [resources.MUTATING_WEBHOOKS, ['list']],
];

const REQUIRED_PERMISSIONS = ['get nodes', 'patch nodes', 'list pods', 'create pods/eviction'];

/** Drains work without these, so a role that lacks them must not stop enrollment. */
export const isOptionalPermission = (request: resources.ApiRequest) =>
  !REQUIRED_PERMISSIONS.includes(resources.formatPermission(request));

function createRoleManifests(name: string, group: string, includesVerb: (verb: string) => boolean) {
  const rules = PERMISSIONS.map(([ref, verbs]) => ({
    apiGroups: [resources.getApiGroup(ref)],
    resources: [[ref.resource, ref.subresource].filter(Boolean).join('/')],
    verbs: verbs.filter(includesVerb),
  }));
  return [
    {
      apiVersion: `${RBAC_API_GROUP}/v1`,
      kind: 'ClusterRole',
      metadata: { name },
      rules: rules.filter(({ verbs }) => verbs.length > 0),
    },
    {
      apiVersion: `${RBAC_API_GROUP}/v1`,
      kind: 'ClusterRoleBinding',
      metadata: { name },
      roleRef: { apiGroup: RBAC_API_GROUP, kind: 'ClusterRole', name },
      subjects: [{ apiGroup: RBAC_API_GROUP, kind: 'Group', name: group }],
    },
  ];
}

/** The ClusterRole, its binding, and the admission policies that restrict `patch` and `delete`. */
export const createAccessManifests = (group = RBAC_GROUP, name = 'spillway') => [
  ...createRoleManifests(name, group, () => true),
  ...createAdmissionPolicies(name, group),
];

/** The permissions of `plan` and `status`. */
export const createReadOnlyManifests = (group: string, name: string) =>
  createRoleManifests(name, group, (verb) => verb === 'get' || verb === 'list');
