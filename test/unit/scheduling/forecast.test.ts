import { expect, test } from 'vitest';
import { listAffinityAnchors } from '../../../functions/scheduling/affinity-terms.ts';
import { forecastPlacement } from '../../../functions/scheduling/forecast.ts';
import {
  createNodes,
  createSpecPod,
  createTerm,
  HOSTNAME,
  requestResources,
  requireAffinity,
  requireSpread,
  runForecast,
  ZONE,
} from './forecast-fixture.ts';

const CORDONED_A = { a: { unschedulable: true } };
const [previousNode] = createNodes(CORDONED_A);
const RED_NAMESPACES = { namespaceSelector: { matchLabels: { team: 'red' } } };

const createLargePod = (name, spec?) => createSpecPod(name, { ...requestResources({ cpu: '3' }), ...spec });
const fillNodes = (spec?) => ['b', 'c'].map((nodeName) => createLargePod(`filler-${nodeName}`, { nodeName, ...spec }));
const useVolume = (key, value) => ({
  volumes: [
    { pvcName: 'data', topology: { labels: {}, nodeAffinityTerms: [[{ key, operator: 'In', values: [value] }]] } },
  ],
});

test('consumes capacity in order, sums the unmet demand by zone, and leaves the cluster unchanged', () => {
  const pods = ['1', '2', '3', '4'].map((suffix) => createLargePod(`web-${suffix}`));

  const { results, unmetDemand, placements, cluster } = runForecast(pods, { nodes: CORDONED_A });

  expect(results).toEqual(['fits', 'fits', 'unschedulable', 'unschedulable']);
  expect(unmetDemand).toEqual(new Map([['zone-2', { cpu: 6, pods: 2 }]]));
  expect(forecastPlacement(pods, cluster).placements).toEqual(placements);
});

test('spreads small pods as the scheduler does, so that a large one no longer fits', () => {
  const smallPods = ['1', '2'].map((suffix) => createSpecPod(`web-${suffix}`, requestResources({ cpu: '2' })));

  expect(runForecast([...smallPods, createLargePod('db')], { nodes: CORDONED_A }).results).toEqual([
    'fits',
    'fits',
    'unschedulable',
  ]);
});

test('retries a pod after the pod that it has affinity to has been placed', () => {
  const pods = [
    createSpecPod('web', requireAffinity('podAffinity', createTerm('db', HOSTNAME))),
    createSpecPod('db', { nodeSelector: { [HOSTNAME]: 'c' } }),
  ];

  expect(runForecast(pods).placements.get('web')).toMatchObject({ result: 'fits', nodeName: 'c' });
});

test.each([
  ['evict', 'fits'],
  ['surge', 'unschedulable'],
])('with zone anti-affinity to a predecessor whose action is %s, the result is %s', (action, expected) => {
  const spec = requireAffinity('podAntiAffinity', createTerm('web', ZONE));
  const existing = ['a', 'b'].map((nodeName) => createSpecPod(`web-${nodeName}`, { ...spec, nodeName }));
  const pod = createSpecPod('web-new', spec, { predecessor: { uid: 'web-b', action } });

  expect(runForecast([pod], { existing }).results).toEqual([expected]);
});

test.each([
  ['a higher priority', { priority: 1 }, { result: 'fits', victimUids: ['filler-b'] }],
  ['the same priority', {}, { result: 'unschedulable' }],
  ['preemptionPolicy Never', { priority: 1, preemptionPolicy: 'Never' }, { result: 'unschedulable' }],
])('a pod with %s in a full cluster', (_, spec, expected) => {
  const existing = [...fillNodes(), createSpecPod('small', { nodeName: 'b' })];

  expect(
    runForecast([createLargePod('web', spec)], { nodes: CORDONED_A, existing }).placements.get('web'),
  ).toMatchObject(expected);
});

test('a pod that a later pod preempts is unschedulable', () => {
  const pods = [createLargePod('web'), createLargePod('db', { priority: 1 })];

  expect(runForecast(pods, { existing: fillNodes({ priority: 1 }) }).results).toEqual(['unschedulable', 'fits']);
});

test.each([
  ['it uses the scheduler volcano', { spec: { schedulerName: 'volcano' } }],
  ['it uses the scheduler volcano', { spec: { schedulerName: 'volcano', nodeSelector: { [HOSTNAME]: 'a' } } }],
  ['it has resourceClaims', { spec: { resourceClaims: [{ name: 'gpu' }] } }],
  ['it has schedulingGates', { spec: { schedulingGates: [{ name: 'quota' }] } }],
  ['its ephemeral volume scratch must be provisioned', { spec: { volumes: [{ name: 'scratch', ephemeral: {} }] } }],
  ['PersistentVolumeClaim data is unbound or cannot be read', { pod: { volumes: [{ pvcName: 'data' }] } }],
  ['Spillway may not list pods', { unknownCause: { feature: 'permission', details: 'list pods' } }],
  ['has a namespaceSelector', { spec: requireAffinity('podAntiAffinity', createTerm('db', ZONE, RED_NAMESPACES)) }],
  [
    'has a namespaceSelector',
    { existing: fillNodes(requireAffinity('podAntiAffinity', createTerm('web', ZONE, RED_NAMESPACES))) },
  ],
])('the placement is unknown: %s', (message, { spec, pod, ...cluster }) => {
  const { failures, unmetDemand } = runForecast([createSpecPod('web', spec, { previousNode, ...pod })], {
    nodes: CORDONED_A,
    ...cluster,
  });

  expect(failures).toEqual([{ cause: 'unknown', message: expect.stringContaining(message) }]);
  expect(unmetDemand.size).toBe(0);
});

test("another pod's namespaceSelector does not matter if its label selector excludes the pod", () => {
  const existing = fillNodes(requireAffinity('podAntiAffinity', createTerm('db', ZONE, RED_NAMESPACES)));

  expect(runForecast([createSpecPod('web')], { existing }).results).toEqual(['fits']);
});

const PINNED_REMEDY =
  'PersistentVolumeClaim data is local to the node; uncordon the node, or move the data to another volume';

test.each([
  [
    'capacity',
    'add a node in zone-2 with 3 of free cpu',
    { spec: requestResources({ cpu: '3', memory: '1Gi' }), existing: fillNodes() },
  ],
  [
    'capacity',
    'add a node in zone-2 with 4500m of free cpu and 20Gi of free memory',
    { spec: requestResources({ cpu: '4.5', memory: '20Gi' }) },
  ],
  [
    'pinned',
    'the pod requires this node by name; uncordon the node, or change its nodeName, nodeSelector or node affinity',
    { spec: { nodeSelector: { [HOSTNAME]: 'a' } } },
  ],
  ['pinned', PINNED_REMEDY, { pod: useVolume(HOSTNAME, 'a') }],
  ['pinned', PINNED_REMEDY, { pod: useVolume('topology.topolvm.io/node', 'a') }],
  ['constraint', 'add a node in zone-1 that can mount PersistentVolumeClaim data', { pod: useVolume(ZONE, 'zone-1') }],
  [
    'constraint',
    'add a node in zone-1 that can mount PersistentVolumeClaim data',
    { spec: requestResources({ cpu: '3' }), pod: useVolume(ZONE, 'zone-1'), existing: fillNodes() },
  ],
  [
    'constraint',
    "add a node in zone-1 that matches the pod's nodeSelector and node affinity, or change them",
    { spec: { nodeSelector: { [ZONE]: 'zone-1' } } },
  ],
  [
    'constraint',
    'add a node in zone-1 with 2Gi of free memory',
    {
      spec: requestResources({ memory: '2Gi' }),
      nodes: { ...CORDONED_A, b: { unschedulable: true }, c: { ready: false } },
    },
  ],
  [
    'constraint',
    `topology spread on ${ZONE} with maxSkew 1 still counts the cordoned node; set nodeTaintsPolicy: Honor, or add a node in zone-1`,
    { spec: requireSpread(), existing: [createSpecPod('web-1', { nodeName: 'b' })] },
  ],
  [
    'constraint',
    `pod anti-affinity on ${HOSTNAME} excludes every other node; make it preferred, or add a node in zone-1`,
    { spec: requireAffinity('podAntiAffinity', createTerm('filler', HOSTNAME)), existing: fillNodes() },
  ],
])('the cause is %s, and the remedy is: %s', (cause, remedy, { spec, pod, ...cluster }) => {
  const { failures } = runForecast([createSpecPod('web', spec, { previousNode, ...pod })], {
    nodes: CORDONED_A,
    ...cluster,
  });

  expect(failures).toMatchObject([{ cause, remedy }]);
});

test('listAffinityAnchors returns the other pods that match every required term', () => {
  const pod = createSpecPod('db-0', requireAffinity('podAffinity', createTerm('db', ZONE)));
  const pods = [
    pod,
    createSpecPod('db-1'),
    createSpecPod('web'),
    createSpecPod('db-2', { metadata: { namespace: 'billing' } }),
  ];

  expect(listAffinityAnchors(pod, pods).map(({ name }) => name)).toEqual(['db-1']);
  expect(listAffinityAnchors(createSpecPod('web'), pods)).toEqual([]);
});
