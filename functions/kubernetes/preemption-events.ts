import type { CoreV1Event } from '@kubernetes/client-node';
import { parseTime } from '../api/timestamp.ts';
import type { Client } from './client.ts';
import { EVENTS } from './resources.ts';

/** The scheduler's Event about a victim. Its `related` object is the preemptor. */
const convertPreemption = ({ involvedObject, related, eventTime, metadata }: CoreV1Event) => ({
  namespace: involvedObject.namespace ?? '',
  name: involvedObject.name ?? '',
  uid: involvedObject.uid ?? '',
  preemptorUid: related?.uid ?? '',
  preemptedAt: parseTime(eventTime ?? metadata?.creationTimestamp) ?? 0,
});

export type Preemption = ReturnType<typeof convertPreemption>;

export const listPreemptions = (client: Client) =>
  client.list({ ...EVENTS, query: { fieldSelector: 'reason=Preempted' } }, convertPreemption);
