import { uniq } from 'es-toolkit';
import type { Permission, ReducedRole } from '../api/permissions.ts';
import { REASON_TEXTS } from './wait-reasons.ts';

interface PermissionText {
  /** Each is `verb resource`. */
  permissions: string[];
  /** For reports. */
  features: string[];
  /** For the manual. */
  description: string;
}

/** What is lost without each optional permission. */
export const PERMISSION_TEXTS: PermissionText[] = [
  {
    permissions: [
      'watch nodes',
      'watch pods',
      'watch poddisruptionbudgets',
      'watch replicasets',
      'watch statefulsets',
      'watch volumeattachments',
    ],
    features: ['watches'],
    description:
      'The drain polls instead: its node and its pods once a second, and other objects at up to 5 requests per second.',
  },
  {
    permissions: ['list nodes'],
    features: ['the placement forecast', 'the drain queue'],
    description:
      "The placement forecast, `maxConcurrentDrains`, `shortTimeout` for the last node, and the reconciler's garbage collection and scheduled events. Targets must be node names, also for `status`. An instance's node is found only if it is named after the instance's private DNS name or ID.",
  },
  {
    permissions: ['list poddisruptionbudgets'],
    features: ['PDB analysis'],
    description:
      'A refused eviction is retried every 5 s, as in kubectl, and reported as `BudgetRefused`. `plan` does not see PDBs, and no pod is surged.',
  },
  {
    permissions: ['patch pods', 'get deployments', 'list replicasets', 'list networkpolicies', 'list resourcequotas'],
    features: ['surge'],
    description: 'Surge. A last replica is evicted without one, and the outcome is `disrupted`.',
  },
  {
    permissions: ['list services'],
    features: ['surge', 'load balancer detection'],
    description:
      'Surge and load balancer detection. A drain that leaves load balancers always waits for `loadBalancerDelay`.',
  },
  {
    permissions: ['list namespaces'],
    features: ['namespaceSelector in the placement forecast'],
    description: 'The placement of a pod is unknown if it depends on a `namespaceSelector` of a pod affinity term.',
  },
  {
    permissions: ['list ingresses'],
    features: ['ALB detection'],
    description: 'Every NodePort Service is assumed to be behind an ALB.',
  },
  {
    permissions: ['get persistentvolumeclaims'],
    features: ['surge', 'volume topology'],
    description: 'Surge of pods with a PersistentVolumeClaim, and volume topology in the placement forecast.',
  },
  {
    permissions: ['get persistentvolumes'],
    features: ['volume topology', 'the wait for volume detachment'],
    description: 'Volume topology in the placement forecast, and the wait for volumes to detach.',
  },
  {
    permissions: ['list persistentvolumes'],
    features: ['the local volume check'],
    description:
      'The check for local volumes, so Spillway terminates no instance by its own choice without `--delete-local-volume-data`.',
  },
  {
    permissions: ['list volumeattachments'],
    features: ['the wait for volume detachment'],
    description: 'The drain does not wait for volumes to detach.',
  },
  {
    permissions: ['list statefulsets'],
    features: ['StatefulSet scale detection'],
    description:
      'Pacing ignores `minReadySeconds`, and waits one class 3 timeout for a pod that a scale-in has removed.',
  },
  {
    permissions: ['list events'],
    features: ['scale-up detection'],
    description:
      'A scale-up does not extend a class 3 wait, and a failing mount extends it as an image pull does. A drain does not report preempted pods.',
  },
  {
    permissions: ['list mutatingwebhookconfigurations'],
    features: ['webhook eviction order'],
    description: "A mutating webhook's last backend is evicted in the same group as other pods.",
  },
  {
    permissions: ['delete pods'],
    features: ['force-deletion', 'surge'],
    description:
      'Force-deletion, so a blocked pod stays on the node at the deadline. With the admission plugin OwnerReferencesPermissionEnforcement, also surge.',
  },
  { permissions: ['create events'], features: ['Kubernetes Events'], description: 'Kubernetes Events.' },
];

const listFeatures = ({ verb, resource }: Permission) =>
  PERMISSION_TEXTS.find(({ permissions }) => permissions.includes(`${verb} ${resource}`))?.features ?? [];

export const describeReducedRole = (missing?: Permission[]): ReducedRole | undefined =>
  missing && {
    missingPermissions: missing.map(
      ({ verb, resource, namespace }) => `${verb} ${resource}${namespace ? ` in ${namespace}` : ''}`,
    ),
    unavailableFeatures: uniq(missing.flatMap(listFeatures)),
    remedy: REASON_TEXTS.Forbidden.remedy,
  };

/** One warning for all of `roles`, or no line if none is defined. */
export function formatReducedRoles(roles: (ReducedRole | undefined)[]): string[] {
  const joinValues = (key: keyof ReducedRole) => uniq(roles.flatMap((role) => role?.[key] ?? [])).join(', ');
  if (!roles.some(Boolean)) return [];
  const features = joinValues('unavailableFeatures');
  return [
    `warning: the role lacks the permission to ${joinValues('missingPermissions')}`,
    ...(features ? [`  unavailable: ${features}`] : []),
    `  fix: ${joinValues('remedy')}`,
  ];
}
