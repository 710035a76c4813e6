import { expect, test } from 'vitest';
import { describeDeadline, getDeadlines } from '../../../functions/drain/deadlines.ts';
import { createDrain, MINUTE_MS, T0 } from '../factories.ts';

const getTime = (minutes) => T0 + minutes * MINUTE_MS;

test.each([
  ['manual', 'drain', 'Cordon', getTime(30) - 3000],
  ['hook', 'drain', 'Evict', getTime(30) - 3000],
  ['launch', 'drain', 'WaitForNodeReady', getTime(30) - 3000],
  ['manual', 'maintain', 'CheckApproval', getTime(5 + 24 * 60)],
  ['manual', 'maintain', 'RunNodeAction', getTime(5 + 24 * 60)],
  ['manual', 'restart', 'RunNodeAction', getTime(5 + 15)],
  ['manual', 'restart', 'WaitForNodeReady', getTime(5 + 15)],
  ['manual', 'drain', 'RestoreNode', getTime(5 + 1)],
])('computes stateEndsAt for trigger %s and action %s in %s', (trigger, action, nextState, expected) => {
  const drain = createDrain({ trigger, action, nextState, stateEnteredAt: getTime(5) });

  expect(getDeadlines(drain, getTime(5))).toMatchObject({ stateEndsAt: expected, nextCheckAt: expected });
});

test.each([
  [3, 3],
  [60, 30],
])('a shortenedWindow of %i minutes in a window of 30 gives a deadline of %i', (minutes, expectedMinutes) => {
  const drain = createDrain({ progress: { shortenedWindow: { startedAt: T0, deadline: getTime(minutes) } } });

  expect(getDeadlines(drain, T0).deadline).toBe(getTime(expectedMinutes));
});

test.each([
  ['at the end of the state if the lifecycle action outlasts the deadline', 31, 0, getTime(30) - 3000],
  ['with a quarter of HeartbeatTimeout remaining', 16, 0, getTime(12)],
  ['after a sixteenth of HeartbeatTimeout if the heartbeat is overdue', 16, 13, getTime(14)],
])('schedules the next check %s', (_, timeoutMinutes, nowMinutes, expected) => {
  const hook = { heartbeatTimeoutMs: timeoutMinutes * MINUTE_MS, expiresAt: getTime(timeoutMinutes) };

  expect(getDeadlines(createDrain({ hook }), getTime(nowMinutes)).nextCheckAt).toBe(expected);
});

test.each([
  [{ trigger: 'hook' }, 'at 03:30:00 UTC the instance terminates'],
  [{ trigger: 'launch', nextState: 'WaitForNodeReady' }, 'at 03:29:57 UTC the instance is abandoned'],
  [
    { trigger: 'manual', policy: { onDeadline: 'abort' } },
    'at 03:30:00 UTC the drain is aborted and the node is restored',
  ],
  [{ trigger: 'manual', nextState: 'WaitForNodeReady' }, 'at 03:15:00 UTC Spillway stops waiting'],
])('describes the deadline of %j', (overrides, expected) => {
  expect(describeDeadline(createDrain(overrides), T0)).toBe(expected);
});
