import { isEqual } from 'es-toolkit';
import {
  DRAIN_STATE_ANNOTATION,
  DRAIN_STATE_LABEL,
  formatDrainState,
  LOAD_BALANCER_EXCLUSION_LABEL,
  type NodeDrainState,
  OUT_OF_SERVICE_TAINT,
  UPCOMING_DRAIN_TAINT,
} from '../api/node-annotation.ts';
import type { Node, Taint } from '../model/node.ts';

/** Without `drainState`, the node has no annotation, label or taint of Spillway's. */
export interface DesiredNodeState {
  drainState?: NodeDrainState;
  unschedulable: boolean;
}

const isSpillwayTaint = ({ key, value }: Taint) =>
  key === UPCOMING_DRAIN_TAINT.key || (key === OUT_OF_SERVICE_TAINT.key && value === OUT_OF_SERVICE_TAINT.value);

function getDesiredTaints(node: Node, state?: NodeDrainState): Taint[] {
  const isUpcoming = state?.outdated || state?.leases.some(({ phase }) => phase === 'upcoming');
  const required = [
    ...(isUpcoming ? [UPCOMING_DRAIN_TAINT] : []),
    ...(state?.ownsOutOfServiceTaint ? [OUT_OF_SERVICE_TAINT] : []),
  ];
  const kept = node.taints.filter((taint) => !isSpillwayTaint(taint) || required.some(({ key }) => key === taint.key));
  return [...kept, ...required.filter(({ key }) => !kept.some((taint) => taint.key === key))];
}

/** The merge patch that brings the node to the desired state, or undefined if it is already in that state. */
export function createNodePatch(node: Node, { drainState, unschedulable }: DesiredNodeState) {
  const taints = getDesiredTaints(node, drainState);
  const taintsChanged = !isEqual(taints, node.taints);
  // The JSON round trip drops undefined properties, which the stored state does not have.
  const stateChanged = !isEqual(drainState && JSON.parse(JSON.stringify(drainState)), node.drainState);
  if (!stateChanged && !taintsChanged && unschedulable === node.unschedulable) return undefined;
  const exclusionRemoval = node.drainState?.ownsExclusionLabel ? null : undefined;
  return {
    metadata: {
      // The patch replaces the whole taint list and the whole annotation, so it must fail after a concurrent update.
      uid: node.uid,
      resourceVersion: node.resourceVersion,
      labels: {
        [DRAIN_STATE_LABEL]: drainState ? 'true' : null,
        [LOAD_BALANCER_EXCLUSION_LABEL]: drainState?.ownsExclusionLabel ? 'true' : exclusionRemoval,
      },
      annotations: { [DRAIN_STATE_ANNOTATION]: drainState ? formatDrainState(drainState) : null },
    },
    spec: { unschedulable: unschedulable || null, taints: taintsChanged ? taints : undefined },
  };
}
