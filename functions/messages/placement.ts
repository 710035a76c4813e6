import type { FilterFailure, UnknownCause } from '../api/placement.ts';

type Requests = Record<string, number>;
type SpreadFailure = Extract<FilterFailure, { filter: 'PodTopologySpread' }>;
type AffinityFailure = Extract<FilterFailure, { filter: 'InterPodAffinity' }>;

const MEBIBYTE = 2 ** 20;
const AFFINITY_NAMES = {
  affinity: 'pod affinity',
  antiAffinity: 'pod anti-affinity',
  existingAntiAffinity: "another pod's anti-affinity",
};

function describeFilterFailure(failure: FilterFailure): string {
  switch (failure.filter) {
    case 'NodeUnschedulable':
      return 'cordoned';
    case 'NodeName':
      return 'not matching nodeName';
    case 'TaintToleration':
      return 'with an untolerated taint';
    case 'NodeAffinity':
      return 'not matching the node selector or affinity';
    case 'NodePorts':
      return `with host port ${failure.port}/${failure.protocol} in use`;
    case 'NodeResourcesFit':
      return `with insufficient ${failure.resources.join(' and ')}`;
    case 'VolumeBinding':
    case 'VolumeZone':
      return `unable to mount PersistentVolumeClaim ${failure.pvcName}`;
    case 'PodTopologySpread':
      return `violating topology spread on ${failure.topologyKey}`;
    case 'InterPodAffinity':
      return `violating ${AFFINITY_NAMES[failure.rule]}`;
  }
}

/** `failures` has one element for each schedulable node. */
export function describeUnschedulablePod(failures: FilterFailure[]): string {
  if (failures.length === 0) return 'every other node is cordoned, being drained or not Ready';
  const counts = [...Map.groupBy(failures, describeFilterFailure)].map(([text, nodes]) => `${nodes.length} ${text}`);
  return `0/${failures.length} nodes fit: ${counts.join(', ')}`;
}

export const describeUnknownPlacement = ({ feature, details }: UnknownCause): string =>
  ({
    schedulerName: `it uses the scheduler ${details}`,
    resourceClaims: 'it has resourceClaims',
    schedulingGates: 'it has schedulingGates',
    ephemeralVolume: `its ephemeral volume ${details} must be provisioned`,
    volume: `PersistentVolumeClaim ${details} is unbound or cannot be read`,
    namespaceSelector: 'a pod affinity term has a namespaceSelector, and Spillway may not list namespaces',
    podAffinity: `it has affinity to pods on ${details}, which is drained too`,
    invalidField: `the pod field ${details} cannot be read`,
    permission: `Spillway may not ${details}`,
  })[feature];

/** Rounds up, so that a node of this size is sufficient. */
function formatQuantity(resource: string, amount: number): string {
  if (resource === 'cpu') return Number.isInteger(amount) ? `${amount}` : `${Math.ceil(amount * 1000 - 1e-6)}m`;
  if (!/^(memory|ephemeral-storage|hugepages-.*)$/.test(resource)) return `${amount}`;
  const mebibytes = Math.ceil(amount / MEBIBYTE);
  return mebibytes % 1024 === 0 ? `${mebibytes / 1024}Gi` : `${mebibytes}Mi`;
}

const describeNewNode = (zone?: string) => `add a node${zone ? ` in ${zone}` : ''}`;

/** Names the pod's request for each of `resources`. */
export function describeCapacityRemedy(zone: string | undefined, requests: Requests, resources: string[]): string {
  const sizes = resources.flatMap((name) =>
    requests[name] ? `${formatQuantity(name, requests[name])} of free ${name}` : [],
  );
  return `${describeNewNode(zone)}${sizes.length > 0 ? ` with ${sizes.join(' and ')}` : ''}`;
}

export const describePinningRemedy = (pvcName?: string) =>
  pvcName
    ? `PersistentVolumeClaim ${pvcName} is local to the node; uncordon the node, or move the data to another volume`
    : 'the pod requires this node by name; uncordon the node, or change its nodeName, nodeSelector or node affinity';

function describeSpreadRemedy({ rule, topologyKey, maxSkew, minDomains }: SpreadFailure, addNode: string): string {
  const constraint = `topology spread on ${topologyKey} with maxSkew ${maxSkew}`;
  return {
    missingLabel: `${constraint} requires that label; add it to a node`,
    minDomains: `${constraint} has fewer domains than minDomains ${minDomains}; lower minDomains, or add a node in a new domain`,
    cordonedDomain: `${constraint} still counts the cordoned node; set nodeTaintsPolicy: Honor, or ${addNode}`,
    maxSkew: `${constraint} allows no other node; raise maxSkew, or ${addNode}`,
  }[rule];
}

function describeAffinityRemedy({ rule, topologyKey }: AffinityFailure, addNode: string): string {
  const addDomain = topologyKey === 'kubernetes.io/hostname' ? addNode : 'add a node with another value of that label';
  const constraint = `${AFFINITY_NAMES[rule]} on ${topologyKey}`;
  return rule === 'affinity'
    ? `${constraint} matches no schedulable node; move the pods that it selects first, or make it preferred`
    : `${constraint} excludes every other node; make it preferred, or ${addDomain}`;
}

/** `constraint` is undefined if no node is schedulable. */
export function describeConstraintRemedy(
  zone: string | undefined,
  requests: Requests,
  constraint?: FilterFailure,
): string {
  const addNode = describeNewNode(zone);
  switch (constraint?.filter) {
    case 'NodeName':
      return 'remove nodeName from the pod template';
    case 'TaintToleration':
      return `tolerate the taint ${constraint.taintKey}, or ${addNode} without it`;
    case 'NodeAffinity':
      return `${addNode} that matches the pod's nodeSelector and node affinity, or change them`;
    case 'NodePorts':
      return `${addNode}, because host port ${constraint.port}/${constraint.protocol} is in use on every matching node`;
    case 'VolumeBinding':
    case 'VolumeZone':
      return `${addNode} that can mount PersistentVolumeClaim ${constraint.pvcName}`;
    case 'PodTopologySpread':
      return describeSpreadRemedy(constraint, addNode);
    case 'InterPodAffinity':
      return describeAffinityRemedy(constraint, addNode);
    default:
      return describeCapacityRemedy(zone, requests, Object.keys(requests));
  }
}
