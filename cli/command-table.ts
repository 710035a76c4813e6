/** The commands that run the rollout state machine, with their help text. */
export const ROLLOUT_COMMANDS = {
  plan: 'show what a drain would do, what would block it and how long it would take; changes nothing',
  drain: 'cordon nodes and evict their pods; the nodes stay cordoned',
  uncordon: 'make nodes schedulable, and remove every annotation, label, taint and surge that Spillway set',
  maintain: 'drain, run --exec COMMAND or wait for approval, wait for Ready, and restore the node',
  restart: 'drain, reboot through EC2, wait for a new boot ID and Ready, and restore the node',
  replace: "drain, terminate the instance, and wait for the group's new node to be Ready",
  retire: "suspend a group's scaling, cordon and drain all of its nodes, and scale it to zero",
};

/** The commands to a stack's running drains. */
export const OPERATOR_COMMANDS = {
  approve: 'approve the next step of a waiting maintain',
  cancel: 'abort a drain and restore its node, or stop a rollout',
  extend: "move a drain's deadline later",
  expire: "move a drain's deadline to now",
  release: 'complete the lifecycle action now, whether or not the node is drained',
};

/** Commands that do not exist, and for which the most similar command would be the wrong suggestion. */
export const UNSUPPORTED_COMMANDS = { cordon: 'use `kubectl cordon`, or `spillway drain`' };

export type RolloutCommandName = keyof typeof ROLLOUT_COMMANDS;
export type OperatorCommandName = keyof typeof OPERATOR_COMMANDS;
