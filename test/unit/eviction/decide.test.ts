import { expect, test } from 'vitest';
import { decide } from '../../../functions/eviction/decide.ts';
import { createSelector } from '../../../functions/model/selector.ts';
import { createDecisionContext, createNode, createPod, createSnapshot, MINUTE_MS, SURGED, T0 } from '../factories.ts';

const STARTING = { readyAt: undefined, createdAt: T0, scheduledAt: T0 };
const PENDING = { ...STARTING, nodeName: undefined, unschedulableMessage: 'full' };
const createForecast = (lacksCapacity) => ({
  placementFailures: new Map(
    ['web-1', 'web-2', 'db-1', 'db-2'].map((uid) => [
      uid,
      { message: '0/1 nodes fit', cause: lacksCapacity ? 'capacity' : 'constraint' },
    ]),
  ),
});
const FULL_CLUSTER = createForecast(true);
const NO_MATCHING_NODE = createForecast(false);
const LOCAL_SERVICE = {
  localTrafficServices: [{ namespace: 'shop', name: 'web', selector: createSelector({ app: 'web' }) }],
};
const FORCE_DELETE_AT = T0 + 30 * MINUTE_MS - 50_000;

const createStatefulPod = (name, overrides) => createPod(name, { kind: 'StatefulSet', ...overrides });
const createPodOnB = (name, overrides) => createPod(name, { nodeName: 'b', ...overrides });
const createDrainingNode = (name, observedAt) =>
  createNode(name, {
    drainState: { version: 1, observedAt, leases: [{ phase: 'moving', expiresAt: T0 + 20 * MINUTE_MS }] },
  });

test.each([
  [
    'skips DaemonSet and mirror pods',
    [createPod('logs-1', { kind: 'DaemonSet' }), createStatefulPod('static-1', { mirror: true })],
    {},
    {},
    ['static-1 skip', 'logs-1 skip'],
  ],
  [
    'evicts one pod when disruptionsAllowed is 1',
    [createStatefulPod('db-1'), createStatefulPod('db-2'), createStatefulPod('db-3', { nodeName: 'b' })],
    { pdbs: { db: 2 } },
    {},
    ['db-1 evict', 'db-2 wait BudgetUpdating'],
  ],
  [
    'sends one eviction per PDB at a time when disruptionsAllowed is above 1',
    [createStatefulPod('db-1'), createStatefulPod('db-2'), createStatefulPod('db-3', { nodeName: 'b' })],
    { pdbs: { db: 1 } },
    {},
    ['db-1 evict', 'db-2 wait Evicting'],
  ],
  [
    'attempts an eviction when disruptionsAllowed is 0',
    [createStatefulPod('db-1')],
    { pdbs: { db: 1 } },
    {},
    ['db-1 evict BudgetNeverAllows'],
  ],
  [
    'ignores the PDB of a Pending pod',
    [createStatefulPod('db-1', { phase: 'Pending', readyAt: undefined })],
    { pdbs: { db: 1 } },
    {},
    ['db-1 evict'],
  ],
  [
    'evicts an unhealthy pod when its PDB has desiredHealthy pods',
    [createStatefulPod('db-1', { readyAt: undefined }), createStatefulPod('db-2', { nodeName: 'b' })],
    { pdbs: { db: 1 } },
    {},
    ['db-1 evict'],
  ],
  [
    'reports a PDB status that stays outdated as stale',
    [createStatefulPod('db-1'), createStatefulPod('db-2', { nodeName: 'b' })],
    { pdbs: { db: { desiredHealthy: 1, disruptionsAllowed: 0, statusOutdated: true } } },
    { now: T0 + MINUTE_MS },
    ['db-1 evict BudgetStale'],
  ],
  [
    'does not report a stale PDB just after a slow replacement became Ready',
    [createStatefulPod('db-1'), createStatefulPod('db-2', { nodeName: 'b', readyAt: T0 + MINUTE_MS })],
    { pdbs: { db: { desiredHealthy: 1, disruptionsAllowed: 0 } } },
    { now: T0 + MINUTE_MS },
    ['db-1 evict BudgetUpdating'],
  ],
  [
    'reports a replica that no controller creates as missing',
    [createStatefulPod('db-1')],
    { pdbs: { db: { desiredHealthy: 1, expectedPods: 2 } } },
    {},
    ['db-1 evict ReplacementMissing'],
  ],
  [
    'surges a pod whose node affinity names two nodes',
    [
      createPod('web-1', {
        nodeSelectorTerms: ['a', 'b'].map((name) => [{ key: 'metadata.name', operator: 'In', values: [name] }]),
      }),
    ],
    {},
    {},
    ['web-1 surge ReplacementStarting'],
  ],
  ['surges the last replica', [createPod('web-1')], {}, {}, ['web-1 surge ReplacementStarting']],
  [
    'does not count a replica on a cordoned node',
    [createPod('web-1'), createPodOnB('web-2')],
    { cordonedNodes: [createNode('b')] },
    {},
    ['web-1 surge ReplacementStarting'],
  ],
  [
    'keeps a surged pod while its replacement starts',
    [createPod('web-1', SURGED), createPodOnB('web-2', STARTING)],
    {},
    {},
    ['web-1 wait ReplacementStarting'],
  ],
  [
    'evicts a surged pod when its replacement is available',
    [createPod('web-1', SURGED), createPodOnB('web-2')],
    {},
    {},
    ['web-1 evict'],
  ],
  [
    'does not wait for a replica that was unavailable before the surge',
    [
      createPod('web-1', {
        ...SURGED,
        surgeReservation: { ...SURGED.surgeReservation, unavailablePodUids: ['web-3'] },
      }),
      createPodOnB('web-2'),
      createPodOnB('web-3', { readyAt: undefined }),
    ],
    {},
    {},
    ['web-1 evict'],
  ],
  [
    'does not wait for the replacement of a later eviction when the PDB allows a disruption',
    [createPod('web-1', SURGED), createPodOnB('web-2'), createPodOnB('web-3'), createPodOnB('web-4', STARTING)],
    { pdbs: { web: 2 } },
    {},
    ['web-1 evict'],
  ],
  [
    'does not count a Ready replica toward the PDB before minReadySeconds has passed',
    [createPod('web-1', SURGED), createPodOnB('web-2'), createPodOnB('web-3', { readyAt: T0 })],
    { pdbs: { web: 2 }, deployments: { web: { minReadySeconds: 10 } } },
    {},
    ['web-1 wait ReplacementStarting'],
  ],
  [
    'keeps a surged only replica although desiredHealthy is 0',
    [createPod('web-1', SURGED), createPodOnB('web-2', STARTING)],
    { pdbs: { web: 0 } },
    {},
    ['web-1 wait ReplacementStarting'],
  ],
  [
    'gives an allowed disruption to a pod without a replacement before a surged pod',
    [createPod('web-1', SURGED), createPod('web-2'), createPodOnB('web-3')],
    { pdbs: { web: 2 } },
    {},
    ['web-2 evict', 'web-1 wait BudgetUpdating'],
  ],
  [
    'does not evict a surged pod while its PDB status is being updated',
    [createPod('web-1', SURGED), createPodOnB('web-2')],
    { pdbs: { web: { desiredHealthy: 1, currentHealthy: 1, disruptionsAllowed: 0 } } },
    {},
    ['web-1 wait BudgetUpdating'],
  ],
  [
    'attempts to evict a surged pod when its PDB status stays outdated',
    [createPod('web-1', SURGED), createPodOnB('web-2')],
    { pdbs: { web: { desiredHealthy: 1, currentHealthy: 1, disruptionsAllowed: 0 } } },
    { now: T0 + MINUTE_MS },
    ['web-1 evict BudgetStale'],
  ],
  [
    'counts the surge reservation of another drain against maxSurge',
    [createPod('web-1'), createPodOnB('web-2', { surgeReservation: { expiresAt: T0 + 1 } })],
    { cordonedNodes: [createDrainingNode('b')] },
    {},
    ['web-1 wait SurgeLimit'],
  ],
  [
    'ignores an expired surge reservation',
    [createPod('web-1'), createPodOnB('web-2', { surgeReservation: { expiresAt: T0 } })],
    { cordonedNodes: [createDrainingNode('b')] },
    {},
    ['web-1 surge ReplacementStarting'],
  ],
  [
    'counts a pod of another revision that has just been deleted against maxSurge',
    [createPod('web-1'), createPodOnB('web-2', { deletionTimestamp: T0 + 30_000, controller: { uid: 'newer' } })],
    {},
    {},
    ['web-1 wait SurgeLimit'],
  ],
  [
    'does not count it once it would have been replaced',
    [createPod('web-1'), createPodOnB('web-2', { deletionTimestamp: T0 + 30_000, controller: { uid: 'newer' } })],
    {},
    { now: T0 + 3000 },
    ['web-1 surge ReplacementStarting'],
  ],
  [
    'does not wait for a drain whose lease has expired',
    [createStatefulPod('db-1'), createStatefulPod('db-2', { nodeName: 'b' })],
    { node: createDrainingNode('a', 2), cordonedNodes: [createDrainingNode('b', 1)] },
    { now: T0 + 20 * MINUTE_MS },
    ['db-1 evict'],
  ],
  [
    'does not treat pods that run to completion as replicas',
    ['step-1', 'step-2'].map((name) => createPod(name, { kind: 'Workflow', restartPolicy: 'Never' })),
    {},
    {},
    ['step-1 evict', 'step-2 evict'],
  ],
  [
    "does not hold a last replica in class 2 for another revision's image error",
    [
      createPod('web-1'),
      createPodOnB('web-2', { ...STARTING, controller: { uid: 'newer' }, startup: { cannotStart: true } }),
    ],
    { deployments: { web: { replicas: 1 } } },
    { now: T0 + 3 * MINUTE_MS },
    ['web-1 evict'],
  ],
  [
    'does not take the age of a leader that became Ready late for its startup time',
    [createPod('web-1', { ...SURGED, readyAt: T0 - MINUTE_MS }), createPodOnB('web-2', STARTING)],
    {},
    { now: T0 + 3 * MINUTE_MS },
    ['web-1 evict'],
  ],
  [
    'without surge, evicts in the drain with the earlier observedAt',
    [createPod('web-1'), createPodOnB('web-2')],
    { node: createDrainingNode('a', 1), cordonedNodes: [createDrainingNode('b', 2)] },
    { policy: { surge: false } },
    ['web-1 evict'],
  ],
  [
    'without surge, waits in the drain with the later observedAt',
    [createPod('web-1'), createPodOnB('web-2')],
    { node: createDrainingNode('a', 2), cordonedNodes: [createDrainingNode('b', 1)] },
    { policy: { surge: false } },
    ['web-1 wait LastReplica'],
  ],
  [
    'without surge, waits for the earlier drain with no timeout',
    [createPod('web-1'), createPodOnB('web-2')],
    { node: createDrainingNode('a', 2), cordonedNodes: [createDrainingNode('b', 1)] },
    { now: T0 + 10 * MINUTE_MS, policy: { surge: false } },
    ['web-1 wait LastReplica'],
  ],
  [
    'does not evict both replicas at once late in a drain',
    [createPod('web-1'), createPod('web-2')],
    {},
    { now: T0 + 10 * MINUTE_MS, policy: { surge: false } },
    ['web-1 evict', 'web-2 wait ReplacementStarting'],
  ],
  [
    'waits for a replacement whose image pull is slow',
    [createPod('web-1'), createPodOnB('web-2', { ...STARTING, startup: { changedAt: T0, isInitializing: true } })],
    {},
    { now: T0 + 10 * MINUTE_MS, policy: { surge: false } },
    ['web-1 wait ReplacementFailing'],
  ],
  [
    'stops waiting for a replacement that no other node matches',
    [createPod('web-1'), createPodOnB('web-2', PENDING)],
    NO_MATCHING_NODE,
    { now: T0 + 10 * MINUTE_MS, policy: { surge: false } },
    ['web-1 evict'],
  ],
  [
    'after a read error, blocks only pods that may be a last replica or need a surge',
    [createStatefulPod('db-1'), createStatefulPod('db-2'), createPod('web-1')],
    { requestFailures: [{ resource: 'pods', reason: { code: 'ApiError' }, isNeededBy: () => true }] },
    {},
    ['db-1 evict', 'db-2 wait ApiError', 'web-1 wait ApiError'],
  ],
  [
    'after a read error, does not block a pod that does not need the read',
    [createStatefulPod('db-1'), createPod('web-1')],
    {
      requestFailures: [{ resource: 'pods', reason: { code: 'ApiError' }, isNeededBy: ({ name }) => name === 'db-1' }],
    },
    {},
    ['db-1 wait ApiError', 'web-1 surge ReplacementStarting'],
  ],
  [
    'evicts a last replica without a surge if a read is forbidden',
    [createPod('web-1')],
    { requestFailures: [{ resource: 'deployments', reason: { code: 'Forbidden' }, isNeededBy: () => true }] },
    {},
    ['web-1 evict'],
  ],
  [
    'reports a pod that is terminating after its grace period as overdue',
    [createStatefulPod('db-1', { deletionTimestamp: T0 - MINUTE_MS })],
    {},
    {},
    ['db-1 wait StopOverdue'],
  ],
  [
    'skips a terminating pod after skipWaitForDeleteTimeout',
    [createStatefulPod('db-1', { deletionTimestamp: T0 - MINUTE_MS })],
    {},
    { policy: { skipWaitForDeleteTimeout: 30 } },
    ['db-1 skip forced'],
  ],
  [
    'does not force-delete a blocked pod before its force-delete time',
    [createStatefulPod('db-1')],
    { pdbs: { db: 1 } },
    { now: FORCE_DELETE_AT - 1 },
    ['db-1 evict BudgetNeverAllows'],
  ],
  [
    'force-deletes a blocked pod at its force-delete time',
    [createStatefulPod('db-1')],
    { pdbs: { db: 1 } },
    { now: FORCE_DELETE_AT },
    ['db-1 force-delete BudgetNeverAllows forced'],
  ],
  [
    'does not force-delete when onDeadline is abort',
    [createStatefulPod('db-1')],
    { pdbs: { db: 1 } },
    { now: FORCE_DELETE_AT, policy: { onDeadline: 'abort' } },
    ['db-1 evict BudgetNeverAllows'],
  ],
  [
    'force-deletes the pods of one PDB one at a time',
    [createStatefulPod('db-1'), createStatefulPod('db-2')],
    { pdbs: { db: 2 } },
    { now: FORCE_DELETE_AT - MINUTE_MS },
    ['db-1 force-delete BudgetNeverAllows forced', 'db-2 evict BudgetNeverAllows'],
  ],
  [
    'overrides a do-not-evict annotation through the Eviction API',
    [createStatefulPod('db-1', { drainAnnotations: { 'spillway/drain': 'wait' } })],
    {},
    { now: FORCE_DELETE_AT },
    ['db-1 evict OptedOut forced'],
  ],
  [
    'starts the next eviction group when the previous one times out',
    [createStatefulPod('db-1', { deletionTimestamp: T0 }), createStatefulPod('dns-1', { systemCritical: true })],
    {},
    { now: FORCE_DELETE_AT },
    ['db-1 wait StopOverdue', 'dns-1 evict'],
  ],
  [
    'keeps the next eviction group while force-deleted pods stop',
    [createStatefulPod('db-1'), createStatefulPod('dns-1', { systemCritical: true })],
    { pdbs: { db: 1 } },
    { now: FORCE_DELETE_AT },
    ['db-1 force-delete BudgetNeverAllows forced', 'dns-1 wait EarlierWave'],
  ],
  [
    'does not count blocked pods against batchSize',
    [
      createStatefulPod('a-1', { drainAnnotations: { 'spillway/drain': 'wait' } }),
      createStatefulPod('b-1'),
      createStatefulPod('c-1'),
    ],
    {},
    { policy: { batchSize: 1 } },
    ['a-1 wait OptedOut', 'b-1 evict', 'c-1 wait Evicting'],
  ],
  [
    'holds a surged last replica that lacks capacity beyond surgeTimeout',
    [createPod('web-1', SURGED), createPod('web-2', PENDING)],
    FULL_CLUSTER,
    { now: T0 + 10 * MINUTE_MS },
    ['web-1 wait ReplacementPending'],
  ],
  [
    'evicts that replica after surgeTimeout with allowDowntime',
    [createPod('web-1', SURGED), createPod('web-2', PENDING)],
    FULL_CLUSTER,
    { now: T0 + 3 * MINUTE_MS, policy: { allowDowntime: true } },
    ['web-1 evict'],
  ],
  [
    'limits a class 3 wait to a third of the timeout',
    [createPod('web-1', SURGED), createPod('web-2', PENDING)],
    NO_MATCHING_NODE,
    { now: T0 + MINUTE_MS, policy: { timeout: '3m' } },
    ['web-1 evict'],
  ],
  [
    'extends a class 3 wait for a pod that started slowly',
    [createPod('web-1', { ...SURGED, readyAt: T0 - 56 * MINUTE_MS }), createPod('web-2', PENDING)],
    NO_MATCHING_NODE,
    { now: T0 + 7 * MINUTE_MS },
    ['web-1 wait ReplacementPending'],
  ],
  [
    'does not count the end of a class 2 wait as forced',
    [createPod('web-1', SURGED), createPod('web-2', PENDING)],
    FULL_CLUSTER,
    { now: FORCE_DELETE_AT },
    ['web-1 evict ReplacementPending'],
  ],
  [
    'holds a last replica that cannot be surged and lacks capacity',
    [createStatefulPod('db-1'), createPod('web-1')],
    FULL_CLUSTER,
    { policy: { surge: false } },
    ['db-1 wait NoCapacity', 'web-1 wait NoCapacity'],
  ],
  [
    'evicts such a replica at once from a terminating instance',
    [createStatefulPod('db-1'), createPod('web-1')],
    FULL_CLUSTER,
    { isTerminating: true, policy: { surge: false } },
    ['db-1 evict', 'web-1 evict'],
  ],
  [
    'holds it on a terminating instance if another replica is already Pending',
    [createStatefulPod('db-1'), createStatefulPod('db-2', PENDING)],
    FULL_CLUSTER,
    { isTerminating: true, now: T0 + 10 * MINUTE_MS },
    ['db-1 wait ReplacementPending'],
  ],
  ['evicts it at once if no other node matches', [createStatefulPod('db-1')], NO_MATCHING_NODE, {}, ['db-1 evict']],
  [
    'holds only the endpoint of a Local Service for the load balancer',
    [createPod('web-1'), createPodOnB('web-2'), createStatefulPod('dns-1', { systemCritical: true })],
    LOCAL_SERVICE,
    {},
    ['web-1 wait LoadBalancerDelay', 'dns-1 evict'],
  ],
  [
    'evicts that endpoint when loadBalancerDelay has passed since the exclusion',
    [createPod('web-1'), createPodOnB('web-2')],
    { ...LOCAL_SERVICE, node: createNode('a', { drainState: { leases: [], excludedAt: T0 } }) },
    { now: T0 + MINUTE_MS },
    ['web-1 evict'],
  ],
  [
    'moves one endpoint first if only this node serves',
    [createStatefulPod('web-1'), createStatefulPod('web-2')],
    LOCAL_SERVICE,
    {},
    ['web-1 evict', 'web-2 wait ReplacementStarting'],
  ],
  [
    'honors a do-not-evict annotation on an unreachable node',
    [createStatefulPod('db-1', { drainAnnotations: { 'spillway/drain': 'wait' } })],
    { node: createNode('a', { unreachable: true }) },
    {},
    ['db-1 wait OptedOut'],
  ],
  [
    'never evicts a late pod whose data needs consent',
    [
      createStatefulPod('db-1', { emptyDirs: [{ name: 'tmp' }] }),
      createStatefulPod('new-1', { emptyDirs: [{ name: 'tmp' }], phase: 'Pending', readyAt: undefined }),
    ],
    {},
    { enforcesConsent: true, now: FORCE_DELETE_AT },
    ['db-1 wait ConsentRequired', 'new-1 evict'],
  ],
])('%s', (_, pods, cluster, contextOverrides, expected) => {
  const context = createDecisionContext({ attemptedGroupCount: 9, ...contextOverrides });

  const { podDecisions } = decide(createSnapshot(pods, cluster), context);

  expect(
    podDecisions.map(({ pod, action, waitReason, forced }) =>
      [pod.name, action, waitReason?.code, forced && 'forced'].filter(Boolean).join(' '),
    ),
  ).toEqual(expected);
});

test.each([
  ['no other node serves', [createPod('web-1', SURGED), createPodOnB('web-2', STARTING)], false],
  ['another node serves', [createPod('web-1', SURGED), createPodOnB('web-2')], true],
  ['only a cordoned node serves too', [createPod('web-1'), createPod('web-2', { nodeName: 'c' })], false],
  ['the only endpoint cannot be surged', [createStatefulPod('web-1')], true],
])('mayExcludeNode for a Local Service, when %s', (_, pods, expected) => {
  const snapshot = createSnapshot(pods, { ...LOCAL_SERVICE, cordonedNodes: [createNode('c')] });

  expect(decide(snapshot, createDecisionContext()).mayExcludeNode).toBe(expected);
});
