import type { Clock } from '../../api/clock.ts';
import type { Drain } from '../../api/drain-state.ts';
import type { Client } from '../../kubernetes/client.ts';
import { getNode, updateNode } from '../../kubernetes/nodes.ts';
import type { Node } from '../../model/node.ts';
import { TRIGGERS } from '../triggers.ts';
import { applyStateUpdate, findOwnLease, type StateUpdate } from './node-state-updates.ts';

export class DrainLeaseLostError extends Error {
  override readonly name = 'DrainLeaseLostError';
  /** Undefined if the node was deleted. */
  readonly node?: Node;

  constructor(node?: Node) {
    super(node ? 'the drain no longer has a lease on its node' : "the drain's node was deleted");
    this.node = node;
  }
}

/** The drain's node, as it was last patched or as the watch of `cordonedNodes` has shown it since. */
export function trackLeasedNode(client: Client, clock: Clock, cordonedNodes: Map<string, Node>, drain: Drain) {
  const { name = '', uid = '' } = drain.node;
  let lastWatched = cordonedNodes.get(uid);
  let latest = lastWatched;

  function verifyLease(node: Node | undefined): Node {
    if (!node || !findOwnLease(node, drain, clock.now())) throw new DrainLeaseLostError(node);
    latest = node;
    // The node controller takes most of a minute to set Ready=Unknown after an instance starts to stop.
    return TRIGGERS[drain.trigger].poweredDown
      ? { ...node, unreachable: true, instanceStopped: drain.instanceStopped }
      : node;
  }

  return {
    getLatest: () => latest,
    async readNode() {
      const watched = cordonedNodes.get(uid);
      if (watched !== lastWatched) latest = watched;
      lastWatched = watched;
      return verifyLease(latest ?? (await getNode(client, { name, uid })));
    },
    updateState: async (update: StateUpdate) =>
      verifyLease(
        await updateNode(client, latest ?? { name, uid }, (node) => applyStateUpdate(node, drain, clock.now(), update)),
      ),
  };
}
