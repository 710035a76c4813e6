import { randomInt } from 'node:crypto';
import type { Clock } from '../../api/clock.ts';
import type { Attempt, PodDecision, Rejection } from '../../eviction/decision.ts';
import type { Client } from '../../kubernetes/client.ts';
import { ClusterError } from '../../kubernetes/errors.ts';
import { deletePod, evictPod, unsurgePod } from '../../kubernetes/pods.ts';
import { convertToRejection } from '../../kubernetes/rejections.ts';
import { convertUnreadPdbRejection } from '../../kubernetes/unread-pdbs.ts';
import { selectsPod } from '../../model/pdb.ts';
import { getDeploymentKey, type Pod } from '../../model/pod.ts';
import { getReplicaSet, indexSnapshot, type Snapshot } from '../../model/snapshot.ts';
import { surgePods } from './surge-request.ts';

const POD_REQUESTS = { evict: evictPod, 'force-delete': deletePod, unsurge: unsurgePod };

/** The jitter separates the retries of drains that withdrew their surge reservations at the same time. */
const createWithdrawal = (now: number): Rejection => ({
  waitReason: { code: 'Conflict' },
  retryAt: now + randomInt(100, 600),
});

function explainRejection(error: unknown, { pod, pdb }: PodDecision, { pdbs }: Snapshot, now: number): Rejection {
  const rejection = convertToRejection(error, now);
  const isPdbUnread = !rejection.waitReason && !pdb && !pdbs.some((other) => selectsPod(other, pod));
  return isPdbUnread && error instanceof ClusterError && error.response
    ? convertUnreadPdbRejection(error.response, pod.namespace, now)
    : rejection;
}

/** Sends the requests of each decision, and records their results as `attempts` for the next decision. */
export function createEvictionExecutor(
  client: Client,
  clock: Clock,
  gracePeriodSeconds: number | undefined,
  onResponse: (decision: PodDecision, snapshot: Snapshot, rejection?: Rejection) => void,
) {
  // `decide` retries a pod's request after Retry-After, if a current snapshot still allows it.
  const singleAttemptClient = client.limitRetries(0);
  const attempts = new Map<string, Attempt>();
  const inFlight = new Set<Promise<void>>();
  let failure: { error: unknown } | undefined;

  function recordAttempt({ pod, action, pdb, waitReason }: PodDecision, completed: boolean, rejection?: Rejection) {
    const expectedRejection = action === 'evict' ? waitReason : undefined;
    attempts.set(pod.uid, { action, updatedAt: clock.now(), completed, rejection, pdb, expectedRejection });
  }

  /** `request` resolves to the pods for which it succeeded. */
  function trackRequest(decisions: PodDecision[], snapshot: Snapshot, request: Promise<Pod[]>) {
    const recordResponses = (getRejection: (decision: PodDecision) => Rejection | undefined) => {
      for (const decision of decisions) {
        const rejection = getRejection(decision);
        recordAttempt(decision, true, rejection);
        onResponse(decision, snapshot, rejection);
      }
    };
    for (const decision of decisions) recordAttempt(decision, false);
    const tracked = request
      .then(
        (accepted) =>
          recordResponses(({ pod }) =>
            accepted.some(({ uid }) => uid === pod.uid) ? undefined : createWithdrawal(clock.now()),
          ),
        (error: unknown) => recordResponses((decision) => explainRejection(error, decision, snapshot, clock.now())),
      )
      .catch((error: unknown) => {
        failure ??= { error };
      })
      .finally(() => inFlight.delete(tracked));
    inFlight.add(tracked);
  }

  function sendSurges(decisions: PodDecision[], snapshot: Snapshot) {
    const index = indexSnapshot(snapshot);
    for (const [key, group] of Map.groupBy(decisions, ({ pod }) => getDeploymentKey(pod))) {
      const pods = group.map(({ pod }) => pod);
      const [firstPod] = pods as [Pod];
      const deployment = snapshot.deployments.get(key);
      const replicaSet = getReplicaSet(firstPod, snapshot);
      const replicas = index.getReplicas(firstPod);
      if (deployment && replicaSet)
        trackRequest(group, snapshot, surgePods(client, clock, { deployment, replicaSet, pods, replicas }));
    }
  }

  return {
    attempts,
    hasRequestsInFlight: () => inFlight.size > 0,
    sendRequests(decisions: PodDecision[], snapshot: Snapshot) {
      if (failure) throw failure.error;
      for (const decision of decisions) {
        const { pod, action } = decision;
        if (action === 'evict' || action === 'force-delete' || action === 'unsurge')
          trackRequest(
            [decision],
            snapshot,
            POD_REQUESTS[action](singleAttemptClient, pod, gracePeriodSeconds).then(() => [pod]),
          );
      }
      const surges = decisions.filter(({ action }) => action === 'surge');
      if (surges.length > 0) sendSurges(surges, snapshot);
    },
    waitForResponses: () => Promise.all(inFlight),
  };
}
