import type { NodeDrainState } from '../api/node-annotation.ts';
import type { ObjectIdentity, ResourceList } from './object.ts';
import { type Labels, matchesRequirement, type Selector } from './selector.ts';

export const HOSTNAME_LABEL = 'kubernetes.io/hostname';
/** The only key that a node selector term's `matchFields` supports. */
export const NAME_FIELD = 'metadata.name';
export const CORDON_TAINT = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };
const CONTROL_PLANE_LABELS = ['node-role.kubernetes.io/control-plane', 'node-role.kubernetes.io/master'];

export interface Taint {
  key: string;
  value?: string;
  effect: string;
}

export interface Node extends ObjectIdentity {
  resourceVersion: string;
  createdAt: number;
  instanceId?: string;
  bootId?: string;
  zone?: string;
  labels: Labels;
  taints: Taint[];
  allocatable: ResourceList;
  unschedulable: boolean;
  ready: boolean;
  /** Its Ready condition is Unknown, so the kubelet cannot confirm that a pod has stopped. */
  unreachable: boolean;
  unreachableAt?: number;
  /** EC2 reports its instance as stopped, which confirms that its pods have. */
  instanceStopped?: boolean;
  drainState?: NodeDrainState;
  /** Why the annotation that holds `drainState` is invalid. */
  drainStateError?: string;
}

export const isControlPlane = (node: Node) => CONTROL_PLANE_LABELS.some((label) => label in node.labels);

/** Whether replacement pods can be scheduled on the node. A Fargate node runs only the pod that it was created for. */
export const acceptsWorkloads = (node: Node) =>
  node.ready &&
  !node.unschedulable &&
  node.labels['eks.amazonaws.com/compute-type'] !== 'fargate' &&
  !node.taints.some(({ key, effect }) => CONTROL_PLANE_LABELS.includes(key) && effect === 'NoSchedule');

export const matchesNodeTerm = (term: Selector, node: Node) =>
  term.every((requirement) =>
    matchesRequirement(requirement, requirement.key === NAME_FIELD ? { [NAME_FIELD]: node.name } : node.labels),
  );
