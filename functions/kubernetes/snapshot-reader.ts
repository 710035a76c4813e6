import type { V1Deployment, V1Pod } from '@kubernetes/client-node';
import { uniq, uniqBy } from 'es-toolkit';
import pMap from 'p-map';
import type { Clock } from '../api/clock.ts';
import type { Node } from '../model/node.ts';
import { formatKey, getObjectKey, type NamespacedIdentity, type ObjectIdentity } from '../model/object.ts';
import type { PodDisruptionBudget } from '../model/pdb.ts';
import { getDeploymentKey, isReady, type Pod, TEMPLATE_HASH_LABEL } from '../model/pod.ts';
import { createSelector, formatSelector, type Selector } from '../model/selector.ts';
import {
  getReplicaSelector,
  indexSnapshot,
  type RequestFailure,
  resolveWorkload,
  type Snapshot,
  type SnapshotIndex,
} from '../model/snapshot.ts';
import type { ReplicaSet, StatefulSet } from '../model/workload.ts';
import { reserveQuota } from '../workloads/quotas.ts';
import { isSurgeCandidate } from '../workloads/surge.ts';
import { listWebhookNamespaces } from '../workloads/webhook-backends.ts';
import type { Client } from './client.ts';
import { convertDeployment, convertPdb, convertPod, convertReplicaSet, convertStatefulSet } from './converters.ts';
import { ClusterError, hasStatusCode, ignoreStatusCodes } from './errors.ts';
import { type ListScope, mergeScopes } from './list-scopes.ts';
import { createStaticLister, type Lister } from './list-watch.ts';
import {
  DEPLOYMENTS,
  MUTATING_WEBHOOKS,
  NODES,
  PDBS,
  PODS,
  PVCS,
  REPLICA_SETS,
  type ResourceRef,
  STATEFUL_SETS,
} from './resources.ts';
import { readSurgeConstraints } from './surge-constraints.ts';
import { createVolumeReader } from './volumes.ts';
import { readWebhookServices } from './webhook-services.ts';

/** Above this number of namespaces, one cluster-wide list of PDBs or ReplicaSets is cheaper than one per namespace. */
const MAX_OWNER_NAMESPACES = 3;
/** Higher for pods: namespaces often reuse labels, so a cluster-wide list can return most of the cluster. */
const MAX_POD_NAMESPACES = 30;
const READ_CONCURRENCY = 20;

/** The part of a snapshot that the caller reads itself. */
type SnapshotRoot = Pick<Snapshot, 'node' | 'pods' | 'cordonedNodes'>;

/** If `run` fails, the snapshot records the failure for the pods that need the read. */
interface Read extends Omit<RequestFailure, 'reason'> {
  run: () => Promise<unknown>;
}

interface ReaderOptions {
  lister?: Lister;
  /** False for an uncordoned node that will be cordoned. */
  remainsSchedulable?: (node: Node) => boolean;
  /** Set if the nodes could not be listed. It adds the node to the root's `cordonedNodes` if it is cordoned. */
  readNode?: (name: string) => Promise<unknown>;
}

const mergeLists = <Model extends ObjectIdentity>(lists: Map<string, Model>[]) =>
  uniqBy(
    lists.flatMap((objects) => [...objects.values()]),
    ({ uid }) => uid,
  );

const indexByKey = <Model extends NamespacedIdentity>(lists: Map<string, Model>[]) =>
  new Map(mergeLists(lists).map((object) => [getObjectKey(object), object]));

const hasRevisionHash = (pod: Pod) =>
  pod.surged || (pod.controller?.kind === 'ReplicaSet' && Boolean(pod.templateHash));

/** Whether the pod's controller is a `kind` of the group `apps`, and the pod is not labelled as a Deployment's. */
const isOwnedBy = (kind: string, { controller, templateHash }: Pod) =>
  controller?.kind === kind && controller.apiVersion === 'apps/v1' && (kind !== 'ReplicaSet' || !templateHash);

export const createListRefs = (collection: ResourceRef, scopes: ListScope[], maxNamespaceCount: number) =>
  mergeScopes(scopes, maxNamespaceCount).map(({ namespace, selector }) => ({
    ...collection,
    namespace,
    query: { labelSelector: formatSelector(selector) },
  }));

/**
 * Completes snapshots with only the objects that relate to a node's pods, which is a small part of a large cluster.
 * Each object is read once, when a decision first needs it.
 */
export function createSnapshotReader(client: Client, clock: Clock, options: ReaderOptions = {}) {
  const { lister = createStaticLister(client), remainsSchedulable = () => true, readNode } = options;
  const pdbLists: Map<string, PodDisruptionBudget>[] = [];
  const replicaSetLists: Map<string, ReplicaSet>[] = [];
  const statefulSetLists: Map<string, StatefulSet>[] = [];
  const podLists: Map<string, Pod>[] = [];
  const deployments: Snapshot['deployments'] = new Map();
  const surgeConstraints: Snapshot['surgeConstraints'] = new Map();
  const volumes: Snapshot['volumes'] = new Map();
  const readVolume = createVolumeReader(client, remainsSchedulable);
  const requestedKeys = new Set<string>();
  const rootPodUids = new Set<string>();
  let listsAllPdbs = false;
  let webhookServices: Snapshot['webhookServices'];
  const requestFailures: RequestFailure[] = [];

  /** Returns the items whose key is new, and records those keys. */
  function takeUnrequested<Item>(kind: string, items: Item[], getKey: (item: Item) => string): Item[] {
    return items.filter((item) => {
      const key = `${kind} ${getKey(item)}`;
      return !requestedKeys.has(key) && requestedKeys.add(key);
    });
  }

  /** `isInScope` selects the pods that need the list, in whichever namespace. */
  function createListRead<Item, Model extends ObjectIdentity>(
    lists: Map<string, Model>[],
    ref: ResourceRef,
    convert: (item: Item) => Model | undefined,
    pods: Pod[],
    isInScope: (pod: Pod) => boolean = () => true,
  ): Read {
    async function run() {
      try {
        lists.push(await lister(ref, convert));
      } catch (error) {
        if (ref.namespace || !hasStatusCode(error, 403)) throw error;
        // RoleBindings may grant the list in some namespaces.
        if (ref.resource === PDBS.resource) listsAllPdbs = false;
        const namespaces = uniq(pods.filter(isInScope).map(({ namespace }) => namespace));
        await runReads(
          namespaces.map((namespace) => createListRead(lists, { ...ref, namespace }, convert, pods, isInScope)),
        );
      }
    }
    const isNeededBy = (pod: Pod) => (ref.namespace ?? pod.namespace) === pod.namespace && isInScope(pod);
    return { resource: ref.resource, isNeededBy, run };
  }

  function getOwnerReads(pods: Pod[]): Read[] {
    const namespaces = listsAllPdbs ? [] : takeUnrequested('pdbs', uniq(pods.map((pod) => pod.namespace)), String);
    const isClusterWide = namespaces.length > MAX_OWNER_NAMESPACES;
    listsAllPdbs ||= isClusterWide;
    const revisionScopes = takeUnrequested(
      'replicaset',
      pods.filter(hasRevisionHash),
      (pod) => `${pod.namespace} ${pod.templateHash}`,
    ).map(({ namespace, templateHash = '' }) => ({
      namespace,
      selector: createSelector({ [TEMPLATE_HASH_LABEL]: templateHash }),
    }));
    // A Deployment labels its ReplicaSets with the hash, so these are those of other controllers or of none.
    const createOwnerScopes = (kind: string, selector: Selector) =>
      takeUnrequested(
        kind,
        pods.filter((pod) => isOwnedBy(kind, pod)),
        (pod) => pod.namespace,
      ).map(({ namespace }) => ({ namespace, selector }));
    const otherRevisionScopes = createOwnerScopes('ReplicaSet', [
      { key: TEMPLATE_HASH_LABEL, operator: 'DoesNotExist' },
    ]);
    const pvcs = pods.flatMap((pod) =>
      pod.pvcNames.map((name) => ({ pod, name, key: formatKey(pod.namespace, name) })),
    );
    return [
      ...(isClusterWide ? [undefined] : namespaces).map((namespace) =>
        createListRead(pdbLists, { ...PDBS, namespace }, convertPdb, pods),
      ),
      ...createListRefs(REPLICA_SETS, revisionScopes, MAX_OWNER_NAMESPACES).map((ref) =>
        createListRead(replicaSetLists, ref, convertReplicaSet, pods, hasRevisionHash),
      ),
      ...createListRefs(REPLICA_SETS, otherRevisionScopes, MAX_OWNER_NAMESPACES).map((ref) =>
        createListRead(replicaSetLists, ref, convertReplicaSet, pods, (pod) => isOwnedBy('ReplicaSet', pod)),
      ),
      ...createListRefs(STATEFUL_SETS, createOwnerScopes('StatefulSet', []), MAX_OWNER_NAMESPACES).map((ref) =>
        createListRead(statefulSetLists, ref, convertStatefulSet, pods, (pod) => isOwnedBy('StatefulSet', pod)),
      ),
      ...takeUnrequested('pvc', pvcs, ({ key }) => key).map(
        ({ pod, name, key }): Read => ({
          resource: PVCS.resource,
          isNeededBy: ({ namespace, pvcNames }) => namespace === pod.namespace && pvcNames.includes(name),
          run: async () => volumes.set(key, await readVolume(pod, name)),
        }),
      ),
    ];
  }

  function getWorkloadPodReads(pods: Pod[], snapshot: Snapshot, index: SnapshotIndex): Read[] {
    const scopes = pods.flatMap((pod) =>
      [getReplicaSelector(pod, snapshot), ...index.getPdbs(pod).map(({ selector }) => selector)].flatMap((selector) =>
        selector ? [{ namespace: pod.namespace, selector }] : [],
      ),
    );
    const newScopes = takeUnrequested(
      'pods',
      [...scopes, ...(webhookServices ?? [])],
      (scope) => `${scope.namespace} ${formatSelector(scope.selector)}`,
    );
    const namespaces = new Set<string | undefined>(newScopes.map(({ namespace }) => namespace));
    const convertInScope = (item: V1Pod) => (namespaces.has(item.metadata?.namespace) ? convertPod(item) : undefined);
    return createListRefs(PODS, newScopes, MAX_POD_NAMESPACES).map((ref) =>
      createListRead(podLists, ref, convertInScope, pods, (pod) => namespaces.has(pod.namespace)),
    );
  }

  /** Reads the nodes of each workload's Ready replicas in turn, until one is not cordoned. */
  function getNodeReads(pods: Pod[], index: SnapshotIndex): Read[] {
    if (!readNode) return [];
    const names = pods.flatMap((pod) => {
      const candidates = index
        .getReplicas(pod)
        .filter(
          (replica) => isReady(replica) && replica.nodeName !== pod.nodeName && index.isOnSchedulableNode(replica),
        )
        .map(({ nodeName = '' }) => nodeName);
      return candidates.some((name) => requestedKeys.has(`node ${name}`)) ? [] : candidates.slice(0, 1);
    });
    return takeUnrequested('node', names, String).map((name) => ({
      resource: NODES.resource,
      isNeededBy: (pod) => index.getReplicas(pod).some(({ nodeName }) => nodeName === name),
      run: () => readNode(name),
    }));
  }

  function getSurgeReads(pods: Pod[], snapshot: Snapshot, index: SnapshotIndex): Read[] {
    const now = clock.now();
    const candidates = pods.filter((pod) => isSurgeCandidate(pod, snapshot, index, now));
    return [
      ...takeUnrequested('deployment', candidates, getDeploymentKey).map(
        (pod): Read => ({
          resource: DEPLOYMENTS.resource,
          isNeededBy: (other) => getDeploymentKey(other) === getDeploymentKey(pod),
          async run() {
            const item = await client
              .get<V1Deployment>({ ...DEPLOYMENTS, namespace: pod.namespace, name: pod.deploymentName })
              .catch(ignoreStatusCodes(404));
            return item && deployments.set(getDeploymentKey(pod), convertDeployment(item));
          },
        }),
      ),
      ...takeUnrequested('constraints', candidates, (pod) => pod.namespace).map(
        ({ namespace }): Read => ({
          resource: 'surge constraints',
          isNeededBy: (pod) => pod.namespace === namespace && requestedKeys.has(`deployment ${getDeploymentKey(pod)}`),
          async run() {
            const constraints = await readSurgeConstraints(client, namespace);
            const surgedPods = snapshot.pods.filter((pod) => pod.surged && pod.namespace === namespace);
            const quotas = constraints.quotas.map((quota) => reserveQuota(quota, surgedPods, -1));
            surgeConstraints.set(namespace, { ...constraints, quotas });
          },
        }),
      ),
    ];
  }

  /** Without these, a webhook's backend is only evicted in the usual order, so no pod needs them. */
  function getWebhookReads(pods: Pod[], snapshot: Snapshot, index: SnapshotIndex): Read[] {
    const namespaces = takeUnrequested('webhooks', listWebhookNamespaces(pods, snapshot, index), String);
    async function run() {
      webhookServices = [...(await readWebhookServices(client, namespaces)), ...(webhookServices ?? [])];
    }
    return namespaces.length > 0 ? [{ resource: MUTATING_WEBHOOKS.resource, isNeededBy: () => false, run }] : [];
  }

  /** Each kind of read needs the results of the kind before it. */
  function getNextReads(pods: Pod[], snapshot: Snapshot): Read[] {
    const ownerReads = getOwnerReads(pods);
    if (ownerReads.length > 0 || pods.length === 0) return ownerReads;
    const index = indexSnapshot(snapshot);
    const podReads = getWorkloadPodReads(pods, snapshot, index);
    if (podReads.length > 0) return podReads;
    const nodeReads = getNodeReads(pods, index);
    return nodeReads.length > 0
      ? nodeReads
      : [...getSurgeReads(pods, snapshot, index), ...getWebhookReads(pods, snapshot, index)];
  }

  function assembleSnapshot(root: SnapshotRoot): Snapshot {
    // Two watches can show one pod at different resourceVersions. The node's own watch takes precedence.
    for (const { uid } of root.pods) rootPodUids.add(uid);
    const replicaSets = indexByKey(replicaSetLists);
    const resolveWorkloads = (pods: Pod[]) => pods.map((pod) => resolveWorkload(pod, { replicaSets }));
    return {
      ...root,
      pods: resolveWorkloads(root.pods),
      workloadPods: resolveWorkloads(mergeLists(podLists).filter(({ uid }) => !rootPodUids.has(uid))),
      pdbs: mergeLists(pdbLists),
      replicaSets,
      statefulSets: indexByKey(statefulSetLists),
      webhookServices,
      deployments,
      surgeConstraints,
      volumes,
      requestFailures,
    };
  }

  async function runReads(reads: Read[]) {
    const runRead = ({ run, ...scope }: Read) =>
      run().catch((error: unknown) => {
        if (!(error instanceof ClusterError)) throw error;
        requestFailures.push({ ...scope, reason: error.waitReason });
      });
    await pMap(reads, runRead, { concurrency: READ_CONCURRENCY });
  }

  /** `getRoot` is called again after each round of reads, so the result is both complete and current. */
  async function readSnapshot(getRoot: () => SnapshotRoot, isRelevant: (pod: Pod) => boolean): Promise<Snapshot> {
    for (;;) {
      const snapshot = assembleSnapshot(getRoot());
      const pods = snapshot.pods.filter((pod) => pod.deletionTimestamp === undefined && isRelevant(pod));
      const reads = getNextReads(pods, snapshot);
      if (reads.length === 0) return snapshot;
      await runReads(reads);
    }
  }

  /** Makes only the first round of reads for `pods`, which lists no pods. */
  const readOwners = (pods: Pod[]) => runReads(getOwnerReads(pods));
  return Object.assign(readSnapshot, { readOwners });
}

export type SnapshotReader = ReturnType<typeof createSnapshotReader>;
