import { CORDON_TAINT, type Node, type Taint } from '../model/node.ts';
import type { ResourceList } from '../model/object.ts';
import type { BoundPod } from '../model/scheduling.ts';

/** A node and the pods that are bound to it. */
export interface NodeInfo {
  node: Node;
  /** The taints that prevent scheduling. */
  taints: Taint[];
  pods: Set<BoundPod>;
  requested: ResourceList;
}

/** Includes the taints that the node controller adds shortly after a cordon or a change of the Ready condition. */
export function listSchedulingTaints({ taints, unschedulable, ready, unreachable }: Node): Taint[] {
  const conditionKey = `node.kubernetes.io/${unreachable ? 'unreachable' : 'not-ready'}`;
  return [
    ...taints.filter(({ effect }) => effect !== 'PreferNoSchedule'),
    ...(unschedulable ? [CORDON_TAINT] : []),
    ...(ready ? [] : [{ key: conditionKey, effect: 'NoSchedule' }]),
  ];
}

/** The pod's requests that are not zero, and its share of the node's pod count. */
export const listRequests = (pod: BoundPod) =>
  Object.entries({ ...pod.requests, pods: 1 }).filter(([, amount]) => amount > 0);

export function addRequests(total: ResourceList, pod: BoundPod, factor = 1): void {
  for (const [name, amount] of listRequests(pod)) total[name] = (total[name] ?? 0) + factor * amount;
}
