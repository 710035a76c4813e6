import type { Filter } from '../filter.ts';
import { addRequests, listRequests } from '../node-info.ts';

/** Absorbs floating-point error in sums of fractional cores. The scheduler's smallest unit is one millicore. */
const TOLERANCE = 1e-6;

/** A terminating pod keeps its resources until it is deleted. A request of zero fits even an overcommitted node. */
export const filterNodeResourcesFit: Filter = (pod) => {
  const requests = listRequests(pod);
  return ({ node, requested }, victims) => {
    const remaining = victims.length > 0 ? { ...requested } : requested;
    for (const victim of victims) addRequests(remaining, victim, -1);
    const insufficient = requests.filter(
      ([name, amount]) => amount > (node.allocatable[name] ?? 0) - (remaining[name] ?? 0) + TOLERANCE,
    );
    return insufficient.length > 0
      ? { filter: 'NodeResourcesFit', resources: insufficient.map(([name]) => name) }
      : undefined;
  };
};
