import { maxBy } from 'es-toolkit';
import { MINUTE_MS, SECOND_MS } from '../api/duration.ts';
import type { WaitReason } from '../api/reason-codes.ts';
import { describeSlowStartup } from '../messages/wait-reasons.ts';
import { isReady, type Pod } from '../model/pod.ts';

/** Most pods start or stop within this time. A pod that takes longer is reported as stalled. */
export const POD_STARTUP_TIMEOUT_MS = 3 * MINUTE_MS;

/** A pod that became Ready later than this after it was scheduled has restarted, flapped or won a leader election. */
const MAX_STARTUP_MS = 20 * MINUTE_MS;

/** How long the pod took to become Ready, or 0 if that is unknown. */
export function getStartupMs({ readyAt = 0, scheduledAt, createdAt }: Pod): number {
  const startupMs = readyAt - (scheduledAt ?? createdAt);
  return startupMs > 0 && startupMs <= MAX_STARTUP_MS ? startupMs : 0;
}

/** When a pod that is not Ready last reached a stage of its startup, or when its `startupProbe` will fail. */
export const getLastStageTime = ({ createdAt, scheduledAt = 0, startup }: Pod) =>
  Math.max(createdAt, scheduledAt, startup?.changedAt ?? 0, startup?.startupProbeEndsAt ?? 0);

/** When the pod has been Ready for `minReadySeconds`. Infinity if it is not Ready. */
export const getAvailableTime = (pod: Pod, owner?: { minReadySeconds: number }) =>
  isReady(pod) ? (pod.readyAt ?? 0) + (owner?.minReadySeconds ?? 0) * SECOND_MS : Infinity;

/** Why a replica is not available yet. */
export function explainStartup(pod: Pod, now: number): WaitReason {
  const relatedPod = pod.name;
  if (pod.unschedulableMessage) return { code: 'ReplacementPending', relatedPod, details: pod.unschedulableMessage };
  if (pod.readyAt !== undefined || pod.deletionTimestamp !== undefined)
    return { code: 'ReplacementStarting', relatedPod };
  if (pod.containerFailure) return { code: 'ReplacementFailing', relatedPod, details: pod.containerFailure };
  // A running pod is judged by its own run time, without that of its image pull.
  const startedAt = (pod.phase === 'Running' && pod.startup?.changedAt) || (pod.scheduledAt ?? pod.createdAt);
  return now - startedAt < POD_STARTUP_TIMEOUT_MS
    ? { code: 'ReplacementStarting', relatedPod }
    : {
        code: 'ReplacementFailing',
        relatedPod,
        details: describeSlowStartup(POD_STARTUP_TIMEOUT_MS / SECOND_MS, pod.startup?.isInitializing),
      };
}

/** Of several unavailable replicas, the one that is most likely to become available. */
export const findBestStartup = (pods: Pod[], now: number): Pod | undefined =>
  pods.find((pod) => explainStartup(pod, now).code === 'ReplacementStarting') ??
  // Long-failing replicas say less about a new one than the newest does.
  maxBy(pods, ({ createdAt }) => createdAt);
