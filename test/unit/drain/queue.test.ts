import { expect, test } from 'vitest';
import { countNodesAhead, getEarliestWindow } from '../../../functions/drain/queue.ts';
import { createLease, createNode, MINUTE_MS, T0 } from '../factories.ts';

const createQueuedNode = (name, overrides) =>
  createNode(name, {
    drainState: { version: 1, leases: [createLease(name, { trigger: 'hook', phase: 'queued', ...overrides })] },
  });

test.each([
  ['queues behind nodes that are evicting', {}, [{ phase: 'moving' }, { phase: 'moving' }], T0, 2],
  ['queues behind earlier deadlines', {}, [{ deadline: T0 + MINUTE_MS }, { deadline: T0 + MINUTE_MS }], T0, 2],
  ['does not queue behind later deadlines', {}, [{ deadline: T0 + 60 * MINUTE_MS }, { phase: 'moving' }], T0, 0],
  [
    'does not queue behind stalled or drained nodes',
    {},
    [{ phase: 'stalled' }, { phase: 'drained' }, { phase: 'moving' }],
    T0,
    0,
  ],
  ['does not queue after a Spot interruption', { trigger: 'spot' }, [{ phase: 'moving' }, { phase: 'moving' }], T0, 0],
  ['does not queue after half of its timeout', {}, [{ phase: 'moving' }, { phase: 'moving' }], T0 + 15 * MINUTE_MS, 0],
])('with maxConcurrentDrains 2, a node %s', (_, overrides, others, now, expectedCount) => {
  const node = createQueuedNode('m', overrides);
  expect(
    countNodesAhead(
      node,
      node.drainState.leases[0],
      [node, ...others.map((other, index) => createQueuedNode(`n${index}`, other))],
      2,
      now,
    ),
  ).toBe(expectedCount);
});

test.each([
  ['is shortened by a Spot interruption', { trigger: 'spot', deadline: T0 + 2 * MINUTE_MS }, 2],
  ['is not shortened by a manual drain', { deadline: T0 + 2 * MINUTE_MS }, 30],
  ['is not shortened by a lease that expired before the drain started', { trigger: 'spot', deadline: T0 - 1 }, 30],
])('the deadline %s', (_, other, minutes) => {
  const shared = createNode('a', { drainState: { version: 1, leases: [createLease('other', other)] } });
  expect(getEarliestWindow(shared, createLease('own'), 'own').deadline).toBe(T0 + minutes * MINUTE_MS);
});
