import { expect, test } from 'vitest';
import { getLowerBoundMs, hasBlockedEvictions } from './lower-bound.ts';
import { generateWorkloads } from './workload-generator.ts';
import { createControllerSpec, NAMED_WORKLOADS } from './workloads.ts';

test('the named workloads have the documented lower bounds', () => {
  expect(Object.fromEntries(NAMED_WORKLOADS.map((workload) => [workload.name, getLowerBoundMs(workload)]))).toEqual({
    small: 1000,
    dense: 1000,
    budgeted: 7000,
    stateful: 9000,
    mixed: 6000,
    singleton: 4000,
  });
});

test('only small and dense have no blocked evictions', () => {
  const unblockedWorkloads = NAMED_WORKLOADS.filter((workload) => !hasBlockedEvictions(workload));
  expect(unblockedWorkloads.map(({ name }) => name)).toEqual(['small', 'dense']);
});

test.each([
  ['the last Ready replica waits for a replacement', { targetPodCount: 3 }, 4000],
  ['a percentage rounds up', { targetPodCount: 2, sparePodCount: 3, pdb: { maxUnavailable: '25%' } }, 1000],
  [
    'only surge makes progress when disruptionsAllowed is 0',
    { targetPodCount: 3, sparePodCount: 1, pdb: { maxUnavailable: 0 } },
    10_000,
  ],
  ['a StatefulSet cannot surge', { kind: 'StatefulSet', targetPodCount: 1, pdb: { minAvailable: 1 } }, Infinity],
])('%s', (_, spec, expectedMs) => {
  expect(getLowerBoundMs({ controllers: [createControllerSpec(spec)] })).toBe(expectedMs);
});

test('generated workloads depend only on the seed', async () => {
  expect(await generateWorkloads(10, 1)).toEqual(await generateWorkloads(10, 1));
  const [[first], [second]] = await Promise.all([generateWorkloads(1, 1), generateWorkloads(1, 2)]);
  expect(first.controllers).not.toEqual(second.controllers);
});

test('generated workloads have finite lower bounds', async () => {
  expect((await generateWorkloads(20, 3)).map(getLowerBoundMs).filter(Number.isFinite)).toHaveLength(20);
});
