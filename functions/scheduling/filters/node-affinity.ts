import { matchesNodeTerm, type Node } from '../../model/node.ts';
import type { Filter, PendingPod } from '../filter.ts';

export const matchesNodeAffinity = (pod: PendingPod, node: Node) =>
  pod.nodeSelectorTerms.some((term) => matchesNodeTerm(term, node));

export const filterNodeAffinity: Filter =
  (pod) =>
  ({ node }) =>
    matchesNodeAffinity(pod, node) ? undefined : { filter: 'NodeAffinity' };
