// Generates the cluster of a differential test from a seed, and says what follows from its specification alone.
import { countBy, mapValues, sum } from 'es-toolkit';
import { ROLLOUT_TEMPLATE_HASH } from '../testenv/kubernetes/rollouts.ts';
import { createSeededRandom } from '../testenv/seeded-random.ts';

export const DRAINED_NODE = 'a';
const MAX_DRAINED_POD_COUNT = 8;
const MAX_DRAINED_REPLICA_COUNT = 3;

const repeatByWeight = (weights) => Object.entries(weights).flatMap(([value, weight]) => Array(weight).fill(value));
const KINDS = repeatByWeight({
  Deployment: 7,
  StatefulSet: 3,
  ReplicaSet: 1,
  ReplicationController: 1,
  Rollout: 2,
  Job: 1,
  Pod: 1,
});
const CONSTRAINTS = repeatByWeight({
  none: 9,
  nodeAffinity: 2,
  pinned: 1,
  podAffinity: 3,
  antiAffinity: 2,
  zoneSpread: 1,
  hostnameSpread: 1,
});
const STRATEGIES = [
  undefined,
  undefined,
  { type: 'RollingUpdate', rollingUpdate: { maxSurge: 2, maxUnavailable: 0 } },
  { type: 'RollingUpdate', rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } },
  { type: 'Recreate' },
];
// The API server retries concurrent evictions under one PDB after 500 ms. A shorter startup than these would let that
// delay decide kubectl's minimum Ready count. With longer ones, pacing three pods would take more than a class 3 timeout.
const STARTUPS = [{ startMs: 1200 }, { pullMs: 900, startMs: 300 }, { initMs: 500, startupProbeMs: 500, startMs: 200 }];
const SLOW_STARTUP = { startMs: 2000 };
const READINESS_FAULTS = [
  { leaderElected: true },
  { leaderElected: true },
  { neverReady: true },
  { crash: true },
  { replacements: { neverReady: true } },
  { replacements: { crash: true } },
  { replacements: { imagePullError: true } },
];

const countPods = ({ on }) => sum(Object.values(on));
const countDrainedPods = ({ on }) => on[DRAINED_NODE] ?? 0;
const listDrainedApps = ({ apps }) => apps.filter((app) => countDrainedPods(app) > 0);

/** The pod count by node, which satisfies the app's own constraint. The order of the keys is that of the pods. */
function generatePlacement({ nextInt, nextBoolean, pickItem }, { kind, constraint, anchor }, nodes, isOnDrainedNode) {
  const eligibleNodes = constraint === 'podAffinity' ? Object.keys(anchor.on) : nodes.map(({ name }) => name);
  const podCount = kind === 'Pod' ? 1 : pickItem([1, 1, 1, 2, 2, 3, 4]);
  const podNodes = Array.from({ length: podCount }, () =>
    constraint === 'pinned' ? DRAINED_NODE : pickItem(eligibleNodes),
  );
  const needsDrainedPod = isOnDrainedNode || nextBoolean(80);
  if (needsDrainedPod && eligibleNodes.includes(DRAINED_NODE)) podNodes[nextInt(0, podCount - 1)] = DRAINED_NODE;
  const on = countBy(constraint === 'antiAffinity' ? [...new Set(podNodes)] : podNodes, (name) => name);
  return mapValues(on, (count) => Math.min(count, MAX_DRAINED_REPLICA_COUNT));
}

function generateApp(random, name, nodes, earlierApps) {
  const { nextBoolean, pickItem } = random;
  const kind = pickItem(KINDS);
  const anchor = earlierApps.findLast((app) => app.quotaHeadroom === undefined && !app.anchorName);
  const pickedConstraint = pickItem(CONSTRAINTS);
  const constraint = pickedConstraint === 'podAffinity' && !anchor ? 'none' : pickedConstraint;
  const fault = nextBoolean(30) ? pickItem(READINESS_FAULTS) : undefined;
  // With OrderedReady, a StatefulSet creates no pod after one that is not Ready.
  const isParallel = (fault && !fault.replacements) || nextBoolean(30);
  const on = generatePlacement(random, { kind, constraint, anchor }, nodes, earlierApps.length === 0);
  const startup = pickItem(on[DRAINED_NODE] === 1 ? [...STARTUPS, SLOW_STARTUP] : STARTUPS);
  return {
    name,
    kind,
    on,
    constraint,
    anchorName: constraint === 'podAffinity' ? anchor.name : undefined,
    isSystemCritical: nextBoolean(20),
    strategy: kind === 'Deployment' ? pickItem(STRATEGIES) : undefined,
    podManagementPolicy: kind === 'StatefulSet' && isParallel ? 'Parallel' : undefined,
    // An app with a ResourceQuota has a namespace of its own.
    quotaHeadroom: constraint !== 'podAffinity' && nextBoolean(15) ? pickItem([0, 0, 1]) : undefined,
    timing: { ...startup, stopMs: pickItem([200, 200, 600]) },
    fault,
  };
}

function generatePdbs({ nextBoolean, pickItem }, apps) {
  const pickLimit = (podCount) => ({
    ...pickItem([
      { minAvailable: 1 },
      { minAvailable: podCount - 1 },
      { minAvailable: podCount - 1 },
      { minAvailable: '50%' },
      { minAvailable: '100%' },
      { maxUnavailable: 0 },
      { maxUnavailable: 1 },
      { maxUnavailable: 1 },
      { maxUnavailable: 2 },
      { maxUnavailable: '50%' },
      { maxUnavailable: '25%' },
    ]),
    unhealthyPodEvictionPolicy: pickItem([undefined, 'IfHealthyBudget', 'AlwaysAllow']),
  });
  const pdbs = apps
    .filter(({ kind }) => nextBoolean(kind === 'Deployment' ? 45 : 20))
    .map((app) => ({ name: app.name, appNames: [app.name], limit: pickLimit(countPods(app)) }));
  // A pod that has a PDB of its own too cannot be evicted at all.
  const sharedApps = apps.filter((app) => app.quotaHeadroom === undefined && app.kind !== 'Pod').slice(0, 2);
  if (sharedApps.length === 0 || !nextBoolean(7)) return pdbs;
  // If two apps competed for a disruption, a race in kubectl would decide their minimum Ready counts. A bare
  // pod would add a disruption, because it counts as healthy but not as expected.
  const isContended = listDrainedApps({ apps: sharedApps }).length > 1;
  const limit = isContended ? { maxUnavailable: 0 } : pickLimit(sum(sharedApps.map(countPods)));
  return [...pdbs, { name: 'shared', appNames: sharedApps.map(({ name }) => name), limit }];
}

/** Every pod requests the same memory, so a node's free capacity is its `freePodCount`. */
export function generateScenario(seed) {
  const random = createSeededRandom('differential', seed);
  const { nextInt, nextBoolean, pickItem } = random;
  const capacity = pickItem(['ample', 'ample', 'ample', 'tight', 'tight', 'none']);
  const pickFreePodCount = { ample: () => 20, tight: () => nextInt(1, 2), none: () => 0 }[capacity];
  const nodes = ['a', 'b', 'c', 'd'].slice(0, pickItem([1, 2, 2, 3, 3, 3, 4, 4])).map((name) => ({
    name,
    zone: pickItem(['us-east-1a', 'us-east-1b']),
    pool: pickItem(['general', 'general', 'compute']),
    freePodCount: pickFreePodCount(),
  }));
  const apps = [];
  for (const name of ['api', 'db', 'queue', 'web'].slice(0, nextInt(1, 4))) {
    const app = generateApp(random, name, nodes, apps);
    if (sum([...apps, app].map(countDrainedPods)) <= MAX_DRAINED_POD_COUNT) apps.push(app);
  }
  return { seed, capacity, nodes, apps, pdbs: generatePdbs(random, apps), hasDaemonSet: nextBoolean(40) };
}

/** No generated pod tolerates the cordon, so only the priority divides the pods into eviction groups. */
export const countEvictionGroups = (scenario) =>
  new Set(listDrainedApps(scenario).map(({ isSystemCritical }) => isSystemCritical)).size;

const listPdbs = ({ name }, { pdbs }) => pdbs.filter(({ appNames }) => appNames.includes(name));

/** Whether a PDB blocks a Ready pod whatever else happens. Only a Deployment's pod can be surged. */
function isAlwaysBlocked(app, scenario) {
  const pdbs = listPdbs(app, scenario);
  const allowsNothing = ({ limit }) => limit.maxUnavailable === 0 || limit.minAvailable === '100%';
  const isReady = !app.fault || app.fault.replacements;
  const isReplicated = !['Deployment', 'Job', 'Pod'].includes(app.kind);
  return pdbs.length > 1 || Boolean(isReady && isReplicated && pdbs.some(allowsNothing));
}

const canStartReplacement = ({ kind, constraint, isSystemCritical }, { nodes, capacity }) =>
  kind !== 'Pod' && constraint !== 'pinned' && nodes.length > 1 && (capacity !== 'none' || isSystemCritical);

/** Whether the outcome depends on a replacement that behaves worse than the app's Ready pods let one expect. */
function hasUnforeseeableReplacement(app, scenario) {
  if (!canStartReplacement(app, scenario)) return false;
  if (app.fault?.leaderElected) return Object.keys(app.on)[0] === DRAINED_NODE;
  if (!app.fault?.replacements) return false;
  const isAwaited = app.kind !== 'Job' && (countDrainedPods(app) > 1 || countPods(app) === 1);
  return isAwaited || listPdbs(app, scenario).length > 0;
}

/** Whether it depends on timing or on the scheduler's scores which app's replacement finds no node. */
function hasContendedCapacity(scenario) {
  const apps = listDrainedApps(scenario).filter(({ kind }) => kind !== 'Pod');
  const otherNodes = scenario.nodes.filter(({ name }) => name !== DRAINED_NODE);
  if (scenario.capacity !== 'tight' || otherNodes.length === 0 || apps.length < 2) return false;
  const isInsufficient = sum(otherNodes.map(({ freePodCount }) => freePodCount)) < sum(apps.map(countDrainedPods));
  return isInsufficient || apps.some(({ constraint }) => constraint !== 'none');
}

export function isOutcomeDetermined(scenario) {
  const apps = listDrainedApps(scenario);
  if (apps.some((app) => isAlwaysBlocked(app, scenario))) return true;
  return !hasContendedCapacity(scenario) && !apps.some((app) => hasUnforeseeableReplacement(app, scenario));
}

/** The names of the controllers for which nothing guarantees a Ready replacement before the last eviction. */
export function listAppsAllowedDowntime({ apps, capacity, nodes }) {
  function canReplaceFirst(app) {
    const { kind, strategy, quotaHeadroom, fault, constraint } = app;
    const hasMaxSurge = strategy?.type !== 'Recreate' && strategy?.rollingUpdate.maxSurge !== 0;
    const canSurge = kind === 'Deployment' && hasMaxSurge && quotaHeadroom !== 0;
    const canSchedule = capacity === 'ample' && nodes.length > 1 && constraint === 'none';
    return canSchedule && !fault && (canSurge || countPods(app) > 1);
  }
  return apps
    .filter((app) => !canReplaceFirst(app))
    .map(({ name, kind }) => (kind === 'Rollout' ? `${name}-${ROLLOUT_TEMPLATE_HASH}` : name));
}
