import { sortBy } from 'es-toolkit';
import { SECOND_MS } from '../api/duration.ts';
import { convertToMs, DEFAULTS } from '../api/policy.ts';
import { parseResumeToken } from '../api/resume-token.ts';
import type { Rollout, RolloutTarget } from '../api/rollout-state.ts';
import { ACTIONS } from '../drain/actions.ts';
import { isControlPlane, type Node } from '../model/node.ts';

type Request = Rollout['request'];

/** The concurrency limit of an inline Map state. */
const MAX_BATCH_SIZE = 40;
/** Sorts before every other partition, because an upgrade must reach the control plane first. */
const CONTROL_PLANE_PARTITION = '0';

const WORKER_PARTITION = '1';

/** With `byZone`, a node without a zone has a partition of its own too, so that a sort key shows its order. */
const getPartition = (node: Node, byZone = false) =>
  isControlPlane(node) ? CONTROL_PLANE_PARTITION : WORKER_PARTITION + (byZone ? (node.zone ?? '-') : '');

export const getSortKey = ([name, , , partition]: RolloutTarget) => `${partition}/${name}`;

const createTarget = (node: Node, byZone?: boolean): RolloutTarget => [
  node.name,
  node.uid,
  node.instanceId ?? null,
  getPartition(node, byZone),
];

/** The unfinished nodes, in an order that is the same for every run. A token is read in the order that produced it. */
export function orderTargets(nodes: Node[], { byZone, resume, action }: Request): RolloutTarget[] {
  const token = resume === undefined ? undefined : parseResumeToken(resume);
  const wasByZone = token !== undefined && token.firstSortKey.indexOf('/') > WORKER_PARTITION.length;
  const isFinished = (node: Node) =>
    token !== undefined &&
    (getSortKey(createTarget(node, wasByZone)) < token.firstSortKey ||
      token.finishedNames.includes(node.name) ||
      // A replacement node matches the same selector as the node that it replaced.
      (ACTIONS[action].terminatesInstance && node.createdAt > token.startedAt));
  const targets = nodes.filter((node) => !isFinished(node)).map((node) => createTarget(node, byZone || wasByZone));
  return sortBy(targets, [getSortKey]);
}

export function getBatchSize(
  { action, maxUnavailable = DEFAULTS.maxUnavailable }: Request,
  targetCount: number,
): number {
  if (!ACTIONS[action].drains) return MAX_BATCH_SIZE;
  const count =
    typeof maxUnavailable === 'number'
      ? maxUnavailable
      : Math.floor((Number.parseInt(maxUnavailable, 10) * targetCount) / 100);
  return Math.min(MAX_BATCH_SIZE, Math.max(1, count));
}

export const getPauseSeconds = ({ pause = DEFAULTS.pause }: Request) => convertToMs(pause) / SECOND_MS;

/** The batch that starts at `startIndex`. Control-plane nodes are drained one at a time. */
export function getBatch(targets: RolloutTarget[], startIndex: number, request: Request): RolloutTarget[] {
  const partition = targets[startIndex]?.[3];
  const size =
    partition === CONTROL_PLANE_PARTITION && ACTIONS[request.action].drains ? 1 : getBatchSize(request, targets.length);
  return targets.slice(startIndex, startIndex + size).filter((target) => target[3] === partition);
}
