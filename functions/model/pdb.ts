import type { NamespacedIdentity, OwnerReference } from './object.ts';
import type { Pod } from './pod.ts';
import { matchesSelector, type Selector } from './selector.ts';

export interface PodDisruptionBudget extends NamespacedIdentity {
  resourceVersion: string;
  /** Undefined selects no pod. */
  selector?: Selector;
  /** Its controller, or else its first owner. */
  owner?: OwnerReference;
  /** The fewest replicas with which its spec allows a disruption. Undefined if no count does. */
  minReplicasForDisruption?: number;
  disruptionsAllowed: number;
  currentHealthy: number;
  desiredHealthy: number;
  expectedPods: number;
  /** Its `unhealthyPodEvictionPolicy` is `AlwaysAllow`. */
  alwaysAllowsUnhealthy: boolean;
  /** The disruption controller has not observed the latest spec or the latest evictions. */
  statusOutdated: boolean;
  syncFailure?: string;
}

export const selectsPod = (pdb: PodDisruptionBudget, pod: Pod) =>
  pdb.namespace === pod.namespace && pdb.selector !== undefined && matchesSelector(pdb.selector, pod.labels);

export const requiresAllPods = (pdb: PodDisruptionBudget) =>
  pdb.expectedPods > 0 && pdb.desiredHealthy >= pdb.expectedPods;

/** In these two cases the Eviction API evicts an unhealthy pod without decrementing `disruptionsAllowed`. */
export const allowsUnhealthyEviction = (pdb: PodDisruptionBudget) =>
  pdb.alwaysAllowsUnhealthy || (pdb.desiredHealthy > 0 && pdb.currentHealthy >= pdb.desiredHealthy);

/** The built-in API groups of owners, such as `apps`, have no dot. */
const isCustomResource = (owner?: OwnerReference) => owner?.apiVersion.includes('.');

/** The custom resource whose operator manages the PDB. Longhorn sets no owner, and names the PDB as it names the pod's. */
export function findOperator({ owner, name }: PodDisruptionBudget, { controller, ownerReferences }: Pod) {
  const podOwner = controller ?? ownerReferences[0];
  return [owner, podOwner?.name === name ? podOwner : undefined].find(isCustomResource);
}
