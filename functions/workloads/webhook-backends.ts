import { uniq } from 'es-toolkit';
import { describeWebhookBackend } from '../messages/wait-reasons.ts';
import { getWorkloadName, isFinished, isReady, type Pod } from '../model/pod.ts';
import { matchesSelector } from '../model/selector.ts';
import type { Snapshot, SnapshotIndex } from '../model/snapshot.ts';
import type { WebhookService } from '../model/workload.ts';
import { type AvailabilityContext, isServing, type Protection } from './context.ts';
import { hasReadyReplicaElsewhere } from './downtime.ts';
import { waitUnlessTimedOut } from './wait-classes.ts';

// While a mutating webhook has no Ready backend, new pods are rejected, or with `failurePolicy: Ignore` they start
// without their sidecars. So the last backend is evicted after the other pods, and they wait while it is down.

const isBackend = (service: WebhookService, pod: Pod) =>
  pod.namespace === service.namespace && !isFinished(pod) && matchesSelector(service.selector, pod.labels);

/** The namespaces in which this drain may take a webhook's backend down, or has. */
export function listWebhookNamespaces(pods: Pod[], { node }: Snapshot, index: SnapshotIndex): string[] {
  const lastReplicas = pods.filter(
    (pod) => isReady(pod) && getWorkloadName(pod) && !hasReadyReplicaElsewhere(pod, index),
  );
  const downtimes = (node.drainState?.impacts ?? []).filter(({ reason }) => reason === 'Downtime');
  return uniq([
    ...(pods.length > 1 ? lastReplicas.map(({ namespace }) => namespace) : []),
    ...downtimes.map(({ pod }) => pod.slice(0, pod.indexOf('/'))),
  ]);
}

/** Whether the pod backs a webhook that has no Ready backend on a schedulable node. */
export const isLastWebhookBackend = (
  pod: Pod,
  { webhookServices = [], workloadPods }: Snapshot,
  index: SnapshotIndex,
) =>
  webhookServices.some(
    (service) =>
      isBackend(service, pod) &&
      !workloadPods.some((other) => isBackend(service, other) && isReady(other) && index.isOnSchedulableNode(other)),
  );

/** Holds a pod that will be replaced while a webhook's backend is restarting. */
export function waitForWebhookBackends(pod: Pod, context: AvailabilityContext): Protection | undefined {
  const { webhookServices = [], pods, workloadPods } = context.snapshot;
  if (!pod.controller || pod.surged || isFinished(pod) || webhookServices.some((service) => isBackend(service, pod)))
    return undefined;
  const waits = webhookServices.values().map((service) => {
    const awaited = [...pods, ...workloadPods].filter((other) => isBackend(service, other));
    // A backend that is still on this node goes after this pod, so it cannot be waited for.
    const isAvailableOrLater = (backend: Pod) =>
      isServing(backend, context) || (context.nodePodUids.has(backend.uid) && backend.deletionTimestamp === undefined);
    const [backend] = awaited;
    if (!backend || awaited.some(isAvailableOrLater)) return undefined;
    const reason = { code: 'WebhookStarting', waitClass: 3, object: describeWebhookBackend(service.webhook) } as const;
    return waitUnlessTimedOut(backend, { reason, awaited, startedAt: 0 }, context);
  });
  const wait = waits.find(Boolean);
  if (!wait) return undefined;
  const endsAt = context.getLatestEvictionTime(pod);
  context.timers.addRequired(endsAt);
  return context.now < endsAt ? wait : undefined;
}
