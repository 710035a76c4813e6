import type { Action } from '../api/options.ts';

export type NodeAction = 'wait-for-approval' | 'wait-for-event' | 'reboot' | 'terminate';

interface ActionBehavior {
  /** It cordons the node and evicts its pods. */
  drains: boolean;
  /** What RunNodeAction does with the drained node. */
  nodeAction?: NodeAction;
  /** The drained node is uncordoned again when it is Ready. */
  returnsToService: boolean;
  /** A rollout cordons all of its targets at the start, because none of them takes pods again. */
  cordonsAllTargets: boolean;
  /** It deletes the instance's disks. */
  terminatesInstance: boolean;
  /** It calls EC2 or Auto Scaling, and kills every pod that remains on the node. */
  changesInstance: boolean;
  /** It suspends the scaling of one Auto Scaling group, and finally scales it to zero. */
  retiresGroup: boolean;
  /** The drain state machine accepts it without a rollout. */
  runsStandalone: boolean;
}

const BASE: ActionBehavior = {
  drains: true,
  returnsToService: false,
  cordonsAllTargets: false,
  terminatesInstance: false,
  changesInstance: false,
  retiresGroup: false,
  runsStandalone: false,
};

/** Everything that differs between actions. */
export const ACTIONS: Record<Action, ActionBehavior> = {
  drain: { ...BASE, cordonsAllTargets: true, runsStandalone: true },
  uncordon: { ...BASE, drains: false, runsStandalone: true },
  maintain: { ...BASE, nodeAction: 'wait-for-approval', returnsToService: true },
  restart: { ...BASE, nodeAction: 'reboot', returnsToService: true, changesInstance: true },
  replace: { ...BASE, nodeAction: 'terminate', terminatesInstance: true, changesInstance: true },
  retire: { ...BASE, cordonsAllTargets: true, terminatesInstance: true, changesInstance: true, retiresGroup: true },
};
