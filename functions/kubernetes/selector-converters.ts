import type { V1LabelSelector, V1NodeSelector } from '@kubernetes/client-node';
import { createSelector, type Selector } from '../model/selector.ts';

export const convertLabelSelector = (selector?: V1LabelSelector): Selector => [
  ...createSelector(selector?.matchLabels),
  ...(selector?.matchExpressions ?? []),
];

/** A node must match one of the results. An absent selector matches every node, and an empty term matches none. */
export const convertNodeSelector = (selector?: V1NodeSelector): Selector[] =>
  selector?.nodeSelectorTerms
    ?.map((term) => [...(term.matchExpressions ?? []), ...(term.matchFields ?? [])])
    .filter((term) => term.length > 0) ?? [[]];
