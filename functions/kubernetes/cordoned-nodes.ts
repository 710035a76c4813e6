import type { Node } from '../model/node.ts';
import type { Client } from './client.ts';
import { convertNode } from './converters.ts';
import { hasStatusCode, isServerError } from './errors.ts';
import type { WatchSet } from './list-watch.ts';
import { getNode } from './nodes.ts';
import { selectNodesByCordon } from './resources.ts';

export interface CordonedNodes {
  /** By UID, kept up to date. */
  cordonedNodes: Map<string, Node>;
  /** Set if the nodes could not be listed. It adds the node to `cordonedNodes` if it is cordoned. */
  readNode?: (name: string) => Promise<void>;
}

async function pollNodesByName(client: Client, watches: WatchSet, ownName: string): Promise<CordonedNodes> {
  const cordonedNodes = new Map<string, Node>();
  const polledNames = new Set<string>();

  /** Resolves to whether the node has changed. */
  async function refreshNode(name: string): Promise<boolean> {
    const node = await getNode(client, { name });
    const current = node?.unschedulable ? node : undefined;
    const previous = cordonedNodes.values().find((each) => each.name === name);
    if (current?.resourceVersion === previous?.resourceVersion) return false;
    if (previous) cordonedNodes.delete(previous.uid);
    if (current) cordonedNodes.set(current.uid, current);
    return true;
  }

  async function readNode(name: string) {
    if (polledNames.has(name)) return;
    const isCordoned = await refreshNode(name);
    if (!isCordoned && name !== ownName) return;
    polledNames.add(name);
    watches.startPolling(() => refreshNode(name), name === ownName);
  }

  await readNode(ownName);
  return { cordonedNodes, readNode };
}

/** Watches the cordoned nodes. If the list is forbidden, or with `toleratesServerError` fails, it gets nodes by name. */
export async function watchCordonedNodes(
  client: Client,
  watches: WatchSet,
  ownName: string,
  toleratesServerError: boolean,
): Promise<CordonedNodes> {
  try {
    return { cordonedNodes: await watches.listAndWatch(selectNodesByCordon(true), convertNode) };
  } catch (error) {
    if (!hasStatusCode(error, 403) && !(toleratesServerError && isServerError(error))) throw error;
    return pollNodesByName(client, watches, ownName);
  }
}

/** The `readNode` of a snapshot reader that does not watch. `cordonedNodes` is keyed by name. */
export const createNodeReader = (client: Client, cordonedNodes: Map<string, Node>) => async (name: string) => {
  const node = await getNode(client, { name });
  if (node?.unschedulable) cordonedNodes.set(name, node);
};
