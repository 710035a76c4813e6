import { partition } from 'es-toolkit';
import { expect, test } from 'vitest';
import { resolvePolicy } from '../../../functions/api/policy.ts';
import { parseExecutionState, runWithMigration } from '../../../functions/api/state-migration.ts';
import { listKeys, readFixture } from '../format-v1.ts';

const EVENTS = [...readFixture('drain-events'), ...readFixture('rollout-events')];
const [STATE_EVENTS, FIRST_EVENTS] = partition(EVENTS, ({ event }) => event.input.version === 1);
const TASK_NAMES = {
  Resolve: 'ResolveRequest',
  Approve: 'CheckApproval',
  Cordon: 'Cordon',
  Evict: 'Evict',
  Check: 'CheckDeadline',
  Operate: 'RunNodeAction',
  Rejoin: 'WaitForNodeReady',
  Undo: 'RestoreNode',
  Complete: 'CompleteLifecycleAction',
  Scope: 'ParseRequest',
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
const V1_KEY =
  /^(stage|stageAt|off|awaited|lastPass|paged|release|tookOver|emptying|emptyingSince|peers|before|timer|endsAt|total|left|untouched|movedAt|shortAt|cut|askedWaves|failedSurges|told|lost|pace|alike|outlook|cursor|notable|homeless|after)$/;

const findEvent = (eventName) => EVENTS.find(({ name }) => name === eventName).event;

async function upgradeEvent(event) {
  const upgradedEvents = [];
  await runWithMigration(event, (upgraded) => upgradedEvents.push(upgraded));
  expect(upgradedEvents).toHaveLength(1);
  return upgradedEvents[0];
}

test('the fixtures have an event for every task of version 1', () => {
  const taskNames = Object.keys(TASK_NAMES).filter((name) => name !== 'Work' && name !== 'Rest');

  expect(new Set(EVENTS.map(({ event }) => event.task))).toEqual(new Set(taskNames));
});

test.each(STATE_EVENTS)('upgrades $name to version 2, and downgrades it without loss', async ({ event }) => {
  const { task, input } = await upgradeEvent(event);

  expect([task, input.version, input.nextState]).toEqual([TASK_NAMES[event.task], 2, TASK_NAMES[event.input.stage]]);
  // The child executions' inputs and outputs keep their documented keys.
  expect(listKeys({ ...input, batch: undefined, results: undefined }).filter((key) => V1_KEY.test(key))).toEqual([]);
  expect(Object.keys(resolvePolicy())).toEqual(expect.arrayContaining(Object.keys(input.policy)));
  expect(parseExecutionState(event.input)).toEqual(input);
  expect(await runWithMigration(event, (upgraded) => upgraded.input)).toEqual(event.input);
});

test.each(FIRST_EVENTS)('renames the task of $name, and downgrades the state that it returns', async ({ event }) => {
  const stored = findEvent(event.task === 'Scope' ? 'rollout-restart/Plan' : 'hook/Cordon').input;

  expect(await upgradeEvent(event)).toEqual({ task: TASK_NAMES[event.task], input: event.input });
  expect(await runWithMigration(event, () => parseExecutionState(stored))).toEqual(stored);
});

test('maps each value of a blocked drain to its version 2 key', () => {
  const stored = findEvent('hook/Check/blocked').input;
  const [blocker] = stored.progress.blockers;

  expect(parseExecutionState(stored)).toMatchObject({
    stateEnteredAt: stored.stageAt,
    policy: { timeoutMs: 1_800_000, surgeTimeoutMs: 180_000, loadBalancerDelayMs: 60_000, joinTimeoutMs: 900_000 },
    hook: { heartbeatTimeoutMs: stored.hook.timer, expiresAt: stored.hook.endsAt },
    progress: {
      totalPodCount: stored.progress.total,
      remainingPodCount: stored.progress.left,
      runningPodCount: stored.progress.untouched,
      lastProgressAt: stored.progress.movedAt,
      forcedPods: stored.progress.forced,
      impacts: stored.progress.lost,
      currentWait: { code: blocker.reason, severity: blocker.pace },
    },
  });
});

test.each([
  ['DrainNodes', 'Work'],
  ['WaitForEmptyGroup', 'Rest'],
])('returns the next state %s as %s, on which the old definition branches', async (nextState, stage) => {
  const result = await runWithMigration(findEvent('rollout-retire/Tally'), ({ input }) => ({ ...input, nextState }));

  expect(result).toMatchObject({ version: 1, stage });
});

test('returns a report unchanged', async () => {
  const { drainClean } = readFixture('reports');

  expect(await runWithMigration(findEvent('hook/Complete'), () => drainClean)).toBe(drainClean);
});

test('does not convert a version 2 event or its result', async () => {
  const event = await upgradeEvent(findEvent('hook/Evict'));

  expect(await runWithMigration(event, ({ input }) => input)).toBe(event.input);
  expect(parseExecutionState(event.input)).toBe(event.input);
});

test.each([null, 'text', {}, { version: 3 }])('does not parse %j as an execution state', (output) => {
  expect(parseExecutionState(output)).toBeUndefined();
});
