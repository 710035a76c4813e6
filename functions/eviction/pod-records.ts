import { partition, sortBy, uniqBy } from 'es-toolkit';
import type { EvictedPvc, ReplicaGroup } from '../api/node-annotation.ts';
import { takeWithinBytes } from '../api/payload-size.ts';
import type { Impact } from '../api/reason-codes.ts';
import type { PodRecord } from '../api/reports.ts';
import { formatImpact, PREEMPTION_LOSSES } from '../messages/impacts.ts';
import { sanitizeLine } from '../messages/text.ts';
import { formatWaitClause } from '../messages/wait-reasons.ts';
import { formatKey, getObjectKey, getShortUid } from '../model/object.ts';
import type { Pod } from '../model/pod.ts';
import type { PodDecision } from './decision.ts';

const MAX_RECORD_COUNT = 40;
/** This much fits in a node's annotations, and twice in an execution's output. */
const MAX_DISRUPTION_BYTES = 64_000;
const MAX_DISRUPTION_LENGTH = 250;

const identifyPod = (pod: Pick<Pod, 'namespace' | 'name' | 'uid'>) => ({
  pod: getObjectKey(pod),
  uid: getShortUid(pod),
});

const describeImpact = (impact: Impact) => ({
  reason: impact.code,
  message: sanitizeLine(formatImpact(impact), impact.workload ? MAX_DISRUPTION_LENGTH : undefined),
  ...(impact.workload && { workload: impact.workload }),
});

export const createImpactRecord = (pod: Pod, impact: Impact): PodRecord => ({
  ...identifyPod(pod),
  ...describeImpact(impact),
});

export const createReplacementRecord = (
  group: ReplicaGroup,
  code: 'Unschedulable' | 'NotRecreated',
  details?: string,
): PodRecord => ({
  pod: formatKey(group.namespace, group.podName),
  uid: group.podUid,
  ...describeImpact({ code, details, workload: group.workload }),
});

/** A pod that a replacement has preempted. */
export interface Victim extends Pick<Pod, 'namespace' | 'name' | 'uid'> {
  priority: number;
  workload?: string;
  wasLastReadyReplica: boolean;
  isReplacementUnschedulable: boolean;
}

/** A pod with a negative priority is a placeholder that exists to be preempted, and has no record. */
export function listPreemptionRecords(victim: Victim): PodRecord[] {
  const { priority, workload, wasLastReadyReplica, isReplacementUnschedulable } = victim;
  if (priority < 0) return [];
  const impact = describeImpact({
    code: 'Preempted',
    details: PREEMPTION_LOSSES[wasLastReadyReplica ? 'downtime' : 'unschedulable'],
    workload: wasLastReadyReplica || isReplacementUnschedulable ? workload : undefined,
  });
  return [{ ...identifyPod(victim), ...impact }];
}

export const createVolumeRecord = ({ pod, podUid }: EvictedPvc, volumeName: string): PodRecord => ({
  pod,
  uid: podUid,
  ...describeImpact({ code: 'VolumeAttached', details: volumeName }),
});

/** It has no `workload`, because no disruption is known. */
export const createUnverifiedRecord = (group: ReplicaGroup): PodRecord => ({
  pod: formatKey(group.namespace, group.podName),
  uid: group.podUid,
  ...describeImpact({ code: 'Unverified', details: group.workload }),
});

export const listImpactRecords = ({ pod, impacts = [] }: PodDecision): PodRecord[] =>
  impacts.map((impact) => createImpactRecord(pod, impact));

export function listForcedRecords(decision: PodDecision): PodRecord[] {
  const { pod, forced, waitReason } = decision;
  if (!forced) return [];
  return waitReason
    ? [{ ...identifyPod(pod), reason: waitReason.code, message: sanitizeLine(formatWaitClause(waitReason)) }]
    : listImpactRecords(decision);
}

export const mergeForcedRecords = (existing: PodRecord[] = [], added: PodRecord[] = []) =>
  uniqBy([...existing, ...added], ({ uid }) => uid).slice(0, MAX_RECORD_COUNT);

/** When the list is full, EmptyDir records are dropped first, because they are the most common and least surprising. */
export function mergeImpactRecords(existing: PodRecord[] = [], added: PodRecord[] = []): PodRecord[] {
  const records = uniqBy([...existing, ...added], ({ uid, reason }) => uid + reason);
  const [disruptions, others] = partition(records, ({ workload }) => workload !== undefined);
  return [
    ...takeWithinBytes(disruptions, MAX_DISRUPTION_BYTES),
    ...sortBy(others, [({ reason }) => Number(reason === 'EmptyDir')]).slice(0, MAX_RECORD_COUNT),
  ];
}
