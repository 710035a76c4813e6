// Compares the drains of one scenario by kubectl and by Spillway. Every function is pure.
import { countBy } from 'es-toolkit';
import { isReady, matchesSelector } from '../testenv/kubernetes/pod-state.ts';

export const CLASS_3_TIMEOUT_MS = 4000;
/** Durations start at the cordon, so they exclude process start-up. This allows for API latency and process exit. */
export const LATENCY_ALLOWANCE_MS = 1000;

/**
 * The time from `startedAt` to `endedAt` in which a Ready pod on `nodeName` was in a wait of class 1 or 2: its PDB
 * allowed no disruption, or it was in one of `capacityWaits`, each of which has a pod's `uid` and a `startedAt`.
 */
export function getExemptWaitMs(history, { nodeName, startedAt, endedAt, capacityWaits = [] }) {
  const state = { pods: new Map(), pdbs: new Map() };
  const blocksPod = (pdb) =>
    pdb.status.disruptionsAllowed === 0 &&
    state.pods.values().some((pod) => pod.spec.nodeName === nodeName && isReady(pod) && matchesSelector(pdb, pod));
  const isWaiting = ({ uid }) => state.pods.has(uid) && isReady(state.pods.get(uid));
  const getWaitStart = () =>
    state.pdbs.values().some(blocksPod)
      ? startedAt
      : Math.min(...capacityWaits.filter(isWaiting).map((wait) => wait.startedAt));
  let waitMs = 0;
  let previousAt = startedAt;
  for (const { collection, type, object, at } of [...history, { at: endedAt }]) {
    const changedAt = Math.min(endedAt, Math.max(previousAt, at));
    waitMs += Math.max(0, changedAt - Math.max(previousAt, getWaitStart()));
    previousAt = changedAt;
    if (type === 'DELETED') state[collection]?.delete(object.metadata.uid);
    else state[collection]?.set(object.metadata.uid, object);
  }
  return waitMs;
}

/** The lowest class, 1 or 2, of the waits for which the report names a pod, a reason and an object. */
function getNamedWaitClass({ outcome, blockers }) {
  const named = outcome === 'aborted' ? blockers.filter(({ pod, reason, object }) => pod && reason && object) : [];
  return [1, 2].find((waitClass) => named.some((blocker) => blocker.class === waitClass));
}

const getExpectedPlanOutcome = ({ outcome }) => (outcome === 'aborted' ? 'blocked' : outcome);

/** By app, Spillway's minimum Ready count minus kubectl's. */
const listReadyDifferences = ({ kubectl, spillway }) =>
  Object.entries(kubectl.minReady).map(([app, count]) => ({ app, difference: (spillway.minReady[app] ?? 0) - count }));

function* checkLive({ kubectl, spillway }) {
  if (!kubectl.isFinished || spillway.isFinished || getNamedWaitClass(spillway)) return;
  const waits = spillway.blockers.map((blocker) => `${blocker.reason} (class ${blocker.class})`).join(', ');
  yield `kubectl finished, but Spillway ended as ${spillway.outcome} with the waits: ${waits || 'none'}`;
}

function* checkReadyCounts(result) {
  const { kubectl, spillway } = result;
  for (const { app, difference } of listReadyDifferences(result))
    if (difference < 0)
      yield `${app} had ${spillway.minReady[app] ?? 0} Ready pods with Spillway, and ${kubectl.minReady[app]} with kubectl`;
}

function* checkDuration({ kubectl, spillway, evictionGroupCount }) {
  if (!kubectl.isFinished || !spillway.isFinished) return;
  const durationMs = spillway.durationMs - spillway.exemptWaitMs;
  const limitMs = kubectl.durationMs + evictionGroupCount * CLASS_3_TIMEOUT_MS + LATENCY_ALLOWANCE_MS;
  if (durationMs > limitMs)
    yield `Spillway took ${durationMs} ms outside class 1 and 2 waits, and the limit is ${limitMs} ms (kubectl ${kubectl.durationMs} ms, ${evictionGroupCount} eviction groups)`;
}

function* checkPlan({ spillway, isDetermined }) {
  if (isDetermined && spillway.planOutcome !== getExpectedPlanOutcome(spillway))
    yield `plan predicted ${spillway.planOutcome}, but the drain ended as ${spillway.outcome}`;
}

const CHECKS = {
  Live: checkLive,
  Ready: checkReadyCounts,
  Duration: checkDuration,
  Plan: checkPlan,
  Invariant: ({ spillway }) => spillway.invariantViolations,
};

export const listViolations = (result) =>
  Object.entries(CHECKS).flatMap(([name, check]) => [...check(result)].map((message) => `${name}: ${message}`));

/** The counts that the manual reports. */
export function summarizeResults(results) {
  const countResults = (predicate) => results.filter(predicate).length;
  const countWaits = (waitClass) =>
    countResults(({ kubectl, spillway }) => kubectl.isFinished && getNamedWaitClass(spillway) === waitClass);
  const differences = results.flatMap(listReadyDifferences).map(({ difference }) => Math.sign(difference));
  const countWorkloads = (sign) => differences.filter((difference) => difference === sign).length;
  const outcomeCounts = Object.entries(countBy(results, ({ spillway }) => spillway.outcome));
  return {
    seeds: results.length,
    'seeds with a violation': countResults((result) => listViolations(result).length > 0),
    'kubectl finished': countResults(({ kubectl }) => kubectl.isFinished),
    'Spillway finished': countResults(({ spillway }) => spillway.isFinished),
    'only Spillway finished': countResults(({ kubectl, spillway }) => spillway.isFinished && !kubectl.isFinished),
    'only kubectl finished, class 1 wait': countWaits(1),
    'only kubectl finished, class 2 wait': countWaits(2),
    ...Object.fromEntries(outcomeCounts.map(([outcome, count]) => [`outcome ${outcome}`, count])),
    'workloads with fewer Ready pods than with kubectl': countWorkloads(-1),
    'workloads with as many': countWorkloads(0),
    'workloads with more': countWorkloads(1),
    'outcome determined': countResults(({ isDetermined }) => isDetermined),
    'outcome determined and predicted': countResults(
      ({ isDetermined, spillway }) => isDetermined && spillway.planOutcome === getExpectedPlanOutcome(spillway),
    ),
  };
}
