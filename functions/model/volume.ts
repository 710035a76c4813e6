import { HOSTNAME_LABEL, matchesNodeTerm, type Node } from './node.ts';
import { formatKey } from './object.ts';
import type { Pod } from './pod.ts';
import type { Labels, Selector } from './selector.ts';

/** The nodes from which a PersistentVolume can be mounted. */
export interface VolumeTopology {
  nodeAffinityTerms?: Selector[];
  /** The labels of the PersistentVolume, which may name its zone and Region. */
  labels: Labels;
}

/** The volume of a pod's PersistentVolumeClaim. */
export interface Volume {
  singleWriter: boolean;
  /** No schedulable node matches its node affinity. */
  unmountable: boolean;
  /** Undefined unless the claim is bound. */
  topology?: VolumeTopology;
}

/** A PersistentVolume in the phase Bound, or Released with the reclaim policy Retain. */
export interface BoundVolume {
  name: string;
  /** `namespace/name` of its PersistentVolumeClaim. */
  pvcKey: string;
  /** The volume source is `local` or `hostPath`. */
  usesNodeDisk: boolean;
  /** The terms of `spec.nodeAffinity.required`, if it is set. */
  nodeAffinityTerms?: Selector[];
}

/** CSI drivers for local disks use their own topology keys, with the node's name or instance ID as the value. */
const listNodeIdentities = (node: Node) => [node.name, node.labels[HOSTNAME_LABEL], node.instanceId];

/** Terms are alternatives, so each of them must allow no other node. */
export function requiresNode(terms: Selector[] = [], node: Node): boolean {
  const identities = listNodeIdentities(node);
  const isExclusive = (term: Selector) =>
    term.some(({ operator, values = [] }) => operator === 'In' && values.every((value) => identities.includes(value)));
  return terms.length > 0 && terms.every(isExclusive);
}

function selectsNodeByIdentity(term: Selector, node: Node): boolean {
  const identities = listNodeIdentities(node);
  return term.some(({ operator, values = [] }) => operator === 'In' && values.some((id) => identities.includes(id)));
}

/** Whether the volume's data is, or without node affinity may be, on a disk of `node`. */
export function mayBeLocalTo({ usesNodeDisk, nodeAffinityTerms }: BoundVolume, node: Node): boolean {
  if (!nodeAffinityTerms) return usesNodeDisk;
  return nodeAffinityTerms.some(
    (term) => (usesNodeDisk || selectsNodeByIdentity(term, node)) && matchesNodeTerm(term, node),
  );
}

const ZONE_OR_REGION_KEY = /(zone|zone-id|region)$/;

/** The terms that match `node` on more than its zone and Region. Such a term may match no other node. */
export const listSubzonalTerms = ({ nodeAffinityTerms = [] }: BoundVolume, node: Node): Selector[] =>
  nodeAffinityTerms.filter(
    (term) => term.some(({ key }) => !ZONE_OR_REGION_KEY.test(key)) && matchesNodeTerm(term, node),
  );

/** Whether one of `terms` matches no node of `clusterNodes` other than `node`. */
export const isOnlyMatch = (terms: Selector[], node: Node, clusterNodes: Node[]): boolean =>
  terms.some((term) => clusterNodes.every((other) => other.uid === node.uid || !matchesNodeTerm(term, other)));

/** Narrows volumes that may be on a node's disk to those whose data must outlive `pods`, the pods of that node. */
export function selectPersistentData(volumes: BoundVolume[], pods: Pod[]): BoundVolume[] {
  const collectKeys = (field: 'pvcNames' | 'ephemeralPvcNames') =>
    new Set(pods.flatMap((pod) => pod[field].map((name) => formatKey(pod.namespace, name))));
  const mountedKeys = collectKeys('pvcNames');
  // Kubernetes deletes a generic ephemeral volume with its pod.
  const ephemeralKeys = collectKeys('ephemeralPvcNames');
  return volumes.filter(
    ({ pvcKey, nodeAffinityTerms }) =>
      !ephemeralKeys.has(pvcKey) && (nodeAffinityTerms !== undefined || mountedKeys.has(pvcKey)),
  );
}
