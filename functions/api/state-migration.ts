import { invert, isPlainObject } from 'es-toolkit';
import type { Drain, DrainStateName } from './drain-state.ts';
import { createCodec, type KeyMap } from './key-map.ts';
import type { Policy } from './policy.ts';
import { BLOCKER_KEYS, PLAN_KEYS } from './reports.ts';
import type { Rollout, RolloutStateName } from './rollout-state.ts';

// Step Functions keeps a running execution on its old definition, which invokes the new functions with the task
// names and the state of format version 1. Results are converted back to version 1, because that definition branches
// on them, and because during a deployment or a rollback the next task may run in a function of the old release.

/** The payload of a Task state. */
export interface TaskEvent {
  task?: string;
  input?: unknown;
}

const STATE_NAMES: Record<string, DrainStateName | RolloutStateName> = {
  Approve: 'CheckApproval',
  Cordon: 'Cordon',
  Evict: 'Evict',
  Operate: 'RunNodeAction',
  Rejoin: 'WaitForNodeReady',
  Undo: 'RestoreNode',
  Complete: 'CompleteLifecycleAction',
  Locate: 'DescribeGroup',
  Plan: 'PlanRollout',
  Vet: 'RunPreflightChecks',
  Freeze: 'SuspendScaling',
  Reserve: 'ReserveNodes',
  Tally: 'SelectNextNodes',
  Work: 'DrainNodes',
  Settle: 'ScaleGroupToZero',
  Rest: 'WaitForEmptyGroup',
  Unreserve: 'ReleaseNodes',
  Report: 'ReportResult',
};
/** The version 1 definition cannot verify nodes, and continues with the state that follows. */
const V1_STATE_NAMES: Record<string, string> = { ...invert(STATE_NAMES), VerifyNodes: 'Settle' };

/** The first tasks take the execution's input, which has no version. */
const FIRST_TASK_NAMES = new Map([
  ['Resolve', 'ResolveRequest'],
  ['Scope', 'ParseRequest'],
]);
const TASK_NAMES = new Map([...Object.entries(STATE_NAMES), ['Check', 'CheckDeadline']]);

const POLICY_KEYS: KeyMap<Policy> = {
  timeoutMs: 'timeout',
  surgeTimeoutMs: 'surgeTimeout',
  loadBalancerDelayMs: 'loadBalancerDelay',
  joinTimeoutMs: 'joinTimeout',
  shortTimeoutMs: 'shortTimeout',
  maintenanceLeadMs: 'maintenanceLead',
  gracePeriodSeconds: 'gracePeriod',
  skipWaitForDeleteTimeoutSeconds: 'skipWaitForDeleteTimeout',
};

const drainCodec = createCodec<Drain>({
  rolloutId: 'parent',
  policy: ['policy', POLICY_KEYS],
  node: ['node', { tookOverLease: 'tookOver' }],
  group: ['group', { scalingToZero: 'emptying', terminatingInstanceIds: 'peers', previousInstanceIds: 'before' }],
  hook: ['hook', { heartbeatTimeoutMs: 'timer', expiresAt: 'endsAt' }],
  instanceStopped: 'off',
  awaitedInstanceIds: 'awaited',
  needsFinalPass: 'lastPass',
  nextState: 'stage',
  stateEnteredAt: 'stageAt',
  notified: 'paged',
  restoreMode: 'release',
  progress: [
    'progress',
    {
      totalPodCount: 'total',
      remainingPodCount: 'left',
      runningPodCount: 'untouched',
      lastProgressAt: 'movedAt',
      shortTimeoutStartedAt: 'shortAt',
      shortenedWindow: 'cut',
      attemptedGroupCount: 'askedWaves',
      failedSurgeKeys: 'failedSurges',
      recordedEventKeys: 'told',
      blockers: ['blockers', BLOCKER_KEYS],
      forcedPods: 'forced',
      impacts: 'lost',
    },
  ],
});

const rolloutCodec = createCodec<Rollout>({
  policy: ['policy', POLICY_KEYS],
  nextState: 'stage',
  group: ['group', { scaledToZeroAt: 'emptyingSince' }],
  nextTargetIndex: 'cursor',
  problemNodes: 'notable',
  plan: ['plan', PLAN_KEYS],
  resumeToken: 'resume',
});

const hasVersion = (value: unknown, version: number): value is Record<string, unknown> =>
  isPlainObject(value) && value.version === version;

function upgradeState(stored: Record<string, unknown>): Drain | Rollout {
  const renamed = { ...stored, version: 2, stage: STATE_NAMES[String(stored.stage)] };
  if ('targets' in stored) return rolloutCodec.decode(renamed);
  const drain = drainCodec.decode(renamed);
  // Version 1 stores the current wait only as the first blocker.
  const [blocker] = drain.progress.blockers;
  const currentWait = blocker && { code: blocker.reason, severity: blocker.severity };
  return { ...drain, progress: { ...drain.progress, currentWait } };
}

function downgradeState(state: Drain | Rollout): Record<string, unknown> {
  const stored =
    'targets' in state
      ? rolloutCodec.encode(state)
      : drainCodec.encode({ ...state, progress: { ...state.progress, currentWait: undefined } });
  return { ...stored, version: 1, stage: V1_STATE_NAMES[state.nextState] };
}

/** Reads a state's output from an execution history. Undefined if it is not a drain or a rollout. */
export function parseExecutionState(output: unknown): Drain | Rollout | undefined {
  if (hasVersion(output, 1)) return upgradeState(output);
  return hasVersion(output, 2) ? (output as unknown as Drain | Rollout) : undefined;
}

/** Calls `runTask` with `event` in the current format, and returns its result in the format of `event`. */
export async function runWithMigration(event: TaskEvent, runTask: (event: TaskEvent) => unknown): Promise<unknown> {
  const { task = '', input } = event;
  let upgraded: TaskEvent;
  if (FIRST_TASK_NAMES.has(task)) upgraded = { task: FIRST_TASK_NAMES.get(task), input };
  else if (hasVersion(input, 1)) upgraded = { task: TASK_NAMES.get(task) ?? task, input: upgradeState(input) };
  else return runTask(event);

  const result = await runTask(upgraded);
  // Reports have no version, and are the same in both formats.
  return hasVersion(result, 2) ? downgradeState(result as unknown as Drain | Rollout) : result;
}
