// The states of the nodes' instances as each AWS call found them. The account itself keeps only the latest state.

/** Returns a function that stops recording and returns a Map from node names to state changes, oldest first. */
export function recordInstanceStates({ aws, instanceNodes }) {
  const statesByNode = new Map();

  function recordChanges({ at }) {
    for (const [instanceId, node] of instanceNodes.nodeNames) {
      const { state, lifecycle, groupName } = aws.findInstance(instanceId) ?? {};
      const states = statesByNode.getOrInsert(node, []);
      const previous = states.at(-1);
      if (!previous || previous.state !== state || previous.lifecycle !== lifecycle)
        states.push({ at, state, lifecycle, groupName });
    }
  }

  const removeInterceptor = aws?.intercept(recordChanges);
  return () => {
    removeInterceptor?.();
    return statesByNode;
  };
}

/** The states of the instance of `node` from `start` to `end`. */
export const listInstanceStates = (statesByNode, node, start, end = start) =>
  (statesByNode.get(node) ?? []).filter(
    ({ at }, index, states) => at <= end && (states[index + 1]?.at ?? Infinity) > start,
  );
