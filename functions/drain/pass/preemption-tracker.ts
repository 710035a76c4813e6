import { sortBy } from 'es-toolkit';
import type { Clock } from '../../api/clock.ts';
import { SECOND_MS } from '../../api/duration.ts';
import type { PodRecord } from '../../api/reports.ts';
import { listPreemptionRecords } from '../../eviction/pod-records.ts';
import type { Client } from '../../kubernetes/client.ts';
import { readOptional } from '../../kubernetes/optional-read.ts';
import { listPodsInNamespace } from '../../kubernetes/pods.ts';
import { listPreemptions, type Preemption } from '../../kubernetes/preemption-events.ts';
import { getWorkloadName, isActive, isReady, isStatefulSetPod, type Pod } from '../../model/pod.ts';

const SETTLE_TIMEOUT_MS = 2 * SECOND_MS;
const POLL_INTERVAL_MS = SECOND_MS / 2;
/** The number of random characters that the API server appends to a `generateName`. */
const NAME_SUFFIX_LENGTH = 5;

const getNamePrefix = (name: string) => name.slice(0, -NAME_SUFFIX_LENGTH);

/** The victim may have been deleted, and then only its name links it to the other pods of its controller. */
const findSibling = ({ uid, name }: Preemption, pods: Pod[]) =>
  pods.find((pod) => pod.uid === uid) ??
  pods.find((pod) =>
    isStatefulSetPod(pod) ? pod.name === name : pod.controller && getNamePrefix(pod.name) === getNamePrefix(name),
  );

/** `pods` are those of the victim's namespace. `isSettled` is false until the scheduler has tried its replacement. */
function assessPreemption(preemption: Preemption, pods: Pod[]) {
  const { preemptedAt } = preemption;
  const sibling = findSibling(preemption, pods);
  const workload = sibling && getWorkloadName(sibling);
  const replicas = pods.filter((pod) => workload && isActive(pod) && getWorkloadName(pod) === workload);
  // creationTimestamp has a resolution of one second.
  const newPods = replicas.filter(({ createdAt }) => createdAt > preemptedAt - SECOND_MS);
  const replacement = sortBy(newPods, ['createdAt', (pod) => pod.readyAt ?? Infinity]).at(-1);
  const hasStayedReady = (pod: Pod) => pod !== replacement && isReady(pod) && (pod.readyAt ?? 0) <= preemptedAt;
  const records = listPreemptionRecords({
    ...preemption,
    priority: sibling?.priority ?? 0,
    workload,
    wasLastReadyReplica: !replicas.some(hasStayedReady),
    isReplacementUnschedulable: newPods.some((pod) => pod.unschedulableMessage),
  });
  const isTried = Boolean(replacement?.nodeName ?? replacement?.unschedulableMessage);
  return { records, isSettled: isTried || (sibling !== undefined && records.every((record) => record.workload)) };
}

/** Finds the pods that replacements have preempted. It sends no request unless one was seen that may have done so. */
export function createPreemptionTracker(client: Client, clock: Clock, drainStartedAt: number) {
  const candidateUids = new Set<string>();
  const nominatedUids = new Set<string>();

  async function readVictims() {
    const preemptions = (await listPreemptions(client)).filter(
      ({ preemptorUid, preemptedAt }) => candidateUids.has(preemptorUid) && preemptedAt >= drainStartedAt - SECOND_MS,
    );
    const results = [];
    for (const [namespace, victims] of Map.groupBy(preemptions, (preemption) => preemption.namespace)) {
      const pods = await listPodsInNamespace(client, namespace);
      results.push(...victims.map((victim) => assessPreemption(victim, pods)));
    }
    // The scheduler creates an Event asynchronously.
    const hasAllEvents = nominatedUids.isSubsetOf(new Set(preemptions.map(({ preemptorUid }) => preemptorUid)));
    return {
      records: results.flatMap(({ records }) => records),
      isSettled: hasAllEvents && results.every(({ isSettled }) => isSettled),
    };
  }

  return {
    /** A pod with a priority of 0 or less can preempt only placeholders. */
    observePod({ uid, priority, canPreempt, isNominated, unschedulableMessage }: Pod) {
      if (priority <= 0 || !canPreempt) return;
      if (isNominated) nominatedUids.add(uid);
      if (isNominated || unschedulableMessage) candidateUids.add(uid);
    },
    /** The records for the pods that were observed since the last call. */
    async takeRecords(): Promise<PodRecord[]> {
      if (candidateUids.size === 0) return [];
      const endsAt = clock.now() + SETTLE_TIMEOUT_MS;
      let result = await readOptional(readVictims);
      while (result && !result.isSettled && clock.now() < endsAt) {
        await clock.sleep(POLL_INTERVAL_MS);
        result = await readOptional(readVictims);
      }
      candidateUids.clear();
      nominatedUids.clear();
      return result?.records ?? [];
    },
  };
}
