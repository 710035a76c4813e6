import { expect, test } from 'vitest';
import { planDrain } from '../../../functions/eviction/plan.ts';
import { forecastReplacements } from '../../../functions/eviction/replacement-forecast.ts';
import { createSelector } from '../../../functions/model/selector.ts';
import {
  createDecisionContext,
  createForecastInputs,
  createPod,
  createSchedulableNode,
  createSnapshot,
  SURGED,
  T0,
} from '../factories.ts';

const { policy } = createDecisionContext();
const HOSTNAME = 'kubernetes.io/hostname';
const PENDING = { nodeName: undefined, phase: 'Pending', readyAt: undefined, unschedulableMessage: '0/2 nodes' };

const createTerm = (app) => ({ topologyKey: HOSTNAME, selector: createSelector({ app }), namespaces: ['shop'] });
const createTestSnapshot = (pods, options?) =>
  createSnapshot(pods, { node: createSchedulableNode('a', { unschedulable: true }), ...options });

function planPods(pods, options?) {
  const snapshot = createTestSnapshot(pods, options);
  return planDrain(snapshot, policy, T0, createForecastInputs(snapshot)).plan;
}

test.each([
  [
    'lacks capacity',
    { requests: { cpu: 5 } },
    { cause: 'capacity', remedy: 'add a node in zone-1 with 5 of free cpu' },
  ],
  ['fits since a node was added', { lacksResources: true }, { cause: 'capacity', message: '0/2 nodes' }],
  ['fits, unlike in the scheduler', {}, { cause: 'unknown', message: '0/2 nodes' }],
])('an Unschedulable replica that %s has an entry of its own', (_, overrides, expected) => {
  const snapshot = createTestSnapshot([createPod('web-1', SURGED), createPod('web-2', { ...PENDING, ...overrides })]);

  expect(forecastReplacements(snapshot, policy, createForecastInputs(snapshot)).get('web-2')).toMatchObject(expected);
});

test('a plan gives the free capacity to the replacement that is created first', () => {
  const requests = { cpu: 3 };
  const pods = [createPod('db-0', { kind: 'StatefulSet', requests }), createPod('web-1', { requests })];
  const replicas = [createPod('db-1', { kind: 'StatefulSet', nodeName: 'b' }), createPod('web-2', { nodeName: 'b' })];

  expect(planPods([...pods, ...replicas]).unschedulablePods).toMatchObject([{ pod: 'shop/db-0' }]);
});

test('a plan retries a Pending replacement when the pod that it has affinity to has moved', () => {
  const pods = [
    createPod('db-0', { kind: 'StatefulSet' }),
    createPod('web-1', { podAffinityTerms: [createTerm('db')] }),
  ];

  expect(planPods(pods)).toMatchObject({ blockers: [], unschedulablePods: [] });
});

test('a plan counts the replacements of earlier evictions for anti-affinity', () => {
  const pods = ['web-1', 'web-2'].map((name) => createPod(name, { podAntiAffinityTerms: [createTerm('web')] }));

  expect(planPods(pods).unschedulablePods).toMatchObject([{ message: '0/1 nodes fit: 1 violating pod anti-affinity' }]);
});
