// The Exclusive invariant: one operation owns a node at a time. A node is cordoned and empty when a destructive step
// starts, and stays cordoned until that step is known to be over.
import { isDrainedOutcome } from './drain-records.ts';
import { getDrainDeadline, isSoleSender } from './drain-scope.ts';
import { getCheckTime, hasReturnedTwice, isCordoned, listPodsUnderStep, WATCH_LATENCY_MS } from './evidence.ts';
import { getObjectAt, holdsSometime } from './kubernetes/object-history.ts';

const HOOK_COMPLETION = 'lifecycle action completion';

const getBootId = (node) => node?.status.nodeInfo?.bootID;
const overridesOwner = ({ action, options }) => action === 'uncordon' || options.takeOver;

function isStepExempt(evidence, { kind, drain, at, startsHook }) {
  // The replacement for a scheduled event terminates first, and the lifecycle hook then holds the instance.
  if (!drain) return startsHook;
  if (kind !== HOOK_COMPLETION) return false;
  return at >= getDrainDeadline(evidence, drain) || (drain.report && !isDrainedOutcome(drain.report.outcome));
}

/** A drain that ends with another outcome during its step cannot report `forced`, but it has removed every pod. */
function isPodExcused(evidence, { drain, at }, pod) {
  const outcome = drain?.report?.outcome ?? drain?.inferredOutcomes?.[0];
  if (outcome === 'forced' || hasReturnedTwice(evidence, pod)) return true;
  return (
    drain !== undefined && !isDrainedOutcome(outcome) && pod.timelinePod.deletionStartedAt <= at + WATCH_LATENCY_MS
  );
}

function* checkStepStart(evidence, step) {
  const { kind, node: nodeName, at } = step;
  const node = evidence.nodes.get(nodeName);
  if (!getObjectAt(node, at) || isStepExempt(evidence, step)) return;
  const subject = `the ${kind} of node ${nodeName} started`;
  if (!holdsSometime(node, isCordoned, getCheckTime(evidence, step), at + WATCH_LATENCY_MS))
    yield `${subject} while it was not cordoned`;
  for (const pod of listPodsUnderStep(evidence, step))
    if (!isPodExcused(evidence, step, pod)) yield `${subject} under pod ${pod.name}`;
}

const awaitsBoot = ({ kind, drain }) => kind === 'reboot' || kind === 'termination' || drain?.options.waitForReboot;

/** `node` is the Node as it was at `time`. */
function isStepRunning({ nodes }, step, time, node) {
  const bootIdAtStart = getBootId(getObjectAt(nodes.get(step.node), step.at));
  return time < step.lastAliveAt || (awaitsBoot(step) && getBootId(node) === bootIdAtStart);
}

function* checkUncordon(evidence, step) {
  const { at, object, drains } =
    evidence.cordonChanges.find(
      (change) => change.node === step.node && change.at >= step.at && !isCordoned(change.object),
    ) ?? {};
  if (!object || drains.some((drain) => drain !== step.drain && overridesOwner(drain))) return;
  if (isStepRunning(evidence, step, at, object))
    yield `node ${step.node} was uncordoned before its ${step.kind} was over`;
}

/** The period from a run's first change to its last, which a command or a reboot extends. */
function getActivePeriod(evidence, drain) {
  const steps = evidence.steps.filter((step) => step.drain === drain);
  const writes = [...evidence.podWrites, ...evidence.cordonChanges].filter((write) => isSoleSender(write, drain));
  const times = [...writes, ...steps].map(({ at }) => at);
  const stepEndTimes = steps.map((step) => {
    const isAfterStep = ({ object, from }) => from > step.at && !isStepRunning(evidence, step, Infinity, object);
    const bootedAt = evidence.nodes.get(step.node)?.versions.find(isAfterStep)?.from ?? Infinity;
    const endedAt = Math.max(step.lastAliveAt ?? step.at, awaitsBoot(step) ? bootedAt - WATCH_LATENCY_MS : step.at);
    // A run that has reported has released its lease. The lease of a killed run lasts as long as its step.
    return drain.report || drain.inferredOutcomes ? Math.min(endedAt, drain.endedAt) : endedAt;
  });
  return { drain, start: Math.min(...times), end: Math.max(...times, ...stepEndTimes) };
}

function* checkSingleOwner(evidence, node, drains) {
  const periods = drains.map((drain) => getActivePeriod(evidence, drain));
  for (const owner of periods.filter(({ drain }) => drain.action !== 'uncordon')) {
    for (const { drain, start } of periods.filter((period) => period !== owner)) {
      const isOverriddenBy = (time) =>
        drains.some(
          (other) =>
            other !== owner.drain && overridesOwner(other) && other.endedAt >= owner.start && other.startedAt <= time,
        );
      const hasActed = owner.start < start && start < owner.end && !isOverriddenBy(start);
      // A run on a node that is already cordoned and empty can succeed with no change.
      const hasSucceeded =
        (isDrainedOutcome(drain.report?.outcome) || drain.inferredOutcomes) &&
        owner.start < drain.startedAt &&
        drain.endedAt < owner.end &&
        !isOverriddenBy(drain.endedAt);
      if (hasActed || hasSucceeded)
        yield `${drain.action} (${drain.id}) ran on node ${node} while ${owner.drain.action} (${owner.drain.id}) owned it`;
    }
  }
}

export function* checkExclusive(evidence) {
  for (const step of evidence.steps) {
    yield* checkStepStart(evidence, step);
    if (step.drain) yield* checkUncordon(evidence, step);
  }
  const manualDrains = evidence.drains.filter(({ trigger }) => trigger === 'manual');
  for (const [node, drains] of Map.groupBy(manualDrains, (drain) => drain.node))
    if (drains.length > 1) yield* checkSingleOwner(evidence, node, drains);
}
