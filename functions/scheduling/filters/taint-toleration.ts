import { toleratesTaint } from '../../model/pod.ts';
import type { Filter, PendingPod } from '../filter.ts';
import type { NodeInfo } from '../node-info.ts';

export const findUntoleratedTaint = (pod: PendingPod, { taints }: NodeInfo) =>
  taints.find((taint) => !toleratesTaint(pod, taint));

export const filterTaintToleration: Filter = (pod) => (nodeInfo) => {
  const taint = findUntoleratedTaint(pod, nodeInfo);
  return taint && { filter: 'TaintToleration', taintKey: taint.key };
};
