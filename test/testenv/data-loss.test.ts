import { expect, test } from 'vitest';
import { checkNoDataLoss } from './data-loss.ts';
import { buildVolume } from './kubernetes/manifests.ts';
import { buildScenario, getInstanceId } from './scenario-builder.ts';

const SAFE_TO_EVICT = 'cluster-autoscaler.kubernetes.io/safe-to-evict';
const emptyDirs = [
  { name: 'cache', emptyDir: {} },
  { name: 'spool', emptyDir: {} },
];
const evicted = { name: 'web-1', volumes: emptyDirs, removedAt: 5000, stoppedAt: 5500 };
const annotatePod = (suffix, value) => [{ ...evicted, annotations: { [SAFE_TO_EVICT + suffix]: value } }];

const terminateCall = {
  action: 'TerminateInstanceInAutoScalingGroup',
  input: { InstanceId: getInstanceId('a') },
  at: 9500,
};
const scaleToZeroCall = {
  action: 'UpdateAutoScalingGroup',
  input: { AutoScalingGroupName: 'workers', DesiredCapacity: '0' },
  at: 9500,
};
const replaceRun = { runs: [{ command: 'replace a' }], calls: [terminateCall] };

function buildVolumes(localNode, spec?, phase = 'Bound') {
  const [volume] = buildVolume('data', { localNode });
  return [{ ...volume, spec: { ...volume.spec, ...spec }, status: { phase } }];
}
const csiSource = { local: undefined, csi: {} };
const zoneAffinity = {
  required: { nodeSelectorTerms: [{ matchExpressions: [{ key: 'csi.example/zone', operator: 'In', values: ['a'] }] }] },
};

const countViolations = (scenario) => [...checkNoDataLoss(buildScenario(scenario))].length;

test.each([
  ['no consent', { runs: [{}] }, 1],
  ['the flag', { runs: [{ command: 'drain a --delete-emptydir-data' }] }, 0],
  ['the flag set to false', { runs: [{ command: 'drain a --delete-emptydir-data=false' }] }, 1],
  ['safe-to-evict', { runs: [{}], pods: annotatePod('', 'true') }, 0],
  ['a list of every volume', { runs: [{}], pods: annotatePod('-local-volumes', 'cache, spool') }, 0],
  ['a list that omits a volume', { runs: [{}], pods: annotatePod('-local-volumes', 'cache') }, 1],
  ['a completed pod', { runs: [{}], pods: [{ ...evicted, finishedAt: 1000 }] }, 0],
  ['a manual execution', { executions: [{}] }, 1],
  ['the policy key', { executions: [{}], policy: { deleteEmptydirData: true } }, 0],
  [
    'an input that withdraws the policy key',
    { executions: [{ input: { deleteEmptydirData: false } }], policy: { deleteEmptydirData: true } },
    1,
  ],
  ['a scheduled event', { executions: [{ trigger: 'scheduled' }] }, 1],
  ['a lifecycle hook', { executions: [{ trigger: 'hook' }] }, 0],
  [
    'a termination under a skipped pod',
    { ...replaceRun, pods: [{ name: 'web-1', volumes: emptyDirs, labels: { 'spillway/drain': 'skip' } }] },
    1,
  ],
])('emptyDir data with %s', (_, scenario, expectedCount) => {
  expect(countViolations({ pods: [evicted], ...scenario })).toBe(expectedCount);
});

test.each([
  ['replace', replaceRun, 1],
  ['retire', { runs: [{ command: 'retire a' }], calls: [scaleToZeroCall] }, 1],
  ['a scheduled retirement', { calls: [terminateCall] }, 1],
  ['the flag', { ...replaceRun, runs: [{ command: 'replace a --delete-local-volume-data' }] }, 0],
  ["another user's termination", { calls: [{ ...terminateCall, functionName: undefined }] }, 0],
  ['a CSI volume of the node', { ...replaceRun, volumes: buildVolumes('a', csiSource) }, 1],
  [
    'a CSI volume of its zone',
    { ...replaceRun, volumes: buildVolumes('a', { ...csiSource, nodeAffinity: zoneAffinity }) },
    0,
  ],
  ['a volume of another node', { ...replaceRun, volumes: buildVolumes('b') }, 0],
  ['a released volume', { ...replaceRun, volumes: buildVolumes('a', {}, 'Released') }, 0],
  [
    'a generic ephemeral volume',
    {
      ...replaceRun,
      volumes: buildVolumes('a', { claimRef: { namespace: 'default', name: 'web-1-scratch' } }),
      pods: [{ ...evicted, volumes: [{ name: 'scratch', ephemeral: {} }] }],
    },
    0,
  ],
])('a local PersistentVolume with %s', (_, scenario, expectedCount) => {
  expect(countViolations({ volumes: buildVolumes('a'), ...scenario })).toBe(expectedCount);
});
