// The Reversible invariant: a node that returns to service keeps nothing that Spillway set, and everything that others
// set. The expected state of a node is its initial state plus the writes of every other user.
import { isDrainedOutcome } from './drain-records.ts';
import { getResourceVersion } from './kubernetes/informer.ts';
import { getNamespacedName, isFinished, isNodeBound, isTerminating } from './kubernetes/pod-state.ts';

const CORDON = 'spec.unschedulable';
const EXCLUSION_LABEL = 'label node.kubernetes.io/exclude-from-external-load-balancers';
const OUT_OF_SERVICE_TAINT = 'taint node.kubernetes.io/out-of-service:NoSchedule';
const DRAIN_STATE_ANNOTATION = 'annotation spillway/marks';
const USER_ANNOTATIONS = ['annotation spillway/drain', 'annotation spillway/surge'];
/** A run that is refused changes nothing, so it explains no cordon. */
const REFUSAL = /is owned by|is terminating/;

const isSpillwayField = (field) => field.includes(' spillway/') && !USER_ANNOTATIONS.includes(field);

/** Flattens a Node or Pod to a Map from field names, such as `label app`, to values. */
function getFields({ metadata: { labels = {}, annotations = {} }, spec: { taints = [], unschedulable } }) {
  return new Map([
    ...(unschedulable ? [[CORDON, 'true']] : []),
    ...Object.entries(labels).map(([key, value]) => [`label ${key}`, value]),
    ...Object.entries(annotations).map(([key, value]) => [`annotation ${key}`, value]),
    ...taints.map(({ key, effect, value = '' }) => [`taint ${key}:${effect}`, value]),
  ]);
}

/** Reverts what a drain changed before the watch started, as Spillway's annotations record it. */
function getInitialForeignFields(object) {
  const fields = getFields(object);
  const templateHash = fields.get('annotation spillway/surged');
  if (templateHash) fields.set('label pod-template-hash', templateHash);
  let drainState = {};
  try {
    drainState = JSON.parse(fields.get(DRAIN_STATE_ANNOTATION));
  } catch {
    // An absent or corrupt annotation attributes no field to Spillway.
  }
  if (drainState.cordoned && !drainState.held) fields.delete(CORDON);
  if (drainState.excluded) fields.delete(EXCLUSION_LABEL);
  if (drainState.outOfService) fields.delete(OUT_OF_SERVICE_TAINT);
  return fields;
}

/** Returns each surviving object of `collection` with its `actual` fields and its `expected` ones. */
function replayFields(history, collection, isSpillwayWrite) {
  const states = new Map();
  for (const { type, object } of history.filter((change) => change.collection === collection)) {
    const { uid } = object.metadata;
    const actual = getFields(object);
    const previous = states.get(uid) ?? { actual, expected: getInitialForeignFields(object) };
    const { expected } = previous;
    if (!isSpillwayWrite(object)) {
      for (const [field, value] of actual) if (previous.actual.get(field) !== value) expected.set(field, value);
      for (const field of previous.actual.keys()) if (!actual.has(field)) expected.delete(field);
    }
    for (const field of expected.keys()) if (isSpillwayField(field)) expected.delete(field);
    if (type === 'DELETED') states.delete(uid);
    else states.set(uid, { object, actual, expected });
  }
  return [...states.values()];
}

function* findLeakedFields(subject, { actual, expected }) {
  for (const field of actual.keys()) if (!expected.has(field)) yield `${subject} keeps ${field}, which Spillway set`;
}

function* findLostFields(subject, { actual, expected }) {
  for (const [field, value] of expected)
    if (actual.get(field) !== value) yield `${subject} lost ${field}=${value}, which another user set`;
}

const isUncordonReport = ({ action, trigger, outcome }) =>
  (action === 'uncordon' || trigger === 'launch') && outcome === 'clean';

/** `replace` and `retire` return false: their nodes stay cordoned only if the instance has left `InService`. */
function leavesNodeCordoned({ name, action, trigger = 'manual', outcome, keepCordon, summary = '' }) {
  if (trigger !== 'manual' && trigger !== 'scheduled') return true;
  if (outcome === 'failed' && REFUSAL.test(summary)) return false;
  if (keepCordon) return true;
  if (isDrainedOutcome(outcome)) return action === 'drain';
  // A run that is interrupted during a destructive step must say how to release its node.
  if (outcome === 'aborted') return summary.includes('stays cordoned') && summary.includes(`spillway uncordon ${name}`);
  return outcome !== 'not-started';
}

function isCordonJustified({ actual }, reports, pods) {
  if (reports.length > 0) return reports.slice(reports.findLastIndex(isUncordonReport) + 1).some(leavesNodeCordoned);
  // With no report, a drain is still running, or was killed, or has emptied the node.
  return actual.has(DRAIN_STATE_ANNOTATION) || pods.every(({ object }) => isNodeBound(object) || isFinished(object));
}

/**
 * `history` and `writes` come from the observer. `reports` are node reports, oldest first. The nodes in
 * `allowCordoned` may stay cordoned whatever their reports say.
 */
export function* checkReversible({ history, writes }, { reports, allowCordoned, allowStaleState }) {
  const writtenVersions = new Set(writes.map(({ resultVersion }) => resultVersion));
  const isSpillwayWrite = (object) => writtenVersions.has(getResourceVersion(object));
  const activePods = replayFields(history, 'pods', isSpillwayWrite).filter(({ object }) => !isTerminating(object));
  const podsByNode = Map.groupBy(activePods, ({ object }) => object.spec.nodeName);

  for (const node of replayFields(history, 'nodes', isSpillwayWrite)) {
    const { name } = node.object.metadata;
    const nodeReports = reports.filter((report) => report.name === name);
    const pods = podsByNode.get(name) ?? [];
    // An uncordon is the one operation that may remove the cordon of another user.
    if (nodeReports.some(isUncordonReport) && !node.actual.has(CORDON)) node.expected.delete(CORDON);
    yield* findLostFields(`node ${name}`, node);

    const isOutOfService =
      node.actual.has(CORDON) && (allowCordoned.includes(name) || isCordonJustified(node, nodeReports, pods));
    if (isOutOfService || allowStaleState) continue;
    yield* findLeakedFields(`node ${name}`, node);
    for (const pod of pods) {
      yield* findLeakedFields(`pod ${getNamespacedName(pod.object)}`, pod);
      yield* findLostFields(`pod ${getNamespacedName(pod.object)}`, pod);
    }
  }
}
