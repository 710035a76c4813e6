import { expect, test } from 'vitest';
import { decide } from '../../../functions/eviction/decide.ts';
import { createDecisionContext, createNode, createPod, createSnapshot, MINUTE_MS, SURGED, T0 } from '../factories.ts';

const NEW = { nodeName: 'b', readyAt: undefined, createdAt: T0, scheduledAt: T0 };
const UNSCHEDULABLE = { ...NEW, nodeName: undefined, unschedulableMessage: '0/1 nodes are available' };
const node = createNode('a', { drainState: { leases: [], evictionStartedAt: T0 } });
const minutes = (count) => T0 + count * MINUTE_MS;
const withStartup = (startup) => ({ ...NEW, startup: { changedAt: T0, ...startup } });
const withEvents = (events) => ({ startupEvents: new Map([['web-2', events]]) });
const createStatefulPod = (name, overrides) => createPod(name, { kind: 'StatefulSet', ...overrides });

function decideAt(now, pods, cluster = {}, context = {}) {
  const policy = { onDeadline: 'abort', ...context.policy };
  return decide(createSnapshot(pods, { node, ...cluster }), createDecisionContext({ ...context, now, policy }));
}
const formatActions = ({ podDecisions }) =>
  podDecisions.map(({ pod, action, waitReason }) => [pod.name, action, waitReason?.code].filter(Boolean).join(' '));

// The timeout is 30 minutes and the class 3 timeout 3. The last time for an eviction is 50 s before the deadline.
test.each([
  ['runs without becoming Ready', withStartup({}), {}, minutes(3)],
  ['started late', withStartup({ changedAt: minutes(2) }), {}, minutes(5)],
  ['crashes', { ...NEW, containerFailure: 'CrashLoopBackOff' }, {}, minutes(3)],
  ['has a startupProbe', withStartup({ startupProbeEndsAt: minutes(10) }), {}, minutes(13)],
  ['keeps initializing', withStartup({ isInitializing: true }), {}, minutes(30) - 50_000],
  ['cannot mount a volume', withStartup({ isInitializing: true }), withEvents({ isSetupFailing: true }), minutes(3)],
  ['matches no node', UNSCHEDULABLE, {}, minutes(3)],
  ['triggered a scale-up', UNSCHEDULABLE, withEvents({ scaleUpAt: minutes(1) }), minutes(1 + 15 + 3)],
])('the end of the wait for a replacement that %s', (_, replacement, cluster, endsAt) => {
  const pods = [createPod('web-1', SURGED), createPod('web-2', replacement)];

  const before = decideAt(endsAt - 1, pods, cluster);
  const [after] = decideAt(endsAt, pods, cluster).podDecisions;

  expect(before).toMatchObject({ podDecisions: [{ action: 'wait', waitReason: { waitClass: 3, endsAt } }] });
  expect(before.nextRequiredAt).toBe(endsAt);
  expect(after).toMatchObject({ action: 'evict', impacts: [{ code: 'Downtime' }] });
});

test.each([
  ['has an image error', withStartup({ cannotStart: true })],
  ['lacks capacity according to the scheduler', { ...UNSCHEDULABLE, unschedulableMessage: '1 Insufficient cpu' }],
])('a replacement that %s is a class 2 wait, unless downtime is allowed', (_, replacement) => {
  const pods = [createPod('web-1', SURGED), createPod('web-2', replacement)];

  const [held] = decideAt(minutes(29.9), pods).podDecisions;
  const [allowed] = decideAt(minutes(3), pods, {}, { policy: { allowDowntime: true } }).podDecisions;

  expect([held.action, held.waitReason.waitClass, allowed.action]).toEqual(['wait', 2, 'evict']);
});

test('the timeout counts from the end of a startupProbe, which leaves no timestamp', () => {
  const decideWith = (startup, now, context?) =>
    decideAt(now, [createPod('web-1', SURGED), createPod('web-2', withStartup(startup))], {}, context);

  const { workloadProgressTimes } = decideWith({ startupProbeEndsAt: minutes(10) }, minutes(6));

  expect(decideWith({}, minutes(7), { workloadProgressTimes }).podDecisions[0].waitReason.endsAt).toBe(minutes(9));
});

test('a standby that stalled before the drain gets no timeout of its own', () => {
  const pods = [createPod('web-1'), createPod('web-2', { nodeName: 'b', readyAt: undefined })];

  expect(formatActions(decideAt(T0, pods, {}, { policy: { surge: false } }))).toEqual(['web-1 evict']);
});

test.each([
  [T0, ['job-1 wait OptedOut', 'db-1 wait EarlierWave', 'dns-1 surge ReplacementStarting']],
  [minutes(3), ['job-1 wait OptedOut', 'db-1 evict', 'dns-1 surge ReplacementStarting']],
])('a blocked pod delays only the evictions of a later group, and only for the timeout', (now, expected) => {
  const pods = [
    createStatefulPod('job-1', { drainAnnotations: { 'spillway/drain': 'wait' } }),
    createStatefulPod('db-1', { systemCritical: true }),
    createPod('dns-1', { systemCritical: true }),
  ];

  expect(formatActions(decideAt(now, pods))).toEqual(expected);
});

test('a surge that starts late in the drain delays a later group', () => {
  const pods = [createPod('web-1'), createStatefulPod('db-1', { systemCritical: true })];

  expect(formatActions(decideAt(minutes(10), pods))).toEqual([
    'web-1 surge ReplacementStarting',
    'db-1 wait EarlierWave',
  ]);
});

test.each([
  [1, ['api-1 surge ReplacementStarting', 'web-1 wait SurgeQueued']],
  [2, ['api-1 surge ReplacementStarting', 'web-1 surge ReplacementStarting']],
])('two surges of 1 cpu each under a ResourceQuota with %i cpu remaining', (cpu, expected) => {
  const pods = ['api-1', 'web-1'].map((name) => createPod(name, { requests: { cpu: 1 } }));
  const quotas = [{ name: 'compute', remaining: { 'requests.cpu': cpu } }];
  const surgeConstraints = new Map([['shop', { hashSelectors: [], quotas }]]);

  expect(formatActions(decideAt(T0, pods, { surgeConstraints }))).toEqual(expected);
});

test('a pod that stops within its grace period delays a later group beyond the timeout', () => {
  const pods = [
    createStatefulPod('app-1', { deletionTimestamp: minutes(20) }),
    createStatefulPod('db-1', { systemCritical: true }),
  ];

  expect(formatActions(decideAt(minutes(10), pods))).toEqual(['app-1 wait Stopping', 'db-1 wait EarlierWave']);
});

test('a StatefulSet with a pod that failed before the drain still loses its other pods one at a time', () => {
  const pods = [
    ...['db-1', 'db-2', 'db-3'].map((name) => createStatefulPod(name)),
    createStatefulPod('db-4', { nodeName: 'b', readyAt: undefined, containerFailure: 'CrashLoopBackOff' }),
  ];

  const decision = decideAt(T0, pods);

  expect(decision.podDecisions.map(({ action }) => action)).toEqual(['evict', 'wait', 'wait']);
  expect(decision.podDecisions[0].impacts).toEqual([]);
});

test.each([
  ['move every 4 minutes', [4, 8, 12], 'wait'],
  ['move too slowly for the two that remain', [14], 'force-delete'],
  ['have stopped moving', [1, 2, 3], 'force-delete'],
  ['have not moved', [], 'force-delete'],
])('at half of the timeout, pods with a long grace period that %s', (_, moveMinutes, expectedAction) => {
  const moved = moveMinutes.map((minute) =>
    createStatefulPod(`db-moved${minute}`, { ...NEW, scheduledAt: minutes(minute - 1), readyAt: minutes(minute) }),
  );
  const remaining = ['db-1', 'db-2'].map((name) => createStatefulPod(name, { terminationGracePeriodSeconds: 4800 }));
  const pods = [...remaining, ...moved, createStatefulPod('db-starting', NEW)];
  const attempts = new Map(
    remaining.map(({ uid }) => [uid, { action: 'evict', completed: true, rejection: { retryAt: 0 } }]),
  );

  const { podDecisions } = decideAt(
    minutes(15),
    pods,
    { pdbs: { db: pods.length - 1 } },
    { attempts, policy: { onDeadline: 'force' } },
  );

  expect(podDecisions.map(({ action }) => action)).toEqual([expectedAction, expectedAction]);
});
