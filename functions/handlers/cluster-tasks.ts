import { cordon } from '../drain/tasks/cordon.ts';
import { evict } from '../drain/tasks/evict.ts';
import { restoreNode } from '../drain/tasks/restore-node.ts';
import { waitForNodeReady } from '../drain/tasks/wait-for-node-ready.ts';
import { planRollout } from '../rollout/tasks/plan-rollout.ts';
import { releaseNodes } from '../rollout/tasks/release-nodes.ts';
import { reserveNodes } from '../rollout/tasks/reserve-nodes.ts';
import { verifyNodes } from '../rollout/tasks/verify-nodes.ts';

/** The state machines' tasks that call Kubernetes. */
export const CLUSTER_TASKS = {
  Cordon: cordon,
  Evict: evict,
  WaitForNodeReady: waitForNodeReady,
  RestoreNode: restoreNode,
  PlanRollout: planRollout,
  ReserveNodes: reserveNodes,
  VerifyNodes: verifyNodes,
  ReleaseNodes: releaseNodes,
};
