import { expect, test } from 'vitest';
import { requeue } from '../../../functions/drain/transitions.ts';
import { createDrain, MINUTE_MS, T0 } from '../factories.ts';

test('an overdue heartbeat does not shorten the requeue delay', () => {
  const drain = createDrain({ hook: { heartbeatTimeoutMs: 11 * MINUTE_MS, expiresAt: T0 + 11 * MINUTE_MS } });

  expect(requeue(drain, T0 + 10 * MINUTE_MS, 30_000).waitSeconds).toBe(30);
});
