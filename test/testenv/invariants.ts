// Checks Spillway's invariants from outside, using watches, the audit log, the AWS account's records and the reports.
import { getNodeCommand, parseCliOptions } from './cli-arguments.ts';
import { checkNoDataLoss } from './data-loss.ts';
import { isSpillwayTerminateHook } from './destructive-steps.ts';
import { isReport } from './drain-records.ts';
import { getEarliestDeadline } from './drain-scope.ts';
import { collectEvidence } from './evidence.ts';
import { checkExclusive } from './exclusivity.ts';
import { recordInstanceStates } from './instance-states.ts';
import { checkReversible } from './reversibility.ts';
import { checkTruthful } from './truthfulness.ts';

const DEFAULT_DRAIN_TIMEOUT_MS = 30 * 60_000;
const MAX_DEADLINE_MARGIN_MS = 20_000;
/** Allows for comparing timestamps that different processes recorded. */
const TIMESTAMP_TOLERANCE_MS = 250;
/** How long after its deadline a lifecycle action may still be completed. */
const COMPLETION_TOLERANCE_MS = 5000;
/** A report lists at most this many force-deleted pods. */
const MAX_REPORTED_PODS = 40;

/**
 * Returns a function from a timeline pod to its earliest force-delete time, in a drain that began at `startedAt`.
 * `laterPodCount` is how many pods of the same PDB are force-deleted after it.
 */
export function getForceDeleteSchedule(startedAt, timeoutMs, laterPodCount = 0) {
  const marginMs = Math.min(MAX_DEADLINE_MARGIN_MS, timeoutMs / 10);
  const staggerMs = (laterPodCount * timeoutMs) / 30;
  return ({ terminationGracePeriodSeconds }) =>
    startedAt +
    Math.max(timeoutMs / 2, timeoutMs - marginMs - terminationGracePeriodSeconds * 1000 - staggerMs) -
    TIMESTAMP_TOLERANCE_MS;
}

function* checkBounded(actions, { timeoutMs, allowHeartbeatTimeout }) {
  for (const { instanceId, startedAt, endedAt, endedBy } of actions) {
    const subject = `the lifecycle action of ${instanceId}`;
    if (endedAt === undefined) yield `${subject} is still open`;
    else if (endedBy === 'timer' && !allowHeartbeatTimeout) yield `${subject} ended by its HeartbeatTimeout`;
    else if (endedBy === 'call' && endedAt > startedAt + timeoutMs + COMPLETION_TOLERANCE_MS)
      yield `${subject} was completed ${endedAt - startedAt - timeoutMs} ms after its deadline`;
  }
}

const hadStopped = ({ stoppedAt, finishedAt, deletionStartedAt, deletedAt }, time) =>
  stoppedAt <= time || finishedAt <= time || (deletionStartedAt < time && deletedAt <= time + TIMESTAMP_TOLERANCE_MS);

function* checkNoEarlyRelease(actions, { timeline, nodeNames, timeoutMs, allowEarlyCompletion }) {
  for (const { instanceId, startedAt, endedAt, endedBy } of actions) {
    const isExempt = allowEarlyCompletion === true || allowEarlyCompletion.includes(instanceId);
    const isAtDeadline = endedAt >= getEarliestDeadline(startedAt, timeoutMs);
    if (isExempt || isAtDeadline || endedBy !== 'call' || !nodeNames.has(instanceId)) continue;
    for (const pod of timeline.pods) {
      if (pod.node !== nodeNames.get(instanceId) || pod.isDaemonOrMirrorPod || pod.createdAt >= endedAt) continue;
      if (!hadStopped(pod, endedAt))
        yield `the lifecycle action of ${instanceId} was completed before pod ${pod.name} had stopped`;
    }
  }
}

function* checkExplained(reports) {
  for (const { name, blockers = [] } of reports)
    for (const blocker of blockers)
      for (const field of ['reason', 'message', 'remedy', 'outlook'])
        if (!blocker[field] || /undefined|NaN|\[object/.test(blocker[field]))
          yield `a blocker of node ${name} has the invalid ${field} ${JSON.stringify(blocker[field])}`;
}

function* checkForceDeletesReported(reports, forcedDeletes) {
  // A CLI run without --json has no report to compare with.
  const isIncomplete = reports.length === 0 || reports.some(({ forced = [] }) => forced.length >= MAX_REPORTED_PODS);
  for (const { namespace, name } of forcedDeletes) {
    const podReports = reports.filter(({ forced = [] }) => forced.some(({ pod }) => pod === `${namespace}/${name}`));
    if (podReports.length === 0 && !isIncomplete) yield `no report lists the force-deleted pod ${name}`;
    for (const { outcome } of podReports)
      if (outcome === 'clean' || outcome === 'disrupted')
        yield `pod ${name} was force-deleted in a drain with outcome ${outcome}`;
  }
}

/** Every check of requests would pass if Spillway's user name changed. */
function* checkRequestsObserved({ requests, timeline }, reports, user) {
  if (requests.length > 0) return;
  for (const { name, moved } of reports)
    if (moved > 0 && timeline.pods.some(({ node, stoppedAt }) => node === name && stoppedAt))
      yield `pods were moved off node ${name}, but user ${user} made no request`;
}

/** Without `--json`, exit code 0 stands for `clean`, which leaves a node as `disrupted` does. Such reports are `isInferred`. */
function getCliReports({ args, code, report }) {
  const action = getNodeCommand(args);
  if (!action) return [];
  const inferred = code === 0 ? args.slice(1).map((name) => ({ name, outcome: 'clean', isInferred: true })) : [];
  const { keepCordon } = parseCliOptions(args);
  return (report?.nodes ?? inferred).map((nodeReport) => ({ action, keepCordon, ...nodeReport }));
}

/** The node reports of the CLI runs and executions that ended at or after `since`, oldest first. */
function collectReports({ cliRuns, aws }, since) {
  const fromExecutions = (aws?.lambda.invocations ?? [])
    .filter(({ result }) => isReport(result) && result.name)
    .map(({ result, startedAt, durationMs }) => ({ endedAt: startedAt + durationMs, reports: [result] }));
  return [...fromExecutions, ...cliRuns.map((run) => ({ endedAt: run.endedAt, reports: getCliReports(run) }))]
    .filter(({ endedAt }) => endedAt >= since)
    .sort((a, b) => a.endedAt - b.endedAt)
    .flatMap(({ reports }) => reports);
}

function listNodesOutOfService({ aws, instanceNodes }) {
  return [...(instanceNodes?.nodeNames ?? [])]
    .filter(([instanceId]) => aws.findInstance(instanceId)?.lifecycle !== 'InService')
    .map(([, nodeName]) => nodeName);
}

/**
 * Starts watching what `user` does. It may write only to `nodes` and their pods. `finish` takes the options of the
 * observer's `finish`, and these:
 *
 * - `reports`: node reports in addition to those of `env.runCli` and of executions, which are collected
 * - `timeoutMs`: the drain timeout
 * - `allowEarlyCompletion`: true, or the IDs of instances whose lifecycle action may complete with pods still running
 * - `allowHeartbeatTimeout`: a lifecycle action may end by its HeartbeatTimeout
 * - `allowCordoned`: names of nodes that may stay cordoned after an aborted drain, as with the policy `keepCordon`
 * - `allowStaleState`: nodes in service may keep what Spillway set
 */
export async function watchInvariants(env, nodes, user = 'spillway') {
  const observer = await env.cluster.startObserver({ nodes, user });
  const startedAt = Date.now();
  const stopRecordingInstances = recordInstanceStates(env);
  return {
    async finish({
      reports: extraReports = [],
      timeoutMs = DEFAULT_DRAIN_TIMEOUT_MS,
      allowEarlyCompletion,
      allowHeartbeatTimeout,
      allowCordoned = [],
      allowStaleState,
      ...observerOptions
    } = {}) {
      const observation = await observer.finish(observerOptions);
      const { timeline, forcedDeletes } = observation;
      const allReports = [...extraReports, ...collectReports(env, startedAt)];
      const reports = allReports.filter(({ isInferred }) => !isInferred);
      const actions = (env.aws?.lifecycleActions ?? []).filter(isSpillwayTerminateHook);
      const instanceStates = stopRecordingInstances();
      const evidence = collectEvidence(env, observation, { instanceStates, since: startedAt, timeoutMs });
      const isSpillway = user === 'spillway';
      const violationsByInvariant = {
        Bounded: checkBounded(actions, { timeoutMs, allowHeartbeatTimeout }),
        'No early release': checkNoEarlyRelease(actions, {
          timeline,
          nodeNames: env.instanceNodes?.nodeNames,
          timeoutMs,
          allowEarlyCompletion: allowEarlyCompletion || [],
        }),
        'PDB-safe': checkForceDeletesReported(reports, forcedDeletes),
        Explained: checkExplained(reports),
        // The benchmark also observes kubectl, which never reverts a cordon.
        Reversible: isSpillway
          ? checkReversible(observation, {
              reports: allReports,
              allowCordoned: [...allowCordoned, ...listNodesOutOfService(env)],
              allowStaleState,
            })
          : [],
        Truthful: isSpillway ? checkTruthful(evidence) : [],
        'No data loss': checkNoDataLoss(evidence),
        Exclusive: isSpillway ? checkExclusive(evidence) : [],
        'IAM denied': (env.aws?.deniedCalls ?? []).map((call) => JSON.stringify(call)),
        'Audit log': checkRequestsObserved(observation, reports, user),
      };
      const violations = Object.entries(violationsByInvariant).flatMap(([invariant, messages]) =>
        [...messages].map((message) => `${invariant}: ${message}`),
      );
      return { ...observation, invariantViolations: [...new Set([...observation.violations, ...violations])] };
    },
  };
}
