// A cache of one collection, updated by a single watch that every simulator and observer shares.
import { setTimeout as sleep } from 'node:timers/promises';
import { waitUntil } from '../processes.ts';

export const getResourceVersion = (object) => Number(object.metadata.resourceVersion);

export async function startInformer(api, path) {
  const objects = new Map();
  const listeners = new Set();
  let version;

  function applyEvent(type, object) {
    if (type === 'DELETED') objects.delete(object.metadata.uid);
    else objects.set(object.metadata.uid, object);
    for (const listener of listeners) listener(type, object);
  }

  async function relist() {
    const list = await api.get(path);
    const listedUids = new Set(list.items.map((item) => item.metadata.uid));
    for (const [uid, object] of objects) if (!listedUids.has(uid)) applyEvent('DELETED', object);
    for (const item of list.items) applyEvent(objects.has(item.metadata.uid) ? 'MODIFIED' : 'ADDED', item);
    version = getResourceVersion(list);
  }

  async function runWatchLoop() {
    while (!api.closed) {
      try {
        for await (const { type, object } of api.watch(path, version)) {
          if (type === 'ERROR') {
            await relist();
            break;
          }
          version = getResourceVersion(object);
          if (type !== 'BOOKMARK') applyEvent(type, object);
        }
      } catch (error) {
        if (!api.closed) console.error(`The test environment's watch on ${path} failed and will resume:`, error);
        await sleep(200);
      }
    }
  }

  await relist();
  void runWatchLoop();

  return {
    list: () => [...objects.values()],
    subscribe(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    /** Resolves once the cache reflects every write before the call. */
    async waitForSync() {
      const list = await api.get(path);
      const listedUids = new Set(list.items.map((item) => item.metadata.uid));
      const newestVersion = list.items.reduce((max, item) => Math.max(max, getResourceVersion(item)), 0);
      const isCurrent = (object) =>
        listedUids.has(object.metadata.uid) || getResourceVersion(object) > getResourceVersion(list);
      await waitUntil(`the watch on ${path}`, () => version >= newestVersion && objects.values().every(isCurrent), {
        intervalMs: 10,
      });
    },
  };
}
