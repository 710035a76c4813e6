import { expect, test } from 'vitest';
import { resolvePolicy } from '../../../functions/api/policy.ts';
import {
  getTriggerBehavior,
  isAutomatic,
  isLaunchGate,
  isTerminating,
  TRIGGERS,
} from '../../../functions/drain/triggers.ts';
import { MINUTE_MS } from '../factories.ts';

test.each([
  ['isTerminating', isTerminating, ['hook', 'spot', 'down']],
  ['isAutomatic', isAutomatic, ['scheduled', 'hook', 'spot', 'down', 'launch']],
  ['isLaunchGate', isLaunchGate, ['launch']],
])('%s selects its triggers', (_, predicate, expected) => {
  expect(Object.keys(TRIGGERS).filter((trigger) => predicate({ trigger }))).toEqual(expected);
});

test.each(['rebalance', 'constructor'])('assumes that the unknown trigger %s terminates the instance', (trigger) => {
  expect(getTriggerBehavior({ trigger })).toMatchObject({ terminating: true, description: trigger });
});

test.each([
  ['hook', {}, 30],
  ['launch', { joinTimeout: '7m' }, 7],
  ['down', {}, 3],
  ['down', { timeout: '1m' }, 1],
])('the timeout of trigger %s with %j is %i minutes', (trigger, options, minutes) => {
  expect(TRIGGERS[trigger].getTimeoutMs(resolvePolicy(options))).toBe(minutes * MINUTE_MS);
});
