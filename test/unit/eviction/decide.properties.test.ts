// The drain's invariants as properties of `decide`. The checks count pods themselves, and share no code with it.
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { decide } from '../../../functions/eviction/decide.ts';
import { simulateDrain } from '../../../functions/eviction/simulate.ts';
import { formatWaitReason } from '../../../functions/messages/wait-reasons.ts';
import {
  createDecisionContext,
  createForecastInputs,
  createNode,
  createPod,
  createSnapshot,
  isHealthy,
  MINUTE_MS,
  SURGED,
  T0,
} from '../factories.ts';

const PARAMETERS = { seed: 20270102, numRuns: 1500 };
const generateRarely = (value) =>
  fc.oneof({ weight: 5, arbitrary: fc.constant({}) }, { weight: 1, arbitrary: fc.constant(value) });
const mergeArbitraries = (...arbitraries) => fc.tuple(...arbitraries).map((parts) => Object.assign({}, ...parts));

const anyPlacement = fc.record({ nodeName: fc.constantFrom('a', 'a', 'b', 'cordoned') });
const anyHealth = fc.oneof(
  { weight: 6, arbitrary: fc.constant({}) },
  fc.constantFrom(
    { readyAt: undefined, containerFailure: 'CrashLoopBackOff' },
    { readyAt: undefined, phase: 'Pending' },
    { deletionTimestamp: T0 + 30_000 },
    { readyAt: T0 },
  ),
);

const generateApp = (anyReplica, templateFields = []) =>
  fc.record({
    kind: fc.constantFrom('Deployment', 'Deployment', 'StatefulSet', 'DaemonSet'),
    replicas: fc.array(anyReplica, { minLength: 1, maxLength: 6 }),
    maxUnavailable: fc.option(fc.nat(2), { nil: undefined }),
    maxSurge: fc.nat(2),
    minReadySeconds: fc.constantFrom(0, 0, 600),
    template: mergeArbitraries(
      fc.record({ terminationGracePeriodSeconds: fc.constantFrom(1, 30, 3600) }),
      generateRarely({ systemCritical: true }),
      ...templateFields,
    ),
  });

function createCluster(unnamedApps) {
  const apps = unnamedApps.map((app, index) => ({ ...app, name: `app${index}` }));
  const pods = apps.flatMap(({ name, kind, replicas, template }) =>
    replicas.map(({ wasSurged, ...replica }, index) =>
      createPod(`${name}-${index}`, {
        kind,
        ...template,
        ...replica,
        ...(wasSurged && kind === 'Deployment' && SURGED),
      }),
    ),
  );
  const pdbs = Object.fromEntries(
    apps.flatMap(({ name, maxUnavailable, replicas }) =>
      maxUnavailable === undefined ? [] : [[name, Math.max(0, replicas.length - maxUnavailable)]],
    ),
  );
  const deployments = Object.fromEntries(
    apps.map(({ name, maxSurge, minReadySeconds, replicas }) => [
      name,
      { maxSurge, minReadySeconds, replicas: replicas.length },
    ]),
  );
  const snapshot = createSnapshot(pods, { pdbs, deployments, cordonedNodes: [createNode('cordoned')] });
  return { apps, pods, pdbs, snapshot };
}

const anyCluster = fc
  .array(
    generateApp(mergeArbitraries(anyPlacement, anyHealth, generateRarely({ wasSurged: true })), [
      generateRarely({ drainAnnotations: { 'spillway/drain': 'wait' } }),
    ]),
    { minLength: 1, maxLength: 4 },
  )
  .map(createCluster);
const anySurgingCluster = fc
  .array(generateApp(mergeArbitraries(anyPlacement, anyHealth, fc.record({ wasSurged: fc.boolean() }))), {
    minLength: 3,
    maxLength: 6,
  })
  .map(createCluster);
const anyHealthyCluster = fc
  .array(generateApp(fc.record({ nodeName: fc.constantFrom('a', 'b') })), { minLength: 1, maxLength: 4 })
  .map(createCluster);
const anyContext = fc
  .record({
    minutes: fc.constantFrom(0, 5, 14.9, 15, 29, 29.5),
    batchSize: fc.integer({ min: 1, max: 8 }),
    onDeadline: fc.constantFrom('force', 'abort'),
    surge: fc.boolean(),
  })
  .map(({ minutes, ...policy }) => createDecisionContext({ now: T0 + minutes * MINUTE_MS, policy }));

/** `check` returns the number of cases that it applied to, so that a vacuous property fails. */
function testProperty(title, check, contexts = anyContext, clusters = anyCluster) {
  test(title, async () => {
    let caseCount = 0;
    const property = fc.property(clusters, contexts, (cluster, context) => {
      caseCount += check(decide(cluster.snapshot, context), cluster, context);
    });
    await fc.assert(property, PARAMETERS);
    expect(caseCount, 'the number of cases that the property applied to').toBeGreaterThan(50);
  });
}

testProperty(
  'forces a pod only from its force-delete time, and reports the overridden reason',
  ({ podDecisions }, { pods }, { now, policy }) => {
    const forcedDecisions = podDecisions.filter(({ action, forced }) => action === 'force-delete' || forced);
    for (const { pod, waitReason, forced } of forcedDecisions) {
      const otherPodCount = pods.filter(({ labels }) => labels.app === pod.labels.app).length - 1;
      const offsetMs = 30 * MINUTE_MS - 20_000 - pod.terminationGracePeriodSeconds * 1000 - otherPodCount * MINUTE_MS;
      expect(now).toBeGreaterThanOrEqual(T0 + Math.max(15 * MINUTE_MS, offsetMs));
      expect([policy.onDeadline, forced, Boolean(waitReason)]).toEqual(['force', true, true]);
    }
    return forcedDecisions.length;
  },
);

testProperty('expects no more evictions to succeed than a PDB allows', ({ podDecisions }, { pods, pdbs }) => {
  for (const [app, desiredHealthy] of Object.entries(pdbs)) {
    const isHealthyReplica = (pod) => pod.labels.app === app && isHealthy(pod);
    const evictions = podDecisions.filter(
      ({ pod, action, waitReason }) => action === 'evict' && !waitReason && isHealthyReplica(pod),
    );
    expect(evictions.length).toBeLessThanOrEqual(Math.max(0, pods.filter(isHealthyReplica).length - desiredHealthy));
  }
  return Object.keys(pdbs).length;
});

testProperty(
  'removes the last Ready replica of any workload only with a Downtime impact, or a check for one',
  ({ podDecisions }, { apps, pods }) => {
    const workloads = apps.filter(({ kind }) => kind !== 'DaemonSet');
    for (const { name, maxSurge, replicas } of workloads) {
      const readyPods = pods.filter((pod) => pod.labels.app === name && isHealthy(pod));
      const removals = podDecisions.filter(
        ({ pod, action }) => readyPods.includes(pod) && (action === 'evict' || action === 'force-delete'),
      );
      if (readyPods.length === 0 || removals.length < readyPods.length) continue;
      expect(
        removals.some(
          ({ needsDowntimeCheck, impacts }) => needsDowntimeCheck || impacts.some(({ code }) => code === 'Downtime'),
        ),
        `${name} with ${replicas.length} replicas and maxSurge ${maxSurge}`,
      ).toBe(true);
    }
    return workloads.length;
  },
);

testProperty(
  'evicts a surged pod without a replacement only if available replicas satisfy its PDB and one is on a schedulable node',
  ({ podDecisions }, { apps, pods, pdbs }, { now }) => {
    const evictedPods = podDecisions
      .filter(({ action, waitReason }) => action === 'evict' && !waitReason)
      .map(({ pod }) => pod);
    const surgedPods = evictedPods.filter((pod) => pod.surged && isHealthy(pod));
    for (const surgedPod of surgedPods) {
      const { name, minReadySeconds } = apps.find((app) => app.name === surgedPod.labels.app);
      const otherPods = pods.filter((pod) => pod.labels.app === name && !evictedPods.includes(pod) && isHealthy(pod));
      const availablePods = otherPods.filter(({ readyAt }) => readyAt + minReadySeconds * 1000 <= now);
      expect(availablePods.length).toBeGreaterThanOrEqual(pdbs[name]);
      expect(availablePods.some(({ nodeName }) => nodeName === 'b')).toBe(true);
    }
    return surgedPods.length;
  },
  // At a later time, the wait for the replacement would have timed out.
  fc.constant(createDecisionContext()),
  anySurgingCluster,
);

testProperty('surges only Ready pods of Deployments, within maxSurge', ({ podDecisions }, { apps }, { policy }) => {
  const surges = podDecisions.filter(({ action }) => action === 'surge');
  for (const { name, kind, maxSurge } of apps)
    expect(surges.filter(({ pod }) => pod.labels.app === name).length).toBeLessThanOrEqual(
      kind === 'Deployment' && policy.surge ? maxSurge : 0,
    );
  expect(surges.every(({ pod }) => isHealthy(pod))).toBe(true);
  return surges.length;
});

testProperty(
  'decides once for each pod of the node, and sends at most batchSize requests, none for DaemonSet or terminating pods',
  ({ podDecisions }, { pods }, { policy }) => {
    const nodePodNames = pods.filter(({ nodeName }) => nodeName === 'a').map(({ name }) => name);
    expect(podDecisions.map(({ pod }) => pod.name).sort()).toEqual(nodePodNames.sort());
    const requests = podDecisions.filter(({ action }) => action !== 'wait' && action !== 'skip');
    expect(requests.filter(({ pod }) => pod.controller.kind === 'DaemonSet' || pod.deletionTimestamp)).toEqual([]);
    expect(requests.length).toBeLessThanOrEqual(policy.batchSize);
    return requests.length;
  },
);

testProperty('gives each waiting pod a reason whose message has no missing value', ({ podDecisions }) => {
  const waits = podDecisions.filter(({ action }) => action === 'wait');
  for (const { waitReason } of waits)
    expect(Object.values(formatWaitReason(waitReason)).join(' ')).not.toMatch(/undefined|NaN|^ /);
  return waits.length;
});

testProperty(
  'sets each force-delete time at least 20 s before the deadline, and nextRequiredAt no later than it',
  ({ podDecisions, nextRequiredAt }, _, { now, policy, deadlines }) => {
    const pending = podDecisions.filter(
      ({ forceDeleteAt, action }) => action !== 'skip' && forceDeleteAt !== undefined,
    );
    for (const { forceDeleteAt } of pending) {
      expect(forceDeleteAt).toBeLessThanOrEqual(deadlines.deadline - 20_000);
      if (forceDeleteAt > now) expect(nextRequiredAt).toBeLessThanOrEqual(forceDeleteAt);
    }
    expect(policy.onDeadline === 'force' || pending.length === 0).toBe(true);
    return pending.length;
  },
);

test('drains a healthy node unless a PDB never allows it, and violates no PDB or maxSurge at any time', async () => {
  const property = fc.property(anyHealthyCluster, ({ apps, snapshot }) => {
    const { requests, remaining } = simulateDrain(
      snapshot,
      createDecisionContext().policy,
      T0,
      createForecastInputs(snapshot),
    );
    const drainedApps = apps.filter(
      ({ kind, replicas }) => kind !== 'DaemonSet' && replicas.some(({ nodeName }) => nodeName === 'a'),
    );
    const isBlocked = drainedApps.some(
      ({ kind, maxUnavailable, maxSurge }) => maxUnavailable === 0 && !(kind === 'Deployment' && maxSurge > 0),
    );
    expect(remaining.some(({ action }) => action === 'wait')).toBe(isBlocked);

    for (const { name, kind, replicas, maxUnavailable, maxSurge } of drainedApps) {
      const appRequests = requests.filter(({ decision }) => decision.pod.labels.app === name);
      const surges = appRequests.filter(({ decision }) => decision.action === 'surge');
      const evictions = appRequests.filter(({ decision }) => decision.action === 'evict');
      // A replacement is Ready no sooner than 3 s after its predecessor is surged or evicted.
      const replacements = appRequests.filter(({ decision }) => decision.action === 'surge' || !decision.pod.surged);
      const desiredHealthy = maxUnavailable === undefined ? 0 : replicas.length - maxUnavailable;
      const canAvoidDowntime = kind === 'Deployment' && (maxSurge > 0 || replicas.length > 1);
      for (const [index, { offsetMs }] of evictions.entries()) {
        const readyCount =
          replicas.length - (index + 1) + replacements.filter((request) => request.offsetMs + 3000 <= offsetMs).length;
        expect(readyCount).toBeGreaterThanOrEqual(Math.max(desiredHealthy, canAvoidDowntime ? 1 : 0));
      }
      for (const { offsetMs } of surges) {
        const surgeCount =
          surges.filter((request) => request.offsetMs <= offsetMs).length -
          evictions.filter((request) => request.decision.pod.surged && request.offsetMs <= offsetMs).length;
        expect(surgeCount).toBeLessThanOrEqual(maxSurge);
      }
    }
  });
  await fc.assert(property, { ...PARAMETERS, numRuns: 500 });
});
