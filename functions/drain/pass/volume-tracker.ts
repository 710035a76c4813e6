import { memoize } from 'es-toolkit';
import type { EvictedPvc } from '../../api/node-annotation.ts';
import type { PodRecord } from '../../api/reports.ts';
import type { PodDecision } from '../../eviction/decision.ts';
import { createVolumeRecord } from '../../eviction/pod-records.ts';
import type { Client } from '../../kubernetes/client.ts';
import type { WatchSet } from '../../kubernetes/list-watch.ts';
import { readOptional } from '../../kubernetes/optional-read.ts';
import { getBoundPvcKey, watchAttachedVolumes } from '../../kubernetes/volumes.ts';
import type { Node } from '../../model/node.ts';
import { formatKey, getObjectKey, getShortUid } from '../../model/object.ts';
import type { Pod } from '../../model/pod.ts';

const listPvcKeys = (pod: Pod) =>
  [...pod.pvcNames, ...pod.ephemeralPvcNames].map((name) => formatKey(pod.namespace, name));

export const listEvictedPvcs = (pods: Pod[]): EvictedPvc[] =>
  pods.flatMap((pod) => listPvcKeys(pod).map((key) => ({ key, pod: getObjectKey(pod), podUid: getShortUid(pod) })));

export type VolumeTracker = ReturnType<typeof createVolumeTracker>;

/** Follows the detach of the evicted pods' volumes. Other VolumeAttachments of the node are not the drain's concern. */
export function createVolumeTracker(client: Client, watches: WatchSet) {
  const watchVolumes = memoize((nodeName: string) =>
    readOptional(() => watchAttachedVolumes(watches.listAndWatch, nodeName)),
  );
  const getPvcKey = memoize((volumeName: string) => readOptional(() => getBoundPvcKey(client, volumeName)));
  let detaching: { volumeName: string; pvc: EvictedPvc }[] = [];

  return {
    /** The names of the PersistentVolumes that are still attached, and that no `skipped` pod uses. */
    async listDetachingVolumes(node: Node, skipped: PodDecision[]): Promise<string[]> {
      const usedKeys = new Set(skipped.flatMap(({ pod }) => (pod.containersStopped ? [] : listPvcKeys(pod))));
      const pvcs = node.drainState?.evictedPvcs?.filter(({ key }) => !usedKeys.has(key)) ?? [];
      const attachments = pvcs.length > 0 ? [...((await watchVolumes(node.name))?.values() ?? [])] : [];
      const pvcKeys = await Promise.all(attachments.map(({ name }) => getPvcKey(name)));
      detaching = attachments.flatMap(({ name: volumeName }, index) => {
        const pvc = pvcs.find(({ key }) => key === pvcKeys[index]);
        return pvc ? { volumeName, pvc } : [];
      });
      return detaching.map(({ volumeName }) => volumeName);
    },
    /** The impacts of completing the drain with the volumes that were last listed. */
    listRecords: (): PodRecord[] => detaching.map(({ pvc, volumeName }) => createVolumeRecord(pvc, volumeName)),
  };
}
