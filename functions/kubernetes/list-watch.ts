import { setTimeout as sleep } from 'node:timers/promises';
import type { KubernetesObject } from '@kubernetes/client-node';
import { isEqual } from 'es-toolkit';
import { SECOND_MS } from '../api/duration.ts';
import type { ObjectIdentity } from '../model/object.ts';
import type { Client } from './client.ts';
import { hasStatusCode, isServerError } from './errors.ts';
import type { ResourceRef } from './resources.ts';

/** As in kubectl, which gets each evicted pod at this interval. */
const POLL_INTERVAL_MS = SECOND_MS;
/** Shared by the polls of a pass, other than those of the drained node and its pods. */
const MAX_POLLS_PER_SECOND = 5;

/** Lists a collection into a map by UID. A watching lister then keeps the map up to date. */
export type Lister = <Item, Model extends ObjectIdentity>(
  ref: ResourceRef,
  convert: (item: Item) => Model | undefined,
) => Promise<Map<string, Model>>;

async function listByUid<Item, Model extends ObjectIdentity>(
  client: Client,
  ref: ResourceRef,
  convert: (item: Item) => Model | undefined,
) {
  const objects = new Map<string, Model>();
  let resourceVersion = '';
  for await (const page of client.listPages<Item>(ref)) {
    resourceVersion = page.metadata.resourceVersion;
    for (const object of page.items.flatMap((item) => convert(item) ?? [])) objects.set(object.uid, object);
  }
  return { objects, resourceVersion };
}

/** Updates `objects` in place, and keeps each unchanged object. Returns whether anything changed. */
function replaceObjects<Model>(objects: Map<string, Model>, current: Map<string, Model>): boolean {
  const deletedUids = [...objects.keys()].filter((uid) => !current.has(uid));
  const changed = [...current].filter(([uid, object]) => !isEqual(objects.get(uid), object));
  for (const uid of deletedUids) objects.delete(uid);
  for (const [uid, object] of changed) objects.set(uid, object);
  return deletedUids.length + changed.length > 0;
}

/** A lister that does not watch. */
export const createStaticLister =
  (client: Client): Lister =>
  async (ref, convert) =>
    (await listByUid(client, ref, convert)).objects;

/**
 * The watches of one pass. One that the API server refuses is replaced by polling. When one cannot continue, the pass
 * ends and the next pass lists again.
 */
export function openWatchSet(client: Client) {
  const controller = new AbortController();
  let change = Promise.withResolvers<void>();
  let termination: { error?: unknown } | undefined;
  let throttledPollCount = 0;

  /** `refresh` resolves to whether anything changed. A poll that is not `isPrimary` shares a request rate with others. */
  async function poll(refresh: () => Promise<boolean>, isPrimary: boolean, signal: AbortSignal, ageMs = 0) {
    const weight = Number(!isPrimary);
    const getIntervalMs = () =>
      Math.max(POLL_INTERVAL_MS, (weight * throttledPollCount * SECOND_MS) / MAX_POLLS_PER_SECOND);
    throttledPollCount += weight;
    try {
      for (let delayMs = getIntervalMs() - ageMs; ; delayMs = getIntervalMs()) {
        await sleep(Math.max(0, delayMs), undefined, { signal });
        if (await refresh()) change.resolve();
      }
    } finally {
      throttledPollCount -= weight;
    }
  }

  function runUntilAborted(updates: Promise<void>, signal: AbortSignal) {
    function recordTermination(error?: unknown) {
      if (!signal.aborted) termination ??= { error };
      change.resolve();
    }
    updates.then(recordTermination, recordTermination);
  }

  /** Each watch starts when `start` resolves, from the list's resourceVersion, and ends when `listerSignal` aborts. */
  const createLister =
    (start?: Promise<void>, listerSignal?: AbortSignal): Lister =>
    async <Item, Model extends ObjectIdentity>(ref: ResourceRef, convert: (item: Item) => Model | undefined) => {
      const signal = listerSignal ? AbortSignal.any([controller.signal, listerSignal]) : controller.signal;
      let { objects, resourceVersion } = await listByUid(client, ref, convert);
      const listedAt = performance.now();

      async function watchObjects() {
        await start;
        signal.throwIfAborted();
        // The API server closes a watch that falls behind in a burst. It is resumed if it received any event.
        for (let startVersion = ''; startVersion !== resourceVersion;) {
          startVersion = resourceVersion;
          await client.watch<Item & KubernetesObject>(ref, startVersion, signal, ({ type, object: item }) => {
            if (type === 'ERROR') return;
            resourceVersion = item.metadata?.resourceVersion ?? resourceVersion;
            const object = convert(item);
            if (!object) return;
            if (type === 'DELETED') objects.delete(object.uid);
            else objects.set(object.uid, object);
            change.resolve();
          });
        }
      }

      function pollObjects(error: unknown) {
        if (!hasStatusCode(error, 403) && !isServerError(error)) throw error;
        const refresh = async () => replaceObjects(objects, (await listByUid(client, ref, convert)).objects);
        return poll(refresh, !listerSignal, signal, performance.now() - listedAt);
      }

      runUntilAborted(watchObjects().catch(pollObjects), signal);
      return objects;
    };

  return {
    listAndWatch: createLister(),
    createLister,
    startPolling: (refresh: () => Promise<boolean>, isPrimary: boolean) =>
      runUntilAborted(poll(refresh, isPrimary, controller.signal), controller.signal),
    /** Defined once a watch has ended unexpectedly, with its error if it failed. */
    getTermination: () => termination,
    notifyChange: () => change.resolve(),
    /** Resolves if there has been a change since the last call, at the next change, or after `timeoutMs`. */
    async waitForChange(timeoutMs: number) {
      const timer = setTimeout(change.resolve, Math.max(0, timeoutMs));
      await change.promise;
      clearTimeout(timer);
      change = Promise.withResolvers();
    },
    [Symbol.dispose]: () => controller.abort(),
  };
}

export type WatchSet = ReturnType<typeof openWatchSet>;
