import { expect, test } from 'vitest';
import { getDeadlines } from '../../../functions/drain/deadlines.ts';
import { checkDeadline } from '../../../functions/drain/tasks/check-deadline.ts';
import { createDrain, MINUTE_MS, T0 } from '../factories.ts';

const createContext = (now, status) => ({ clock: { now: () => now }, getInstanceStatus: async () => status });

test('extend overrides shortTimeout', async () => {
  const now = T0 + 4 * MINUTE_MS;
  const drain = createDrain({ progress: { shortenedWindow: { startedAt: T0, deadline: T0 + 3 * MINUTE_MS } } });
  const window = { startedAt: T0, deadline: T0 + 60 * MINUTE_MS };

  const extended = await checkDeadline(drain, createContext(now, { window }));

  expect(extended).toMatchObject({ nextState: 'Evict', extended: true });
  expect(getDeadlines(extended, now)).toMatchObject(window);
  expect((await checkDeadline(drain, createContext(now, {}))).nextState).toBe('CompleteLifecycleAction');
});

test.each([
  ['running', 'CompleteLifecycleAction'],
  ['stopped', 'Evict'],
])('the drain of a stopped instance that is now %s continues with %s', async (powerState, expectedState) => {
  const drain = await checkDeadline(createDrain({ trigger: 'down' }), createContext(T0 + MINUTE_MS, { powerState }));

  expect(drain.nextState).toBe(expectedState);
});
