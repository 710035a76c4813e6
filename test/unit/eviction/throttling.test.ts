import { expect, test } from 'vitest';
import { decide } from '../../../functions/eviction/decide.ts';
import { createDecisionContext, createPod, createSnapshot, MINUTE_MS, T0 } from '../factories.ts';

const FORCE_DELETE_AT = T0 + 30 * MINUTE_MS - 50_000;

/** The actions for two pods of one Deployment, after the eviction of the first was throttled. */
function decideAfterThrottling(retryAt, contextOverrides) {
  const rejection = { waitReason: { code: 'Throttled' }, retryAt };
  const attempts = new Map([['web-1', { action: 'evict', completed: true, updatedAt: T0, rejection }]]);
  const snapshot = createSnapshot([createPod('web-1'), createPod('web-2'), createPod('web-3', { nodeName: 'b' })]);
  const { podDecisions } = decide(snapshot, createDecisionContext({ attempts, ...contextOverrides }));
  return podDecisions.map(({ action }) => action);
}

test.each([
  [50, ['wait', 'evict']],
  [1, ['wait', 'wait']],
])('with a batchSize of %d, one throttled eviction leads to %j', (batchSize, expected) => {
  expect(decideAfterThrottling(T0 + 1000, { policy: { batchSize } })).toEqual(expected);
});

test.each([
  [1000, 'wait'],
  [0, 'evict'],
  [10_000, 'force-delete'],
])('at the force-delete time, a Retry-After that ends in %d ms leads to %s', (delayMs, expected) => {
  expect(decideAfterThrottling(FORCE_DELETE_AT + delayMs, { now: FORCE_DELETE_AT })[0]).toBe(expected);
});
