import { shuffle } from 'es-toolkit';
import { expect, test, vi } from 'vitest';
import { formatKubernetesCall } from '../testenv/call-keys.ts';
import { createFaultSchedule, DEFAULT_SEEDS, formatEventKey, formatTaskKey, planSoakRound } from './soak-plan.ts';

const SEEDS = Array.from({ length: 70 }, (_, index) => index + 1);
const CALL_KEYS = Array.from({ length: 400 }, (_, index) => `call ${index % 100}`);

/** Returns the faults of each key, in order of occurrence. */
function collectFaults(seed, kind, callKeys) {
  const getFault = createFaultSchedule(seed, kind);
  const faultsByKey = {};
  for (const key of callKeys) (faultsByKey[key] ??= []).push(getFault(key));
  return faultsByKey;
}

test('a plan depends neither on the time nor on earlier rounds', ({ onTestFinished }) => {
  const plans = SEEDS.map((seed) => planSoakRound(seed));
  vi.setSystemTime(0);
  onTestFinished(() => void vi.useRealTimers());

  expect(SEEDS.toReversed().map((seed) => planSoakRound(seed))).toEqual(plans.toReversed());
});

test('different seeds give different plans, which include every kind of trigger and fault', () => {
  const plans = SEEDS.map((seed) => planSoakRound(seed));

  expect(new Set(plans.map((plan) => JSON.stringify(plan))).size).toBe(SEEDS.length);
  expect(new Set(plans.flatMap(({ triggers }) => triggers.map(({ kind }) => kind))).size).toBe(3);
  expect(new Set(plans.flatMap(({ faults }) => Object.keys(faults))).size).toBe(5);
});

test('the plans include every manual action, signal, stage and follow-up, and second runs under every trigger', () => {
  const triggers = SEEDS.flatMap((seed) => planSoakRound(seed).triggers);
  const listValues = (getValue) => [...new Set(triggers.flatMap((trigger) => getValue(trigger) ?? []))].sort();

  expect(listValues(({ action }) => action)).toEqual(['drain', 'maintain', 'restart']);
  expect(listValues(({ interruption }) => interruption?.signal)).toEqual(['SIGHUP', 'SIGINT', 'SIGKILL', 'SIGTERM']);
  expect(listValues(({ interruption }) => interruption?.stage)).toEqual(['cordon', 'start', 'step']);
  expect(listValues(({ interruption }) => interruption?.followUp)).toEqual(['rerun', 'uncordon']);
  expect(listValues(({ secondRun, kind }) => secondRun && kind)).toEqual(['hook', 'manual', 'spot']);
});

test('the default rounds include every trigger, fault and action, a second run, and SIGKILL during a step', () => {
  const plans = DEFAULT_SEEDS.map((seed) => planSoakRound(seed));
  const triggers = plans.flatMap((plan) => plan.triggers);
  const interruptions = triggers.flatMap(({ interruption }) => interruption ?? []);

  expect(new Set(triggers.map(({ action, kind }) => action ?? kind)).size).toBe(5);
  expect(new Set(plans.flatMap(({ faults }) => Object.keys(faults))).size).toBe(5);
  expect(triggers.filter(({ action, secondRun }) => action && secondRun)).not.toEqual([]);
  expect(interruptions).toContainEqual(expect.objectContaining({ signal: 'SIGKILL', stage: 'step' }));
  expect(interruptions).toContainEqual(expect.objectContaining({ signal: 'SIGINT' }));
});

test.each(['networkErrors', 'killedTasks', 'duplicateEvents'])(
  'the %s schedule depends on the seed and not on the order of calls',
  (kind) => {
    const faults = collectFaults(1, kind, CALL_KEYS);

    expect(collectFaults(1, kind, shuffle(CALL_KEYS))).toEqual(faults);
    expect(collectFaults(2, kind, CALL_KEYS)).not.toEqual(faults);
  },
);

test.each([
  [
    '/api/v1/namespaces/default/pods/app0-64464f6f89-j6dm7/eviction',
    '/api/v1/namespaces/default/pods/app0-POD/eviction',
  ],
  ['/api/v1/namespaces/default/pods/app0-1', '/api/v1/namespaces/default/pods/app0-1'],
  ['/api/v1/nodes/i-0a7c5adf3f111f43f', '/api/v1/nodes/INSTANCE_ID'],
  ['/api/v1/nodes/ip-10-0-0-7.ec2.internal', '/api/v1/nodes/DNS_NAME'],
  ['/api/v1/pods?watch=true&resourceVersion=238', '/api/v1/pods?watch=true'],
  ['/replicasets?labelSelector=pod-template-hash+in+%286858%29', '/replicasets?labelSelector=pod-template-hash'],
])('the key of a request for %s has no generated name', (path, expectedPath) => {
  expect(formatKubernetesCall({ method: 'GET', path })).toBe(`GET ${expectedPath}`);
});

test('the keys of tasks and events name the node instead of its instance ID', () => {
  const nodeNames = new Map([
    ['i-01', 'a'],
    ['i-02', 'b'],
  ]);
  const event = { 'detail-type': 'State-change', detail: { 'instance-id': 'i-02', state: 'terminated' } };

  expect(formatTaskKey({ task: 'Evict', input: { node: { instanceId: 'i-02' } } }, nodeNames)).toBe('Evict b');
  expect(formatEventKey(event, nodeNames)).toBe('State-change terminated b');
});
