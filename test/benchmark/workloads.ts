// A workload describes the pods on the node to drain, as a list of controller specs.
import { sumBy } from 'es-toolkit';

/**
 * Describes `count` identical controllers. Each has `targetPodCount` pods on the node to drain, `sparePodCount` on the
 * spare nodes, and its own PDB if `pdb` is set.
 */
export const createControllerSpec = (overrides) => ({
  kind: 'Deployment',
  namespace: 'default',
  count: 1,
  sparePodCount: 0,
  startMs: 3000,
  stopMs: 1000,
  ...overrides,
});

export const MAX_UNAVAILABLE_ONE = { maxUnavailable: 1 };

const createWorkload = (name, ...specs) => ({ name, controllers: specs.map(createControllerSpec) });

/** The speedup target applies to the geometric mean of these five. */
export const STANDARD_WORKLOADS = [
  createWorkload('small', { count: 5, targetPodCount: 2, sparePodCount: 1 }),
  createWorkload('dense', { count: 22, targetPodCount: 5, sparePodCount: 1 }),
  createWorkload('budgeted', { targetPodCount: 6, sparePodCount: 6, pdb: MAX_UNAVAILABLE_ONE }),
  createWorkload('stateful', { kind: 'StatefulSet', targetPodCount: 3, pdb: MAX_UNAVAILABLE_ONE }),
  createWorkload(
    'mixed',
    { count: 10, targetPodCount: 3, sparePodCount: 2, startMs: 2000 },
    ...[2000, 3000, 4000, 5000].map((startMs) => ({
      targetPodCount: 4,
      sparePodCount: 8,
      startMs,
      pdb: MAX_UNAVAILABLE_ONE,
    })),
    { kind: 'StatefulSet', targetPodCount: 2, sparePodCount: 1, pdb: MAX_UNAVAILABLE_ONE },
  ),
];

/** kubectl cannot drain `singleton`, so it has no speedup. */
export const NAMED_WORKLOADS = [
  ...STANDARD_WORKLOADS,
  createWorkload('singleton', { targetPodCount: 1, pdb: { minAvailable: 1 } }),
];

export const getWorkload = (name) => NAMED_WORKLOADS.find((workload) => workload.name === name);
export const countTargetPods = ({ controllers }) =>
  sumBy(controllers, ({ count, targetPodCount }) => count * targetPodCount);
export const countControllers = ({ controllers }) => sumBy(controllers, ({ count }) => count);
