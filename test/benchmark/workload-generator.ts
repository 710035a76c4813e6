// Random workloads, which detect overfitting to the standard ones. The output is a function of the seed.
import * as fc from 'fast-check';
import { createControllerSpec, MAX_UNAVAILABLE_ONE } from './workloads.ts';

const createIntegerArbitrary = (min, max) => fc.integer({ min, max });
/** Milliseconds, in steps of 100. */
const createDurationArbitrary = (minSeconds, maxSeconds) =>
  createIntegerArbitrary(minSeconds * 10, maxSeconds * 10).map((tenths) => tenths * 100);
const createControllersArbitrary = (minLength, maxLength, fields) =>
  fc.array(
    fc
      .record({ targetPodCount: createIntegerArbitrary(1, 4), sparePodCount: createIntegerArbitrary(1, 4), ...fields })
      .map(createControllerSpec),
    { minLength, maxLength, size: 'max' },
  );
const concatArbitraries = (...arbitraries) => fc.tuple(...arbitraries).map((lists) => lists.flat());

const pdb = fc.constantFrom(MAX_UNAVAILABLE_ONE, { maxUnavailable: 2 }, { maxUnavailable: '25%' });
const namespace = createIntegerArbitrary(1, 8).map((teamNumber) => `team-${teamNumber}`);

const WORKLOAD_PROFILES = Object.entries({
  'many-small': createControllersArbitrary(30, 60, {
    targetPodCount: createIntegerArbitrary(1, 2),
    sparePodCount: createIntegerArbitrary(0, 2),
    startMs: createDurationArbitrary(1, 3),
  }),
  'many-budgets': createControllersArbitrary(10, 20, { pdb, startMs: createDurationArbitrary(1, 4) }),
  namespaces: concatArbitraries(
    createControllersArbitrary(10, 20, { namespace }),
    createControllersArbitrary(3, 6, { namespace, pdb }),
  ),
  'slow-starts': concatArbitraries(
    createControllersArbitrary(2, 4, {
      targetPodCount: createIntegerArbitrary(3, 6),
      sparePodCount: createIntegerArbitrary(6, 12),
      pdb,
      startMs: createDurationArbitrary(6, 12),
    }),
    createControllersArbitrary(4, 8, { startMs: createDurationArbitrary(6, 12) }),
  ),
  'uneven-stops': concatArbitraries(
    createControllersArbitrary(12, 24, { stopMs: createDurationArbitrary(0, 6) }),
    createControllersArbitrary(1, 2, {
      kind: fc.constant('StatefulSet'),
      targetPodCount: createIntegerArbitrary(1, 2),
      pdb: fc.constant(MAX_UNAVAILABLE_ONE),
      stopMs: createDurationArbitrary(0, 2),
    }),
  ),
});

export function generateWorkloads(count, seed) {
  return Array.fromAsync({ length: count }, async (_, index) => {
    const [profileName, arbitrary] = WORKLOAD_PROFILES[index % WORKLOAD_PROFILES.length];
    const samples = await fc.sample(arbitrary, { seed, numRuns: index + 1, unbiased: true });
    return { name: `${profileName}-${seed}.${index + 1}`, controllers: samples[index] };
  });
}
