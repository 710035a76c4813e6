import { addAbortListener } from 'node:events';
import type { Drain, DrainProgress } from '../../api/drain-state.ts';
import { SECOND_MS } from '../../api/duration.ts';
import { type DecisionContext, isRemoval, type PodDecision } from '../../eviction/decision.ts';
import { needsEviction } from '../../eviction/pod-filters.ts';
import {
  listForcedRecords,
  listImpactRecords,
  mergeForcedRecords,
  mergeImpactRecords,
} from '../../eviction/pod-records.ts';
import type { CordonedNodes } from '../../kubernetes/cordoned-nodes.ts';
import type { WatchSet } from '../../kubernetes/list-watch.ts';
import type { PermissionTracker } from '../../kubernetes/permission-tracker.ts';
import { prefetch } from '../../kubernetes/prefetch.ts';
import type { Pod } from '../../model/pod.ts';
import { isForbidden } from '../../model/snapshot.ts';
import type { LocalTrafficService } from '../../model/workload.ts';
import { getClass3TimeoutMs } from '../../workloads/progress.ts';
import type { ClusterContext } from '../context.ts';
import { getDeadlines } from '../deadlines.ts';
import { finishEviction, getDrainedOutcome, hasNodeAction, requeue } from '../transitions.ts';
import { hasDestructiveStep, isTerminating } from '../triggers.ts';
import { createCompletionCheck } from './completion-checks.ts';
import { createDowntimeCheck, listAvailableWorkloads } from './downtime-records.ts';
import { createEvictionExecutor } from './eviction-executor.ts';
import { createForecastCache } from './forecast-cache.ts';
import { trackLeasedNode } from './leased-node.ts';
import {
  combineUpdates,
  excludeFromLoadBalancers,
  recordEvictionStart,
  recordPods,
  recordReturnedPods,
  recordStepStart,
  setLeasePhase,
} from './node-state-updates.ts';
import { handlePassError } from './pass-errors.ts';
import { createPassEvents } from './pass-events.ts';
import {
  CONTROLLER_LATENCY_MS,
  expectsWatchEvent,
  getDebounceMs,
  getRequeueDelayMs,
  MIN_REQUEUE_MS,
  REREAD_INTERVAL_MS,
} from './pass-timing.ts';
import { createPreemptionTracker } from './preemption-tracker.ts';
import { addRemovalRecords, getShortenedWindow, updateProgress } from './progress.ts';
import { listRemainingReplicaRecords } from './remaining-replicas.ts';
import { createReplacementTracker } from './replacement-tracker.ts';
import { createStartupEventCache } from './startup-event-cache.ts';
import { listFailedSurgeKeys, recordSurgeResponse } from './surge-failures.ts';
import { listPatchFailures } from './surge-request.ts';
import { createVolumeTracker } from './volume-tracker.ts';
import type { WorkloadWatches } from './workload-watches.ts';

export interface Pass extends CordonedNodes {
  permissions: PermissionTracker;
  watches: WatchSet;
  workloads: WorkloadWatches;
  /** By UID, kept up to date by a watch. */
  watchNodePods(): Promise<Map<string, Pod>>;
  localTrafficServices?: LocalTrafficService[];
  startedAt: number;
  endsAt: number;
}

/** Whether CheckDeadline will continue with the node action at the deadline, instead of aborting. */
const continuesAfterDeadline = (drain: Drain) =>
  drain.policy.onDeadline === 'force' && drain.progress.runningPodCount === 0 && hasNodeAction(drain);

/** Observes, decides and acts until the node is empty, the drain stalls, or the pass reaches its time limit. */
export async function runPass(initialDrain: Drain, context: ClusterContext, pass: Pass): Promise<Drain> {
  const { permissions, watches, workloads, cordonedNodes, startedAt } = pass;
  const { client } = permissions;
  const { clock, local } = context;
  const { policy } = initialDrain;
  let drain = initialDrain;
  let lastPodCount = 0;
  const setProgress = (changes: Partial<DrainProgress>) => {
    drain = { ...drain, progress: { ...drain.progress, ...changes } };
  };
  const leasedNode = trackLeasedNode(client, clock, cordonedNodes, drain);
  const events = createPassEvents(client, clock, drain);
  const forecast = createForecastCache(client, clock, policy);
  const getStartupEvents = createStartupEventCache(client, clock, policy);
  const preemptions = createPreemptionTracker(client, clock, drain.startedAt);
  const replacements = createReplacementTracker(client, watches, getClass3TimeoutMs(policy), preemptions.observePod);
  const volumes = createVolumeTracker(client, watches);
  const downtimeCheck = createDowntimeCheck(client, clock);
  const interruptSignal = local?.getInterruptSignal() ?? context.signal;

  const executor = createEvictionExecutor(client, clock, policy.gracePeriodSeconds, (decision, snapshot, rejection) => {
    watches.notifyChange();
    // The snapshot shows a denied patch as a surge blocker, which lasts only for this pass.
    const isPatchDenied = listPatchFailures(permissions).some(({ isNeededBy }) => isNeededBy(decision.pod));
    if (isPatchDenied && rejection && decision.action === 'surge') executor.attempts.delete(decision.pod.uid);
    else setProgress(recordSurgeResponse(drain, decision, rejection, clock.now()));
    if (rejection) return;
    setProgress({ lastProgressAt: clock.now() });
    if (!isRemoval(decision.action)) return;
    events.recordRemoval(decision);
    downtimeCheck.onRemoval(decision, snapshot);
  });

  function getDecisionContext(): DecisionContext {
    const now = clock.now();
    const { lastProgressAt, workloadProgressTimes, attemptedGroupCount } = drain.progress;
    return {
      policy,
      isTerminating: isTerminating(drain),
      // A drain of format version 1 has no such option, and must finish.
      enforcesConsent: !isTerminating(drain) && policy.deleteEmptydirData !== undefined,
      hasDestructiveStep: hasDestructiveStep(drain),
      deadlines: getDeadlines(drain, now),
      now,
      lastProgressAt,
      workloadProgressTimes,
      attempts: executor.attempts,
      attemptedGroupCount,
      failedSurgeKeys: listFailedSurgeKeys(drain.progress, now),
    };
  }

  async function decideAndAct(pods: Map<string, Pod>) {
    const observedNode = await leasedNode.readNode();
    const observed = await workloads.readSnapshot(
      () => ({
        node: observedNode,
        pods: [...pods.values()],
        cordonedNodes: new Map([...cordonedNodes.values(), observedNode].map((node) => [node.name, node])),
      }),
      (pod) => needsEviction(pod, policy),
    );
    for (const pod of observed.workloadPods) preemptions.observePod(pod);
    if (pods.size < lastPodCount) setProgress({ lastProgressAt: clock.now() });
    lastPodCount = pods.size;
    const { localTrafficServices } = pass;
    const excludeNode = policy.leaveLoadBalancers && excludeFromLoadBalancers(clock.now());
    const startedNode = await leasedNode.updateState(
      combineUpdates(
        recordEvictionStart(drain, observed, startedAt, clock.now()),
        !localTrafficServices?.length && excludeNode,
      ),
    );
    // A reboot is recognized by a boot ID other than the last one before it.
    drain = { ...drain, node: { ...drain.node, bootId: startedNode.bootId } };
    setProgress({
      shortenedWindow: getShortenedWindow(drain, startedNode),
      unreachableAt: startedNode.unreachableAt,
    });

    const startupEvents = await getStartupEvents(observed);
    const requestFailures = [...(observed.requestFailures ?? []), ...listPatchFailures(permissions)];
    const { snapshot, decision } = await forecast.decide(
      { ...observed, node: startedNode, localTrafficServices, requestFailures, startupEvents },
      getDecisionContext,
    );
    const { podDecisions, workloadProgressTimes } = decision;
    setProgress({ workloadProgressTimes });
    const availableWorkloads = listAvailableWorkloads(snapshot, executor.attempts);
    // An unreachable node may recover and confirm a stop, so that is recorded only at the end.
    const certain = podDecisions.filter(({ impacts }) => !impacts?.some(({ code }) => code === 'Unconfirmed'));
    const node = await leasedNode.updateState(
      combineUpdates(
        recordPods(
          certain.flatMap(listForcedRecords),
          [...certain.flatMap(listImpactRecords), ...downtimeCheck.records],
          availableWorkloads,
        ),
        decision.mayExcludeNode && excludeNode,
      ),
    );
    executor.sendRequests(podDecisions, snapshot);
    workloads.adjustWatches(podDecisions);
    if (podDecisions.some(({ pod, action }) => action !== 'skip' && pod.deletionTimestamp === undefined))
      replacements.stop();
    else replacements.start(node.drainState?.replicaGroups);
    return {
      ...decision,
      node,
      availableWorkloads,
      isSnapshotComplete: !snapshot.readError && requestFailures.every(isForbidden),
    };
  }

  async function completeEviction(nodeName: string, skipped: PodDecision[]): Promise<Drain> {
    await executor.waitForResponses();
    await downtimeCheck.waitForChecks();
    const forcedPods = mergeForcedRecords(drain.progress.forcedPods, skipped.flatMap(listForcedRecords));
    const newImpacts = [
      ...downtimeCheck.records,
      ...(await replacements.listRecords(clock.now())),
      ...(await listRemainingReplicaRecords(client, drain, nodeName, skipped)),
      ...skipped.flatMap(listImpactRecords),
      ...volumes.listRecords(),
      ...(await preemptions.takeRecords()),
    ];
    const impacts = mergeImpactRecords(drain.progress.impacts, newImpacts);
    const next = finishEviction({ ...drain, progress: { ...drain.progress, forcedPods, impacts } }, clock.now());
    // The patch fails if the node has changed, so the step starts on a node that is still cordoned and leased.
    if (next.nextState !== 'RestoreNode') {
      const node = await leasedNode.updateState(
        combineUpdates(recordStepStart(drain), recordPods(forcedPods, impacts)),
      );
      next.node = { ...next.node, bootId: node.bootId };
    }
    const latestNode = leasedNode.getLatest();
    if (latestNode && next.nextState === 'RestoreNode' && policy.podSelector === undefined)
      local?.observations.saveObservation(latestNode, { pods: Promise.resolve(skipped.map(({ pod }) => pod)) });
    events.recordEnd(getDrainedOutcome(next), drain.progress.totalPodCount);
    return next;
  }

  async function updatePhaseBeforeRequeue(isIdle: boolean, now: number) {
    const { nextCheckAt, stateEndsAt } = getDeadlines(drain, now);
    if (now < nextCheckAt - MIN_REQUEUE_MS) await leasedNode.updateState(setLeasePhase(isIdle ? 'stalled' : 'moving'));
    // The node action follows, and the reconciler must not mistake the lease for that of a killed drain.
    else if (now >= stateEndsAt && continuesAfterDeadline(drain)) await leasedNode.updateState(recordStepStart(drain));
  }

  async function runLoop(): Promise<Drain> {
    const initialNode = await leasedNode.readNode();
    const completionCheck = prefetch(createCompletionCheck(client, clock, watches, volumes, initialNode));
    const pods = await pass.watchNodePods();
    events.recordStart();

    for (let idleAt = 0; ;) {
      const iteration = await decideAndAct(pods);
      const { podDecisions, nextChangeAt, nextRequiredAt, node, isSnapshotComplete } = iteration;
      const remaining = podDecisions.filter(({ action }) => action !== 'skip');
      const isEmpty = remaining.length === 0;
      const completionWait = isEmpty
        ? await (await completionCheck)(drain, node, podDecisions, await replacements.findUnsettledGroup(clock.now()))
        : undefined;
      const now = clock.now();
      const { progress, waits } = updateProgress(drain, iteration, remaining, completionWait?.waitReason, now);
      setProgress(progress);
      if (isEmpty && !completionWait) {
        const returnedPods = podDecisions.flatMap(({ pod, needsSecondEviction }) => (needsSecondEviction ? pod : []));
        if (returnedPods.length === 0) return completeEviction(node.name, podDecisions);
        await leasedNode.updateState(recordReturnedPods(returnedPods));
        continue;
      }
      local?.onProgress(drain);

      const { lastProgressAt, attemptedGroupCount } = progress;
      if ([completionWait, ...remaining].some((each) => expectsWatchEvent(each?.waitReason, now - lastProgressAt)))
        idleAt = now + CONTROLLER_LATENCY_MS;
      if (lastProgressAt >= startedAt) idleAt = Math.max(idleAt, lastProgressAt + CONTROLLER_LATENCY_MS);
      const isIdle =
        now >= idleAt &&
        !executor.hasRequestsInFlight() &&
        !remaining.some(({ waitReason }) => waitReason?.code === 'Evicting');
      events.recordWaits(drain, waits, isIdle, now);
      if (isIdle)
        setProgress({ attemptedGroupCount: Math.max(attemptedGroupCount, (remaining[0]?.evictionGroup ?? -1) + 1) });

      const needsReread =
        permissions.listDenials().length > 0 || remaining.some(({ waitReason }) => waitReason?.surgeBlocker);
      const retryAt = local && isIdle && needsReread ? startedAt + REREAD_INTERVAL_MS : Infinity;
      const endsAt = drain.needsFinalPass
        ? pass.endsAt
        : Math.min(pass.endsAt, retryAt, getDeadlines(drain, now).nextCheckAt);
      const { surgeRetryAt = 0 } = progress;
      const wakeAt = Math.min(
        nextRequiredAt,
        completionWait?.endsAt ?? Infinity,
        surgeRetryAt > now ? surgeRetryAt : Infinity,
      );
      // In process a watch has no cost, so the pass continues through a stall unless a read has to be retried.
      const isStalled = isIdle && !(local && isSnapshotComplete) && Math.min(wakeAt, endsAt) - now > MIN_REQUEUE_MS;
      const termination = watches.getTermination();
      if (termination?.error && now < endsAt) throw termination.error;
      if (isStalled || termination || now >= endsAt || interruptSignal?.aborted) {
        setProgress({ impacts: mergeImpactRecords(drain.progress.impacts, await preemptions.takeRecords()) });
        await updatePhaseBeforeRequeue(isIdle, now);
        const delayMs = Math.max(termination ? SECOND_MS : 0, getRequeueDelayMs(drain, startedAt, isStalled, now));
        return requeue(drain, clock.now(), delayMs, wakeAt);
      }
      const idleCheckAt = isIdle ? Infinity : Math.max(idleAt, now + CONTROLLER_LATENCY_MS / 2);
      await watches.waitForChange(Math.min(endsAt, nextChangeAt, wakeAt, idleCheckAt) - clock.now());
      await clock.sleep(getDebounceMs(pods.size));
    }
  }

  using _listener = interruptSignal && addAbortListener(interruptSignal, watches.notifyChange);
  const result = await runLoop().catch((error: unknown) => handlePassError(drain, context, error));
  await executor.waitForResponses();
  await downtimeCheck.waitForChecks();
  const { failedSurgeKeys, surgeRejections, surgeRetryAt } = drain.progress;
  // A removal that was in flight when the pass ended belongs in the report too, in case no pass follows.
  const { forcedPods, impacts } = addRemovalRecords(result.progress, leasedNode.getLatest(), executor.attempts);
  const flushedKeys = events.flushEvents();
  // No pass follows that needs the keys, so in process the last Events are created while the node is restored.
  const defersEvents = local && result.nextState === 'RestoreNode';
  if (defersEvents) local.runInBackground(flushedKeys);
  return {
    ...result,
    progress: {
      ...result.progress,
      failedSurgeKeys,
      surgeRejections,
      surgeRetryAt,
      forcedPods,
      impacts: mergeImpactRecords(impacts, downtimeCheck.records),
      recordedEventKeys: defersEvents ? drain.progress.recordedEventKeys : await flushedKeys,
    },
  };
}
