import type { V1PersistentVolume, V1PersistentVolumeClaim, V1VolumeAttachment } from '@kubernetes/client-node';
import { memoize } from 'es-toolkit';
import { matchesNodeTerm, NAME_FIELD, type Node } from '../model/node.ts';
import { formatKey } from '../model/object.ts';
import type { Pod } from '../model/pod.ts';
import type { Selector } from '../model/selector.ts';
import type { Volume, VolumeTopology } from '../model/volume.ts';
import type { Client } from './client.ts';
import { convertBoundVolume } from './converters.ts';
import { ignoreStatusCodes } from './errors.ts';
import type { Lister } from './list-watch.ts';
import { hasSchedulableNode } from './nodes.ts';
import { PERSISTENT_VOLUMES, PVCS, VOLUME_ATTACHMENTS } from './resources.ts';
import { convertNodeSelector } from './selector-converters.ts';
import { createTolerantConverter } from './tolerant-converter.ts';

const getPvc = (client: Client, namespace: string, name: string) =>
  client.get<V1PersistentVolumeClaim>({ ...PVCS, namespace, name }).catch(ignoreStatusCodes(404));

export const listBoundVolumes = (client: Client) => client.list(PERSISTENT_VOLUMES, convertBoundVolume);

const convertVolumeTopology = createTolerantConverter(
  ({ metadata, spec }: V1PersistentVolume): VolumeTopology | undefined => ({
    nodeAffinityTerms: spec?.nodeAffinity?.required && convertNodeSelector(spec.nodeAffinity.required),
    labels: metadata?.labels ?? {},
  }),
  () => undefined,
);

/** `topology` is undefined unless the claim is bound to a volume that can be read. */
export async function readVolumeTopology(client: Client, namespace: string, pvcName: string) {
  const pvc = await getPvc(client, namespace, pvcName);
  const name = pvc?.spec?.volumeName;
  const volume = name
    ? await client.get<V1PersistentVolume>({ ...PERSISTENT_VOLUMES, name }).catch(ignoreStatusCodes(403, 404))
    : undefined;
  return { pvc, topology: volume && convertVolumeTopology(volume) };
}

/** `remainsSchedulable` excludes uncordoned nodes that will be cordoned. The pod's own node is always excluded. */
export function createVolumeReader(client: Client, remainsSchedulable: (node: Node) => boolean) {
  const hasMatchingNode = memoize(
    ({ term, excludedName }: { term: Selector; excludedName?: string }) =>
      hasSchedulableNode(
        client,
        term.filter(({ key }) => key !== NAME_FIELD),
        (node) => node.name !== excludedName && remainsSchedulable(node) && matchesNodeTerm(term, node),
      ).catch(ignoreStatusCodes(403)),
    { getCacheKey: (query) => JSON.stringify(query) },
  );

  return async function readVolume({ namespace, nodeName }: Pod, pvcName: string): Promise<Volume> {
    const { pvc, topology } = await readVolumeTopology(client, namespace, pvcName);
    const terms = topology?.nodeAffinityTerms;
    const matches = await Promise.all((terms ?? []).map((term) => hasMatchingNode({ term, excludedName: nodeName })));
    return {
      singleWriter: !pvc?.spec?.accessModes?.some((mode) => mode.endsWith('Many')),
      unmountable: terms !== undefined && matches.every((match) => match === false),
      topology,
    };
  };
}

/** The node's status is not sufficient: a volume is removed from `volumesAttached` before its detach starts. */
export const watchAttachedVolumes = (lister: Lister, nodeName: string) =>
  lister(
    VOLUME_ATTACHMENTS,
    createTolerantConverter(({ metadata, spec }: V1VolumeAttachment) =>
      spec?.nodeName === nodeName && spec.source?.persistentVolumeName
        ? { uid: metadata?.uid ?? '', name: spec.source.persistentVolumeName }
        : undefined,
    ),
  );

/** `namespace/name` of the volume's PVC. The PVC of an ephemeral volume is deleted with its pod, but `claimRef` remains. */
export async function getBoundPvcKey(client: Client, name: string): Promise<string | undefined> {
  const volume = await client
    .get<V1PersistentVolume>({ ...PERSISTENT_VOLUMES, name })
    .catch(ignoreStatusCodes(403, 404));
  const claimRef = volume?.spec?.claimRef;
  return claimRef && formatKey(claimRef.namespace ?? '', claimRef.name ?? '');
}
