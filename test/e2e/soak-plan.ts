// Everything random in a soak round, as a pure function of its seed.
import { countBy } from 'es-toolkit';
import { createOccurrenceCounter } from '../testenv/call-keys.ts';
import { buildDaemonSet, buildDeployment, buildPdb, buildStatefulSet } from '../testenv/kubernetes/manifests.ts';
import { createSeededRandom } from '../testenv/seeded-random.ts';

export const DRAINED_NODES = ['a', 'b', 'c'];
export const ALL_NODES = [...DRAINED_NODES, 'd', 'e'];
/** Few rounds that together include most kinds of trigger, fault and interruption. */
export const DEFAULT_SEEDS = [2, 13, 24];
const FAULT_KINDS = ['apiOutage', 'networkErrors', 'killedTasks', 'deadKubelet', 'kubectlDrain'];
const MAX_START_DELAY_MS = 1500;
const MAX_STAGE_DELAY_MS = 800;
const MANUAL_ACTIONS = ['drain', 'maintain', 'restart'];
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGKILL', 'SIGKILL'];

const STRATEGIES = [undefined, undefined, { type: 'Recreate' }, { rollingUpdate: { maxSurge: 2 } }];
const PDB_SPECS = [
  undefined,
  undefined,
  { maxUnavailable: 1 },
  { maxUnavailable: 1 },
  { minAvailable: 1 },
  { minAvailable: '50%' },
  { maxUnavailable: 0 },
];

// `occurrenceCount` limits faults to the first occurrences of a call. A time window would depend on the machine's speed.
const CALL_FAULTS = {
  networkErrors: {
    percent: 10,
    occurrenceCount: 3,
    createFault: ({ pickItem }) => pickItem(['reset', 'lose-response', 'repeat']),
  },
  killedTasks: { percent: 30, occurrenceCount: 2, createFault: ({ nextInt }) => ({ killAfterMs: nextInt(0, 400) }) },
  duplicateEvents: { percent: 20, occurrenceCount: Infinity, createFault: () => 'duplicate' },
};

function planApp(name, { nextInt, pickItem, nextBoolean }) {
  const podNodes = Array.from({ length: nextInt(1, 5) }, () => pickItem(ALL_NODES));
  const strategy = pickItem(STRATEGIES);
  const options = {
    strategy,
    startMs: nextInt(0, 1500),
    stopMs: nextInt(0, 1000),
    gracePeriodSeconds: nextInt(1, 4),
    annotations: nextBoolean(8) ? { 'spillway/drain': 'wait' } : {},
  };
  const pdbSpec = pickItem(PDB_SPECS);
  const buildWorkload = nextBoolean(75) ? buildDeployment : buildStatefulSet;
  return {
    name,
    strategy,
    manifest: buildWorkload(name, options),
    on: countBy(podNodes, String),
    pdb: pdbSpec && buildPdb(name, pdbSpec),
  };
}

/** The signal is sent `delayMs` after the run has reached `stage`, so it does not depend on the machine's speed. */
const planInterruption = (action, { nextInt, pickItem }) => ({
  signal: pickItem(SIGNALS),
  stage: pickItem(action === 'drain' ? ['start', 'cordon', 'cordon'] : ['start', 'cordon', 'step', 'step']),
  delayMs: nextInt(0, MAX_STAGE_DELAY_MS),
  followUp: pickItem(['rerun', 'uncordon']),
});

/** A second run starts `delayMs` after the node's cordon. */
function planCliRuns(kind, random) {
  const { nextInt, pickItem, nextBoolean } = random;
  const action = kind === 'manual' ? pickItem(MANUAL_ACTIONS) : undefined;
  return {
    action,
    interruption: action && nextBoolean(60) ? planInterruption(action, random) : undefined,
    secondRun: nextBoolean(action ? 50 : 20)
      ? { action: pickItem(MANUAL_ACTIONS), delayMs: nextInt(0, MAX_STAGE_DELAY_MS) }
      : undefined,
  };
}

/** `faults` has an entry for each kind of fault that the round includes. Delays count from the start of the round. */
export function planSoakRound(seed) {
  const random = createSeededRandom(seed);
  const { nextInt, pickItem, nextBoolean } = random;
  const apps = Array.from({ length: nextInt(2, 6) }, (_, index) => planApp(`app${index}`, random));
  const daemonSets = nextBoolean(50) ? [buildDaemonSet('logs')] : [];
  const triggerKinds = DRAINED_NODES.map(() => pickItem(['hook', 'hook', 'manual', 'spot', 'manual']));
  const faultKinds = FAULT_KINDS.filter(() => nextBoolean(40));
  return {
    apps,
    extraManifests: [...apps.flatMap(({ pdb }) => pdb ?? []), ...daemonSets],
    triggers: DRAINED_NODES.map((node, index) => ({
      node,
      kind: triggerKinds[index],
      delayMs: nextInt(0, MAX_START_DELAY_MS),
      ...planCliRuns(triggerKinds[index], createSeededRandom(seed, node)),
    })),
    faults: Object.fromEntries(
      faultKinds.map((kind) => [kind, { delayMs: nextInt(0, MAX_START_DELAY_MS), durationMs: nextInt(300, 3000) }]),
    ),
  };
}

/**
 * Returns a function from a call's key to its fault, if any. The fault depends only on `seed`, `kind`, the key and how
 * often that key has occurred, so the order of concurrent calls does not change it.
 */
export function createFaultSchedule(seed, kind) {
  const { percent, occurrenceCount, createFault } = CALL_FAULTS[kind];
  const countOccurrence = createOccurrenceCounter();
  return (callKey) => {
    const occurrence = countOccurrence(callKey);
    const random = createSeededRandom(seed, kind, callKey, occurrence);
    return occurrence <= occurrenceCount && random.nextBoolean(percent) ? createFault(random) : undefined;
  };
}

/** `nodeNames` maps instance IDs, which differ between runs, to node names, which do not. */
function findNodeName(document, nodeNames) {
  const text = JSON.stringify(document);
  return nodeNames.entries().find(([instanceId]) => text.includes(instanceId))?.[1];
}

export const formatTaskKey = ({ task, input }, nodeNames) => `${task} ${findNodeName(input, nodeNames)}`;

export const formatEventKey = ({ 'detail-type': detailType, detail }, nodeNames) =>
  [detailType, detail.state ?? detail.status, findNodeName(detail, nodeNames)].join(' ');
