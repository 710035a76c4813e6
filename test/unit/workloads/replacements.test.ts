import { expect, test } from 'vitest';
import { checkReplacements, explainBlockedOrdinal } from '../../../functions/workloads/replacements.ts';
import { createPod, T0 } from '../factories.ts';

const GROUP = { namespace: 'shop', key: 'app', value: 'web', podCount: 2 };
const bound = createPod('web-1');
const unbound = createPod('web-2', { nodeName: undefined });
const unschedulable = createPod('web-3', { nodeName: undefined, unschedulableMessage: 'full' });

test.each([
  ['does not exist yet', [bound, createPod('web-0', { deletionTimestamp: T0 })], false, undefined],
  ['is in another namespace', [bound, createPod('web-4', { namespace: 'other' })], false, undefined],
  ['awaits the scheduler', [bound, unbound], false, undefined],
  ['is bound', [bound, createPod('web-4')], true, undefined],
  ['is unschedulable', [bound, unschedulable], true, 'web-3'],
  ['is bound beside a pod that was unschedulable before', [bound, createPod('web-4'), unschedulable], true, undefined],
  ['awaits the scheduler beside such a pod', [bound, unbound, unschedulable], false, 'web-3'],
])('a replacement that %s', (_, pods, expectedSettled, expectedPodName) => {
  const { isSettled, unschedulablePod } = checkReplacements(GROUP, pods);

  expect([isSettled, unschedulablePod?.name]).toEqual([expectedSettled, expectedPodName]);
});

test.each([
  ['a failing lower ordinal', 'db-2', { containerFailure: 'CrashLoopBackOff' }, true],
  ['a starting lower ordinal', 'db-2', { scheduledAt: T0 }, false],
  ['a lower ordinal with no progress for the timeout', 'db-2', { scheduledAt: T0 - 10_000 }, true],
  ['a failing higher ordinal', 'db-11', { containerFailure: 'CrashLoopBackOff' }, false],
])('whether %s blocks the replacement of db-10', (_, name, overrides, expected) => {
  const sibling = createPod(name, { kind: 'StatefulSet', readyAt: undefined, ...overrides });

  expect(explainBlockedOrdinal('db-10', [sibling], T0, 10_000) !== undefined).toBe(expected);
});
