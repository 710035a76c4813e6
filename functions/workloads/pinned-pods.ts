import { formatKey } from '../model/object.ts';
import type { Pod } from '../model/pod.ts';
import type { Snapshot } from '../model/snapshot.ts';
import { requiresNode } from '../model/volume.ts';

/** Whether a hostname or a local volume ties the pod's replacement to the drained node. */
export const isPinnedToNode = ({ namespace, nodeSelectorTerms, pvcNames }: Pod, { node, volumes }: Snapshot) =>
  requiresNode(nodeSelectorTerms, node) ||
  pvcNames.some((name) => requiresNode(volumes.get(formatKey(namespace, name))?.topology?.nodeAffinityTerms, node));
