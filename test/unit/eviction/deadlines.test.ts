import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { getWaitSeconds } from '../../../functions/drain/requeue-delay.ts';
import { getEvictionDeadlines, getForceDeleteTime } from '../../../functions/eviction/deadlines.ts';

test.each([
  ['the default timeout', 1800, 30, 0, 1750],
  ['a Spot interruption', 120, 30, 0, 78],
  ['a grace period above half of the timeout', 120, 300, 0, 60],
  ['a pod with two later pods in its PDB', 1800, 30, 2, 1630],
])('computes the force-delete time for %s', (_, timeoutSeconds, gracePeriodSeconds, laterPodCount, expected) => {
  expect(
    getForceDeleteTime(
      getEvictionDeadlines({ startedAt: 0, deadline: timeoutSeconds * 1000 }),
      gracePeriodSeconds,
      laterPodCount,
    ) / 1000,
  ).toBe(expected);
});

test('the force-delete time is between halfwayAt and evictionEndsAt, and no Wait state exceeds it', async () => {
  const property = fc.property(
    fc.integer({ min: 1000, max: 86_400_000 }),
    fc.nat(10_000),
    fc.nat(700),
    fc.nat(300_000),
    fc.double({ min: 0, max: 1, noNaN: true }),
    (deadline, gracePeriodSeconds, laterPodCount, delayMs, fraction) => {
      const deadlines = getEvictionDeadlines({ startedAt: 0, deadline });
      const forceDeleteAt = getForceDeleteTime(deadlines, gracePeriodSeconds, laterPodCount);
      expect(forceDeleteAt).toBeGreaterThanOrEqual(deadline / 2);
      expect(forceDeleteAt).toBeLessThan(deadlines.evictionEndsAt);
      const now = Math.floor(forceDeleteAt * fraction);
      expect(now + getWaitSeconds(delayMs, now, forceDeleteAt) * 1000).toBeLessThanOrEqual(forceDeleteAt);
    },
  );
  await fc.assert(property, { seed: 3 });
});

test.each([
  [1800, { halfwayAt: 900, podsStoppedAt: 1780, evictionEndsAt: 1797, notifyAt: 450, maxSilentStallMs: 300_000 }],
  [120, { halfwayAt: 60, podsStoppedAt: 108, evictionEndsAt: 117, notifyAt: 30, maxSilentStallMs: 30_000 }],
  [20, { halfwayAt: 10, podsStoppedAt: 18, evictionEndsAt: 19, notifyAt: 5, maxSilentStallMs: 5000 }],
])('derives the deadlines of a %i s window', (timeoutSeconds, { maxSilentStallMs, ...offsetsInSeconds }) => {
  const window = { startedAt: 7000, deadline: 7000 + timeoutSeconds * 1000 };
  const times = Object.entries(offsetsInSeconds).map(([key, seconds]) => [key, window.startedAt + seconds * 1000]);

  expect(getEvictionDeadlines(window)).toEqual({ ...window, ...Object.fromEntries(times), maxSilentStallMs });
});
