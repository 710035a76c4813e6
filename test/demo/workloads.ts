// The demo's cluster: an online shop, with the workload types that commonly block a drain.
import { buildDaemonSet, buildDeployment, buildPdb, buildStatefulSet } from '../testenv/kubernetes/manifests.ts';

export const NODE_NAMES = ['ip-10-0-3-17', 'ip-10-0-1-42', 'ip-10-0-2-8'];
export const NODE_CAPACITY = { memory: '16Gi' };

const [targetNode, secondNode, thirdNode] = NODE_NAMES;
const DEFAULTS = { namespace: 'shop', startMs: 2000, stopMs: 800, gracePeriodSeconds: 5 };
/** Only one such pod fits on a node, so a replacement is Pending until a node is added. */
const LARGE_POD_SPEC = {
  containers: [{ name: 'main', image: 'simulated', resources: { requests: { memory: '10Gi' } } }],
};

export const PLACEMENTS = [
  { manifest: buildDeployment('storefront', DEFAULTS), on: { [targetNode]: 6, [secondNode]: 3, [thirdNode]: 3 } },
  { manifest: buildDeployment('thumbnails', DEFAULTS), on: { [targetNode]: 5, [secondNode]: 2 } },
  { manifest: buildDeployment('checkout', DEFAULTS), on: { [targetNode]: 1 } },
  { manifest: buildStatefulSet('kafka', DEFAULTS), on: { [targetNode]: 2, [thirdNode]: 1 } },
  {
    manifest: buildDeployment('search', { ...DEFAULTS, podSpec: LARGE_POD_SPEC }),
    on: { [targetNode]: 1, [secondNode]: 1, [thirdNode]: 1 },
  },
  { manifest: buildStatefulSet('ledger', DEFAULTS), on: { [targetNode]: 1 } },
];

export const ADDITIONAL_MANIFESTS = [
  buildDaemonSet('logs', DEFAULTS),
  buildPdb('checkout', { ...DEFAULTS, minAvailable: 1 }),
  buildPdb('kafka', { ...DEFAULTS, maxUnavailable: 1 }),
  buildPdb('search', { ...DEFAULTS, minAvailable: 3 }),
  buildPdb('ledger', { ...DEFAULTS, minAvailable: 1 }),
];
