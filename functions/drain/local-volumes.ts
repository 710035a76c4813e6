import { once, partition } from 'es-toolkit';
import pMap from 'p-map';
import type { Problem } from '../api/errors.ts';
import type { Action } from '../api/options.ts';
import type { Policy } from '../api/policy.ts';
import type { Client } from '../kubernetes/client.ts';
import { ignoreStatusCodes } from '../kubernetes/errors.ts';
import { listNodes } from '../kubernetes/nodes.ts';
import { listPodsOnNode } from '../kubernetes/pods.ts';
import { listBoundVolumes } from '../kubernetes/volumes.ts';
import { drainProblems } from '../messages/problems/drain.ts';
import type { Node } from '../model/node.ts';
import { isOnlyMatch, listSubzonalTerms, mayBeLocalTo, selectPersistentData } from '../model/volume.ts';
import { ACTIONS } from './actions.ts';

const LIST_CONCURRENCY = 10;

export const needsLocalVolumeCheck = (action: Action, policy: Policy) =>
  ACTIONS[action].terminatesInstance && !policy.deleteLocalVolumeData;

/** By node UID, why terminating the node's instance may delete data. A volume counts even if no pod mounts it. */
export async function findDataLossRisks(client: Client, nodes: Node[]): Promise<Map<string, Problem>> {
  const volumes = await listBoundVolumes(client).catch(ignoreStatusCodes(403));
  if (!volumes) return new Map(nodes.map(({ uid }) => [uid, drainProblems.LocalVolumesUnknown()]));
  const risks = new Map<string, Problem>();
  const listClusterNodes = once(() => listNodes(client));
  const checkNode = async (node: Node) => {
    const [candidates, otherVolumes] = partition(volumes, (volume) => mayBeLocalTo(volume, node));
    // Only the other nodes' labels show whether an opaque topology value is unique to this node.
    for (const volume of otherVolumes) {
      const terms = listSubzonalTerms(volume, node);
      if (terms.length > 0 && isOnlyMatch(terms, node, await listClusterNodes())) candidates.push(volume);
    }
    if (candidates.length === 0) return;
    const localVolumes = selectPersistentData(candidates, await listPodsOnNode(client, node.name));
    if (localVolumes.length > 0) risks.set(node.uid, drainProblems.LocalVolumeData(localVolumes));
  };
  await pMap(nodes, checkNode, { concurrency: LIST_CONCURRENCY });
  return risks;
}
