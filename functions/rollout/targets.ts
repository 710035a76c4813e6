import type { V1Node } from '@kubernetes/client-node';
import { uniqBy } from 'es-toolkit';
import { InvalidInputError } from '../api/errors.ts';
import { parseNodeTarget } from '../api/options.ts';
import type { Rollout } from '../api/rollout-state.ts';
import { findSuggestion } from '../api/validation.ts';
import type { Client } from '../kubernetes/client.ts';
import { hasStatusCode, ignoreStatusCodes } from '../kubernetes/errors.ts';
import { findNodes, listNodes, listNodesByInstance } from '../kubernetes/nodes.ts';
import { NODES, selectPodsOnNode } from '../kubernetes/resources.ts';
import { drainProblems } from '../messages/problems/drain.ts';
import { groupProblems, requestProblems } from '../messages/problems/rollout.ts';
import type { Node } from '../model/node.ts';

const NODE_GROUP_LABELS = [
  'eks.amazonaws.com/nodegroup',
  'alpha.eksctl.io/nodegroup-name',
  'kops.k8s.io/instancegroup',
];
/** Above this number of targets, one list of all nodes is cheaper than a lookup of each. */
const MAX_LOOKUP_COUNT = 10;

export async function selectByName(client: Client, texts: string[], allowsMissing: boolean): Promise<Node[]> {
  const targets = texts.map(parseNodeTarget);
  const identifiers = new Set(targets.map(({ name, instanceId }) => name ?? instanceId ?? ''));
  const isRequested = ({ name, instanceId }: Node) =>
    identifiers.has(name) || (instanceId !== undefined && identifiers.has(instanceId));
  const listedNodes =
    targets.length > MAX_LOOKUP_COUNT
      ? await listNodes(client, undefined, isRequested).catch(ignoreStatusCodes(403))
      : undefined;
  const nodes = listedNodes ?? (await findNodes(client, targets));
  const missing = [...identifiers.difference(new Set(nodes.flatMap(({ name, instanceId }) => [name, instanceId])))];
  if (missing.length === 0 || allowsMissing) return uniqBy(nodes, ({ uid }) => uid);
  const allNames =
    (await client.list(NODES, (node: V1Node) => node.metadata?.name).catch(ignoreStatusCodes(403))) ?? [];
  throw new InvalidInputError(drainProblems.NodeNotFound(missing, findSuggestion(missing[0] ?? '', allNames)));
}

/** For `catch`: only the API server validates the whole selector syntax. */
const convertSelectorError = (selector: string) => (error: unknown) => {
  if (!hasStatusCode(error, 400)) throw error;
  throw new InvalidInputError(requestProblems.InvalidSelector(selector, error.response?.message));
};

async function selectBySelector(client: Client, selector: string): Promise<Node[]> {
  const nodes = await listNodes(client, selector).catch(convertSelectorError(selector));
  if (nodes.length === 0) throw new InvalidInputError(requestProblems.NoMatchingNodes(selector));
  return nodes;
}

/** The nodes that the request selects. Undefined if it names a group that must be looked up in AWS first. */
export async function selectTargetNodes(client: Client, { request, group }: Rollout): Promise<Node[] | undefined> {
  const { podSelector } = request;
  if (podSelector)
    await client.find(selectPodsOnNode('none', podSelector), () => true).catch(convertSelectorError(podSelector));
  if (request.nodes) return selectByName(client, request.nodes, request.resume !== undefined);
  if (request.selector) return selectBySelector(client, request.selector);
  if (!request.group) return listNodes(client);
  if (!group) {
    const labeledNodes = await listNodes(client, undefined, ({ labels }) =>
      NODE_GROUP_LABELS.some((key) => labels[key] === request.group),
    );
    return labeledNodes.length > 0 ? labeledNodes : undefined;
  }
  const nodes = await listNodesByInstance(client, group.instanceIds);
  if (nodes.length === 0 && !group.wasScaledToZero)
    throw new InvalidInputError(groupProblems.GroupWithoutNodes(group.name));
  return nodes;
}
