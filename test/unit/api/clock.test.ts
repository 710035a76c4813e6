import { expect, test } from 'vitest';
import { createServerClock } from '../../../functions/api/clock.ts';
import { T0 } from '../factories.ts';

test.each([
  ['agrees within the resolution of the Date header', -900, 10, 0],
  ['was stalled during the request', -5000, 5000, 0],
  ['is three minutes behind', 180_000, 10, 180_000],
  ['is three minutes ahead', -180_000, 10, -180_000],
])("the offset when this machine's clock %s", (_, differenceMs, requestMs, expectedOffsetMs) => {
  const clock = createServerClock({ now: () => T0 });

  clock.synchronize(T0 + differenceMs, requestMs);

  expect(clock.now() - T0).toBe(expectedOffsetMs);
});
