import type { V1Namespace, V1Pod } from '@kubernetes/client-node';
import { memoize, pick, uniqBy } from 'es-toolkit';
import pMap from 'p-map';
import type { UnknownCause } from '../api/placement.ts';
import type { Node } from '../model/node.ts';
import { formatKey } from '../model/object.ts';
import { getWorkloadName, isReady, type Pod } from '../model/pod.ts';
import type { BoundPod, ReplicaTraits } from '../model/scheduling.ts';
import type { Snapshot } from '../model/snapshot.ts';
import type { VolumeTopology } from '../model/volume.ts';
import { needsNamespaceLabels } from '../scheduling/affinity-terms.ts';
import type { ClusterContents } from '../scheduling/cluster-state.ts';
import type { Client } from './client.ts';
import { convertPod } from './converters.ts';
import { hasStatusCode, ignoreStatusCodes } from './errors.ts';
import { listNodes } from './nodes.ts';
import { NAMESPACES, PODS } from './resources.ts';
import { convertAffinityTerms, convertBoundPod } from './scheduling-converters.ts';
import { createTolerantConverter } from './tolerant-converter.ts';
import { readVolumeTopology } from './volumes.ts';

const UNFINISHED_PODS = { ...PODS, query: { fieldSelector: 'status.phase!=Succeeded,status.phase!=Failed' } };
/** With 10,000 pods, the garbage of pages of 500 takes the process to 200 MB. */
const MAX_POD_PAGE_SIZE = 150;
const READ_CONCURRENCY = 10;

/** Undefined after a 403. */
export async function readNamespaceLabels(client: Client): Promise<ClusterContents['namespaceLabels']> {
  const namespaces = await client
    .list(NAMESPACES, ({ metadata }: V1Namespace) => ({ name: metadata?.name ?? '', labels: metadata?.labels ?? {} }))
    .catch(ignoreStatusCodes(403));
  return namespaces && new Map(namespaces.map(({ name, labels }) => [name, labels]));
}

const getReplicaTraits = (pod: Pod): ReplicaTraits => ({
  ...pick(pod, [
    'canPreempt',
    'tolerations',
    'nodeSelectorTerms',
    'podAffinityTerms',
    'spreadConstraints',
    'unknownCause',
  ]),
  workload: getWorkloadName(pod),
  isReady: isReady(pod),
});

async function readPods(client: Client): Promise<Omit<ClusterContents, 'nodes'>> {
  let selectsNamespaces = false;
  let unknownCause: UnknownCause | undefined;
  // Replicas differ in little but their UID, so they share one copy of the other fields.
  const internFields = memoize((fields: Omit<BoundPod, 'uid'>) => fields, { getCacheKey: JSON.stringify });
  const internTraits = memoize((traits: ReplicaTraits) => traits, { getCacheKey: JSON.stringify });
  function convertItem(item: V1Pod) {
    const { podAffinity, podAntiAffinity } = item.spec?.affinity ?? {};
    selectsNamespaces ||= [podAffinity, podAntiAffinity].some((affinity) =>
      convertAffinityTerms(affinity).some(needsNamespaceLabels),
    );
    // The scheduler reserves a nominated node's resources while the victims of a preemption stop.
    const nodeName = item.spec?.nodeName ?? item.status?.nominatedNodeName;
    const { uid, ...fields } = convertBoundPod(item);
    if (!nodeName) return undefined;
    const pod = convertPod(item);
    const traits = pod && internTraits(getReplicaTraits(pod));
    return { pod: { uid, ...internFields(fields) }, nodeName, name: pod?.name, traits };
  }
  const convert = createTolerantConverter(convertItem, (binding, omittedFields) => {
    unknownCause = { feature: 'invalidField', details: omittedFields.join(', ') };
    return binding;
  });
  const pods = await client.list(UNFINISHED_PODS, convert, MAX_POD_PAGE_SIZE);
  return { pods, unknownCause, namespaceLabels: selectsNamespaces ? await readNamespaceLabels(client) : undefined };
}

/**
 * Reads every node, unless the caller has, and every pod: the anti-affinity of any pod can exclude a whole zone. Only
 * one page of API objects is in memory at a time. After a 403, the contents are marked as incomplete.
 */
export async function readClusterContents(client: Client, knownNodes?: Node[]): Promise<ClusterContents> {
  try {
    // The larger list is of no use if the nodes are forbidden.
    const nodes = knownNodes ?? (await listNodes(client));
    return { nodes, ...(await readPods(client)) };
  } catch (error) {
    if (!hasStatusCode(error, 403)) throw error;
    return { nodes: [], pods: [], unknownCause: { feature: 'permission', details: error.waitReason.details } };
  }
}

/** By `namespace/name` of each claim of `pods`. Only those that are not in the snapshot are requested. */
export async function readVolumeTopologies(
  client: Client,
  pods: Pod[],
  { volumes }: Snapshot,
): Promise<Map<string, VolumeTopology | undefined>> {
  const pvcs = pods.flatMap(({ namespace, pvcNames }) =>
    pvcNames.map((name) => ({ namespace, name, key: formatKey(namespace, name) })),
  );
  const entries = await pMap(
    uniqBy(pvcs, ({ key }) => key),
    async ({ namespace, name, key }) => {
      const volume =
        volumes.get(key) ?? (await readVolumeTopology(client, namespace, name).catch(ignoreStatusCodes(403)));
      return [key, volume?.topology] as const;
    },
    { concurrency: READ_CONCURRENCY },
  );
  return new Map(entries);
}
