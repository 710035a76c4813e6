import { uniq } from 'es-toolkit';
import type { WaitReason } from '../api/reason-codes.ts';
import { formatList } from './text.ts';
import { formatWaitClause } from './wait-reasons.ts';

// Why a pod cannot be surged. Each text completes "because …".

export const SURGE_BLOCKERS = {
  disabled: 'surge is disabled',
  deploymentDeleted: 'its Deployment was deleted',
  optedOut: 'it has the annotation spillway/surge: false',
  noMaxSurge: "its Deployment's strategy allows no additional pod",
  maxSurgeReached: 'its Deployment has reached maxSurge',
  pinned: 'it is pinned to this node',
  returned: 'it has already returned to this node once',
  notDeployment: 'only the pods of a Deployment can be surged',
  failedEarlier: 'its ReplicaSet could not create the replacement, or the API server rejected the surge patch',
  replacementUnschedulable: 'its replacement could not be scheduled',
  replacementFailing: 'its replacement did not become Ready',
};

export function describeRequestFailures(reasons: WaitReason[]): string {
  const permissions = uniq(reasons.flatMap(({ code, details = '' }) => (code === 'Forbidden' ? details : [])));
  return permissions.length > 0
    ? `the role lacks the permission to ${formatList(permissions.toSorted())}`
    : `a read failed (${formatList(uniq(reasons.map(formatWaitClause)), 1)})`;
}

export const describeOmittedFields = (fields: string[]) => `its ${formatList(fields)} could not be parsed`;

export const describeReplicaFailure = (message: string) => `its ReplicaSet cannot create pods: ${message}`;

export const describeSingleWriterVolume = (pvcName: string) =>
  `its PersistentVolumeClaim ${pvcName} mounts on one node at a time`;

export const describeHashSelector = (object: string) => `${object} selects on pod-template-hash`;

export const describeExhaustedQuota = (name: string) => `ResourceQuota ${name} allows no additional pod`;

export const describeSharedQuota = (name: string) => `another surge uses the room in ResourceQuota ${name}`;

export const describeAntiAffinity = (topologyKey: string) =>
  `its pod anti-affinity on ${topologyKey} would make the replacement unschedulable`;

export const describeTopologySpread = (topologyKey: string) =>
  `a surge would skew its topology spread on ${topologyKey}`;
