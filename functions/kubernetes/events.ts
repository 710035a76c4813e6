import { hash } from 'node:crypto';
import type { Clock } from '../api/clock.ts';
import { SECOND_MS } from '../api/duration.ts';
import { sanitizeLine } from '../messages/text.ts';
import type { ObjectIdentity } from '../model/object.ts';
import type { Client } from './client.ts';
import { hasStatusCode } from './errors.ts';
import { EVENTS } from './resources.ts';

/** The API server's limit. */
const MAX_MESSAGE_LENGTH = 1024;
const MAX_RECORDED_KEYS = 60;
/** A pass waits for its Events, so throttled ones must not delay it for long. */
const RETRY_TIMEOUT_MS = 3 * SECOND_MS;

export interface EventInput {
  /** A pod if it has a namespace, and otherwise a node. */
  subject: ObjectIdentity & { namespace?: string };
  reason: string;
  message: string;
  warning?: boolean;
}

/**
 * Creates each Event of a drain once. The name is a hash of the content, so a repeated task gets a 409.
 * `recordedKeys`, the result of an earlier `flushEvents`, avoids most of those requests.
 */
export function createEventRecorder(client: Client, clock: Clock, drainStartedAt: number, recordedKeys: string[] = []) {
  const eventClient = client.limitRetries(RETRY_TIMEOUT_MS);
  const keys = new Set(recordedKeys);
  const failedKeys = new Set<string>();
  const requests: Promise<unknown>[] = [];

  function recordEvent({ subject: { name, uid, namespace }, reason, message, warning }: EventInput) {
    const key = hash('sha256', `${drainStartedAt} ${uid} ${reason} ${message}`).slice(0, 12);
    if (keys.has(key)) return;
    keys.add(key);
    const timestamp = new Date(clock.now()).toISOString();
    const event = {
      metadata: { name: `spillway.${key}` },
      involvedObject: {
        apiVersion: 'v1',
        kind: namespace ? 'Pod' : 'Node',
        name,
        uid,
        namespace: namespace || undefined,
      },
      type: warning ? 'Warning' : 'Normal',
      reason,
      message: sanitizeLine(message, MAX_MESSAGE_LENGTH),
      source: { component: 'spillway' },
      firstTimestamp: timestamp,
      lastTimestamp: timestamp,
      count: 1,
    };
    // A drain does not depend on its Events. The next pass retries one that failed.
    const recordFailure = (error: unknown) => hasStatusCode(error, 403, 409) || failedKeys.add(key);
    requests.push(eventClient.create({ ...EVENTS, namespace: namespace || 'default' }, event).catch(recordFailure));
  }

  async function flushEvents(): Promise<string[]> {
    await Promise.all(requests);
    return [...keys.difference(failedKeys)].slice(-MAX_RECORDED_KEYS);
  }

  return { recordEvent, flushEvents };
}
