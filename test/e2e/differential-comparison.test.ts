// Shows that each check of the differential test can fail, and that the generator covers its inputs.
import { range } from 'es-toolkit';
import { expect, test } from 'vitest';
import { getExemptWaitMs, listViolations, summarizeResults } from './differential-comparison.ts';
import { generateScenario, isOutcomeDetermined } from './differential-scenario.ts';

const createResult = ({ kubectl, spillway, ...overrides } = {}) => ({
  evictionGroupCount: 1,
  isDetermined: true,
  kubectl: { isFinished: true, durationMs: 1000, minReady: { web: 1 }, ...kubectl },
  spillway: {
    isFinished: true,
    durationMs: 1000,
    exemptWaitMs: 0,
    minReady: { web: 1 },
    outcome: 'clean',
    planOutcome: 'clean',
    blockers: [],
    invariantViolations: [],
    ...spillway,
  },
  ...overrides,
});
const abortWith = (blocker) => ({
  isFinished: false,
  outcome: 'aborted',
  planOutcome: 'blocked',
  blockers: [{ pod: 'default/web-0', reason: 'NoCapacity', object: 'StatefulSet default/web', ...blocker }],
});

test.each([
  ['equal drains', {}, []],
  ['a class 1 wait', { spillway: abortWith({ class: 1 }) }, []],
  ['a class 2 wait', { spillway: abortWith({ class: 2 }) }, []],
  ['a class 3 wait', { spillway: abortWith({ class: 3 }) }, ['Live']],
  ['a wait with no class', { spillway: abortWith({}) }, ['Live']],
  ['a class 2 wait that names no object', { spillway: abortWith({ class: 2, object: undefined }) }, ['Live']],
  ['a failed drain', { spillway: { ...abortWith({ class: 1 }), outcome: 'failed' } }, ['Live', 'Plan']],
  ['a clean report with a pod left on the node', { spillway: { isFinished: false } }, ['Live']],
  ['a wait where kubectl is blocked', { kubectl: { isFinished: false }, spillway: abortWith({ class: 3 }) }, []],
  ['more Ready pods', { spillway: { minReady: { web: 2 } } }, []],
  ['fewer Ready pods', { spillway: { minReady: { web: 0 } } }, ['Ready']],
  ['fewer Ready pods where kubectl is blocked', { kubectl: { isFinished: false, minReady: { web: 2 } } }, ['Ready']],
  ['a duration at the limit', { spillway: { durationMs: 6000 } }, []],
  ['a duration over the limit', { spillway: { durationMs: 6001 } }, ['Duration']],
  ['two timeouts in two eviction groups', { evictionGroupCount: 2, spillway: { durationMs: 10_000 } }, []],
  ['a long PDB wait', { spillway: { durationMs: 10_000, exemptWaitMs: 4000 } }, []],
  ['a wrong plan', { spillway: { outcome: 'disrupted' } }, ['Plan']],
  ['a wrong plan of an undetermined outcome', { isDetermined: false, spillway: { outcome: 'disrupted' } }, []],
  ['a violated invariant', { spillway: { invariantViolations: ['PDB-safe: …'] } }, ['Invariant']],
])('%s', (_, overrides, expectedChecks) => {
  expect(listViolations(createResult(overrides)).map((violation) => violation.split(':')[0])).toEqual(expectedChecks);
});

test('a wait is exempt while a Ready pod on the node has a PDB with disruptionsAllowed 0, or lacks capacity', () => {
  const changePdb = (at, disruptionsAllowed) => ({
    collection: 'pdbs',
    at,
    object: { metadata: { uid: 'pdb' }, spec: { selector: {} }, status: { disruptionsAllowed } },
  });
  const changePod = (at, nodeName, type?) => ({
    collection: 'pods',
    type,
    at,
    object: {
      metadata: { uid: nodeName },
      spec: { nodeName },
      status: { conditions: [{ type: 'Ready', status: 'True' }] },
    },
  });
  const history = [
    changePdb(0, 0),
    changePod(0, 'a'),
    changePod(0, 'b'),
    changePdb(300, 1),
    changePdb(500, 0),
    changePod(550, 'a', 'DELETED'),
  ];

  expect(getExemptWaitMs(history, { nodeName: 'a', startedAt: 100, endedAt: 1000 })).toBe(250);
  expect(getExemptWaitMs(history, { nodeName: 'b', startedAt: 100, endedAt: 1000 })).toBe(700);
  const capacityWaits = [{ uid: 'a', startedAt: 400 }];
  expect(getExemptWaitMs(history, { nodeName: 'a', startedAt: 100, endedAt: 1000, capacityWaits })).toBe(350);
});

test('the summary counts seeds, waits, outcomes and workloads', () => {
  const results = [
    { spillway: { minReady: { web: 2 } } },
    { spillway: abortWith({ class: 2 }), isDetermined: false },
    { kubectl: { isFinished: false }, spillway: { minReady: { web: 0 }, outcome: 'disrupted' } },
  ];

  expect(summarizeResults(results.map(createResult))).toEqual({
    seeds: 3,
    'seeds with a violation': 1,
    'kubectl finished': 2,
    'Spillway finished': 2,
    'only Spillway finished': 1,
    'only kubectl finished, class 1 wait': 0,
    'only kubectl finished, class 2 wait': 1,
    'outcome clean': 1,
    'outcome aborted': 1,
    'outcome disrupted': 1,
    'workloads with fewer Ready pods than with kubectl': 1,
    'workloads with as many': 1,
    'workloads with more': 1,
    'outcome determined': 2,
    'outcome determined and predicted': 1,
  });
});

test('a seed gives the same scenario, and 200 seeds cover every kind of input', () => {
  const scenarios = range(200).map(generateScenario);
  const apps = scenarios.flatMap((scenario) => scenario.apps);
  const countValues = (items, getValue) => new Set(items.map((item) => JSON.stringify(getValue(item)))).size;

  expect(generateScenario(7)).toEqual(scenarios[7]);
  expect(scenarios.every((scenario) => scenario.apps[0].on.a > 0)).toBe(true);
  expect({
    nodeCounts: countValues(scenarios, ({ nodes }) => nodes.length),
    capacities: countValues(scenarios, ({ capacity }) => capacity),
    kinds: countValues(apps, ({ kind }) => kind),
    constraints: countValues(apps, ({ constraint }) => constraint),
    faults: countValues(apps, ({ fault }) => fault),
    quotas: countValues(apps, ({ quotaHeadroom }) => quotaHeadroom),
  }).toEqual({ nodeCounts: 4, capacities: 3, kinds: 7, constraints: 7, faults: 7, quotas: 3 });
  expect(scenarios.filter(isOutcomeDetermined).length).toBeGreaterThan(100);
});
