import type * as k8s from '@kubernetes/client-node';
import { pick } from 'es-toolkit';
import type { UnknownCause } from '../api/placement.ts';
import { parseTime } from '../api/timestamp.ts';
import type { ResourceList } from '../model/object.ts';
import type { AffinityTerm, BoundPod, HostPort, SchedulingSpec, SpreadConstraint } from '../model/scheduling.ts';
import { createSelector } from '../model/selector.ts';
import { parseQuantities } from './quantity.ts';
import { convertLabelSelector, convertNodeSelector } from './selector-converters.ts';

const DEFAULT_SCHEDULER = 'default-scheduler';

const isSidecar = ({ restartPolicy }: k8s.V1Container) => restartPolicy === 'Always';

function mergeResources(base: ResourceList, other: ResourceList, merge: (a: number, b: number) => number) {
  const merged = { ...base };
  for (const [name, amount] of Object.entries(other)) merged[name] = merge(merged[name] ?? 0, amount);
  return merged;
}

const addResources = (base: ResourceList, other: ResourceList) => mergeResources(base, other, (a, b) => a + b);
const getMaxResources = (base: ResourceList, other: ResourceList) => mergeResources(base, other, Math.max);

/** The pod's peak usage, as the scheduler and ResourceQuotas compute it. */
export function sumResources({ spec, status }: k8s.V1Pod, kind: 'requests' | 'limits'): ResourceList {
  const statuses = [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])];
  // During an in-place resize, the larger of the desired and the actual amount is reserved.
  const getResources = ({ name, resources }: k8s.V1Container) =>
    getMaxResources(
      parseQuantities(resources?.[kind]),
      parseQuantities(statuses.find((container) => container.name === name)?.resources?.[kind]),
    );
  let running: ResourceList = {};
  let initPeak: ResourceList = {};
  // An init container runs beside the sidecars that precede it.
  for (const container of spec?.initContainers ?? []) {
    const usage = addResources(running, getResources(container));
    if (isSidecar(container)) running = usage;
    else initPeak = getMaxResources(initPeak, usage);
  }
  for (const container of spec?.containers ?? []) running = addResources(running, getResources(container));
  const total = { ...getMaxResources(running, initPeak), ...parseQuantities(spec?.resources?.[kind]) };
  const overhead = parseQuantities(spec?.overhead);
  // Overhead does not create a limit where there is none.
  return addResources(total, kind === 'requests' ? overhead : pick(overhead, Object.keys(total)));
}

const listHostPorts = (spec?: k8s.V1PodSpec): HostPort[] =>
  [...(spec?.initContainers?.filter(isSidecar) ?? []), ...(spec?.containers ?? [])]
    .flatMap(({ ports = [] }) => ports)
    .flatMap(({ hostIP, hostPort, protocol = 'TCP' }) =>
      hostPort ? { hostIp: hostIP === '0.0.0.0' ? undefined : hostIP, protocol, port: hostPort } : [],
    );

/** The API server has already merged `matchLabelKeys` and `mismatchLabelKeys` into each `labelSelector`. */
export const convertAffinityTerms = (affinity: k8s.V1PodAffinity | undefined, namespace = ''): AffinityTerm[] =>
  (affinity?.requiredDuringSchedulingIgnoredDuringExecution ?? []).map((term) => ({
    topologyKey: term.topologyKey,
    selector: term.labelSelector && convertLabelSelector(term.labelSelector),
    namespaces: term.namespaces ?? (term.namespaceSelector ? [] : [namespace]),
    namespaceSelector: term.namespaceSelector && convertLabelSelector(term.namespaceSelector),
  }));

const convertSpreadConstraints = ({ metadata, spec }: k8s.V1Pod): SpreadConstraint[] =>
  (spec?.topologySpreadConstraints ?? [])
    .filter(({ whenUnsatisfiable }) => whenUnsatisfiable === 'DoNotSchedule')
    .map(({ topologyKey, labelSelector, matchLabelKeys = [], maxSkew, minDomains = 1, ...policies }) => ({
      topologyKey,
      selector: labelSelector && [
        ...convertLabelSelector(labelSelector),
        ...createSelector(pick(metadata?.labels ?? {}, matchLabelKeys)),
      ],
      maxSkew,
      minDomains,
      honorsNodeAffinity: policies.nodeAffinityPolicy !== 'Ignore',
      honorsNodeTaints: policies.nodeTaintsPolicy === 'Honor',
    }));

function findUnknownCause(spec?: k8s.V1PodSpec): UnknownCause | undefined {
  const { schedulerName = DEFAULT_SCHEDULER, resourceClaims, schedulingGates, volumes } = spec ?? {};
  if (schedulerName !== DEFAULT_SCHEDULER) return { feature: 'schedulerName', details: schedulerName };
  if (resourceClaims?.length) return { feature: 'resourceClaims' };
  if (schedulingGates?.length) return { feature: 'schedulingGates' };
  const ephemeralVolume = volumes?.find(({ ephemeral }) => ephemeral);
  return ephemeralVolume && { feature: 'ephemeralVolume', details: ephemeralVolume.name };
}

export function convertBoundPod(item: k8s.V1Pod): BoundPod {
  const { uid = '', namespace = '', labels = {}, deletionTimestamp } = item.metadata ?? {};
  return {
    uid,
    namespace,
    labels,
    deletionTimestamp: parseTime(deletionTimestamp),
    priority: item.spec?.priority ?? 0,
    requests: sumResources(item, 'requests'),
    hostPorts: listHostPorts(item.spec),
    podAntiAffinityTerms: convertAffinityTerms(item.spec?.affinity?.podAntiAffinity, namespace),
  };
}

export function convertSchedulingSpec(item: k8s.V1Pod): SchedulingSpec {
  const { metadata, spec } = item;
  const nodeSelector = createSelector(spec?.nodeSelector);
  const nodeAffinity = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  return {
    ...convertBoundPod(item),
    canPreempt: spec?.preemptionPolicy !== 'Never',
    tolerations: spec?.tolerations ?? [],
    nodeSelectorTerms: convertNodeSelector(nodeAffinity).map((term) => [...nodeSelector, ...term]),
    podAffinityTerms: convertAffinityTerms(spec?.affinity?.podAffinity, metadata?.namespace),
    spreadConstraints: convertSpreadConstraints(item),
    unknownCause: findUnknownCause(spec),
  };
}
