import { CORDON_TAINT } from '../../model/node.ts';
import { toleratesTaint } from '../../model/pod.ts';
import type { Filter } from '../filter.ts';

export const filterNodeUnschedulable: Filter = (pod) =>
  toleratesTaint(pod, CORDON_TAINT)
    ? undefined
    : ({ node }) => (node.unschedulable ? { filter: 'NodeUnschedulable' } : undefined);
