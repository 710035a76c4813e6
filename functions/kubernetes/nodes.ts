import type { V1Node } from '@kubernetes/client-node';
import { uniq } from 'es-toolkit';
import pMap from 'p-map';
import type { NodeReference } from '../api/drain-state.ts';
import { DRAIN_STATE_LABEL } from '../api/node-annotation.ts';
import { acceptsWorkloads, type Node } from '../model/node.ts';
import type { ObjectIdentity } from '../model/object.ts';
import { formatSelector, type Selector } from '../model/selector.ts';
import type { Client } from './client.ts';
import { convertNode, parseProviderId } from './converters.ts';
import { hasStatusCode, ignoreStatusCodes } from './errors.ts';
import { createNodePatch, type DesiredNodeState } from './node-patch.ts';
import { NODES, selectNodesByCordon } from './resources.ts';

export const NODE_UPDATE_CONCURRENCY = 20;
const MAX_CONFLICT_COUNT = 8;
/** A search for any matching node nearly always ends on the first page. */
const SEARCH_PAGE_SIZE = 50;

/** Resolves to undefined if the node does not exist, or if `name` now belongs to a node with another UID. */
export async function getNode(
  client: Client,
  { name, uid }: { name: string; uid?: string },
): Promise<Node | undefined> {
  const item = await client.get<V1Node>({ ...NODES, name }).catch(ignoreStatusCodes(404));
  return item && (!uid || item.metadata?.uid === uid) ? convertNode(item) : undefined;
}

/** There is no field selector for `spec.providerID`, so the conventional node names are tried before a full list. */
async function findNodeByInstance(client: Client, instanceId: string, dnsName?: string): Promise<Node | undefined> {
  const candidates = await Promise.all(
    [dnsName, instanceId].map(async (name) => (name ? getNode(client, { name }) : undefined)),
  );
  const match = candidates.find((node) => node?.instanceId === instanceId);
  if (match) return match;
  const item = await client.find<V1Node>(NODES, ({ spec }) => parseProviderId(spec?.providerID) === instanceId);
  return item && convertNode(item);
}

/** Uses the strongest identity that is known: the UID, then the instance ID, then the name. */
export const findNode = (client: Client, { name = '', uid, instanceId, dnsName }: NodeReference) =>
  instanceId && !uid ? findNodeByInstance(client, instanceId, dnsName) : getNode(client, { name, uid });

export const listNodes = (client: Client, labelSelector?: string, predicate: (node: Node) => boolean = () => true) =>
  client.list({ ...NODES, query: { labelSelector } }, (item: V1Node) => [convertNode(item)].find(predicate));

/** The nodes of `references` that exist. It needs no permission to list nodes if they have names. */
export async function findNodes(client: Client, references: NodeReference[]): Promise<Node[]> {
  const nodes = await pMap(references, (reference) => findNode(client, reference), {
    concurrency: NODE_UPDATE_CONCURRENCY,
  });
  return nodes.flatMap((node) => node ?? []);
}

/** Without the permission to list nodes, it gets those of `fallbackNames`. */
export const listNodesWithDrainState = (client: Client, fallbackNames?: string[]) =>
  listNodes(client, DRAIN_STATE_LABEL).catch(async (error: unknown) => {
    if (!fallbackNames || !hasStatusCode(error, 403)) throw error;
    const nodes = await findNodes(
      client,
      uniq(fallbackNames).map((name) => ({ name })),
    );
    return nodes.filter(({ labels }) => DRAIN_STATE_LABEL in labels);
  });

export async function listNodesByInstance(client: Client, instanceIds: string[] = []): Promise<Node[]> {
  const ids = new Set(instanceIds);
  return ids.size === 0 ? [] : listNodes(client, undefined, ({ instanceId = '' }) => ids.has(instanceId));
}

/** Whether any uncordoned node matches `selector` and `predicate`. */
export async function hasSchedulableNode(client: Client, selector: Selector = [], predicate = acceptsWorkloads) {
  const ref = selectNodesByCordon(false, formatSelector(selector));
  return (await client.find<V1Node>(ref, (item) => predicate(convertNode(item)), SEARCH_PAGE_SIZE)) !== undefined;
}

/** Patches the node, and calls `getDesiredState` again after each conflict. Resolves to undefined if it was deleted. */
export async function updateNode(
  client: Client,
  target: Node | ObjectIdentity,
  getDesiredState: (node: Node) => DesiredNodeState | undefined,
): Promise<Node | undefined> {
  let node = 'resourceVersion' in target ? target : await getNode(client, target);
  for (let conflictCount = 0; node; conflictCount += 1) {
    const desired = getDesiredState(node);
    const patch = desired && createNodePatch(node, desired);
    if (!patch) return node;
    try {
      return convertNode(await client.patch<V1Node>({ ...NODES, name: node.name }, patch));
    } catch (error) {
      if (!hasStatusCode(error, 404, 409) || conflictCount === MAX_CONFLICT_COUNT) throw error;
      node = await getNode(client, target);
    }
  }
  return undefined;
}
