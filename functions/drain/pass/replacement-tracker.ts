import type { V1Pod } from '@kubernetes/client-node';
import pMap from 'p-map';
import type { ReplicaGroup } from '../../api/node-annotation.ts';
import type { PodRecord } from '../../api/reports.ts';
import { createReplacementRecord, createUnverifiedRecord } from '../../eviction/pod-records.ts';
import type { Client } from '../../kubernetes/client.ts';
import { convertPod, convertReplicaSet, convertResourceQuota } from '../../kubernetes/converters.ts';
import { ignoreStatusCodes } from '../../kubernetes/errors.ts';
import type { WatchSet } from '../../kubernetes/list-watch.ts';
import { readOptional } from '../../kubernetes/optional-read.ts';
import { listPodsInNamespace } from '../../kubernetes/pods.ts';
import { PODS, REPLICA_SETS, RESOURCE_QUOTAS } from '../../kubernetes/resources.ts';
import { createListRefs } from '../../kubernetes/snapshot-reader.ts';
import { getWorkloadName, type Pod, STATEFUL_POD_LABEL } from '../../model/pod.ts';
import { createSelector, formatSelector } from '../../model/selector.ts';
import { checkReplacements, explainBlockedOrdinal, isGroupMember } from '../../workloads/replacements.ts';
import { fitsQuota } from '../../workloads/surge.ts';

/** The label values are specific to one revision or pod, so a cluster-wide list returns little else. */
const MAX_NAMESPACE_COUNT = 1;
const READ_CONCURRENCY = 10;

/** Why the controller cannot create the group's missing pod. Undefined if it may only be slow. */
async function explainMissingPod(
  client: Client,
  group: ReplicaGroup,
  now: number,
  class3TimeoutMs: number,
): Promise<string | undefined> {
  const { namespace, key, value, workload, controllerName } = group;
  const pods = await listPodsInNamespace(client, namespace, [{ key, operator: 'Exists' }]);
  const siblings = pods.filter((pod) => getWorkloadName(pod) === workload || isGroupMember(group, pod));
  if (key === STATEFUL_POD_LABEL) return explainBlockedOrdinal(value, siblings, now, class3TimeoutMs);
  const query = controllerName
    ? { fieldSelector: `metadata.name=${controllerName}` }
    : { labelSelector: formatSelector(createSelector({ [key]: value })) };
  const [replicaSet] = await client.list({ ...REPLICA_SETS, namespace, query }, convertReplicaSet);
  if (!replicaSet?.replicaFailure) return undefined;
  // A quota that the evicted pod has freed no longer blocks its replacement.
  const quotas = await client
    .list({ ...RESOURCE_QUOTAS, namespace }, convertResourceQuota)
    .catch(ignoreStatusCodes(403));
  const exceedsQuota = !quotas || siblings.some((pod) => quotas.some((quota) => !fitsQuota(pod, quota)));
  return replicaSet.rejectsPods || exceedsQuota ? replicaSet.replicaFailure : undefined;
}

/** Watches the replacements of evicted pods. It starts while those pods stop, so that it rarely delays the drain. */
export function createReplacementTracker(
  client: Client,
  watches: WatchSet,
  class3TimeoutMs: number,
  onMemberChange: (pod: Pod) => void,
) {
  function openSession(groups: ReplicaGroup[]) {
    function observeItem(item: V1Pod) {
      const pod = convertPod(item);
      if (pod && groups.some((group) => isGroupMember(group, pod))) onMemberChange(pod);
      return pod;
    }
    const controller = new AbortController();
    const lister = watches.createLister(undefined, controller.signal);
    const scopes = groups.map(({ namespace, key, value }) => ({
      namespace,
      selector: createSelector({ [key]: value }),
    }));
    const lists = Promise.all(
      createListRefs(PODS, scopes, MAX_NAMESPACE_COUNT).map(async (ref) => ({
        namespace: ref.namespace,
        pods: await readOptional(() => lister(ref, observeItem)),
      })),
    );
    // `checkGroups` throws the error.
    lists.catch(() => {});
    return { controller, groups, lists };
  }
  let session: ReturnType<typeof openSession> | undefined;

  async function checkGroups() {
    const { groups = [], lists = [] } = session ?? {};
    const results = await lists;
    const pods = results.flatMap((list) => [...(list.pods?.values() ?? [])]);
    return groups.map((group) => ({
      group,
      /** Those of the evicted pods' replacements that belong to the group's workload. */
      siblings: pods.filter((pod) => group.key === STATEFUL_POD_LABEL && getWorkloadName(pod) === group.workload),
      isUnread: results.some((list) => !list.pods && (list.namespace ?? group.namespace) === group.namespace),
      ...checkReplacements(group, pods),
    }));
  }

  return {
    start(groups: ReplicaGroup[] = []) {
      session ??= openSession(groups);
    },
    /** Call when another pod has to be evicted. */
    stop() {
      session?.controller.abort();
      session = undefined;
    },
    /** A group with a replacement that is neither bound nor marked Unschedulable, and may be soon. */
    findUnsettledGroup: async (now: number) =>
      (await checkGroups()).find(
        ({ group, siblings, isSettled, isUnread }) =>
          !isSettled && !isUnread && !explainBlockedOrdinal(group.value, siblings, now, class3TimeoutMs),
      )?.group,
    /** The impacts of the replacements that are known to have no node, or could not be checked. */
    async listRecords(now: number): Promise<PodRecord[]> {
      const records = await pMap(
        await checkGroups(),
        async ({ group, isSettled, isUnread, unschedulablePod }) => {
          if (unschedulablePod)
            return createReplacementRecord(group, 'Unschedulable', unschedulablePod.unschedulableMessage);
          if (isSettled) return [];
          const result = isUnread
            ? undefined
            : await readOptional(async () => ({ cause: await explainMissingPod(client, group, now, class3TimeoutMs) }));
          if (!result) return createUnverifiedRecord(group);
          return result.cause ? createReplacementRecord(group, 'NotRecreated', result.cause) : [];
        },
        { concurrency: READ_CONCURRENCY },
      );
      return records.flat();
    },
  };
}
