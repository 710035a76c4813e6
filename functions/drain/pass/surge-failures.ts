import type { Drain, DrainProgress } from '../../api/drain-state.ts';
import { SECOND_MS } from '../../api/duration.ts';
import type { PodDecision, Rejection } from '../../eviction/decision.ts';
import { getDeploymentKey } from '../../model/pod.ts';
import { getClass3TimeoutMs } from '../../workloads/progress.ts';

const MAX_KEY_COUNT = 50;
const MIN_RETRY_DELAY_MS = 15 * SECOND_MS;

type SurgeFailures = Pick<DrainProgress, 'failedSurgeKeys' | 'surgeRejections' | 'surgeRetryAt'>;

/** Only another surge shows whether the cause of a failure has gone, so failures expire. */
export const listFailedSurgeKeys = ({ failedSurgeKeys, surgeRetryAt = 0 }: DrainProgress, now: number) =>
  now < surgeRetryAt ? failedSurgeKeys : [];

/**
 * Records the response to a surge or to its rollback. A Deployment is not surged for a while after a rollback, a rejection
 * that a retry would repeat, or server errors that have lasted for the class 3 timeout.
 */
export function recordSurgeResponse(
  { progress, policy, startedAt }: Drain,
  { action, pod }: PodDecision,
  rejection: Rejection | undefined,
  now: number,
): SurgeFailures {
  const { failedSurgeKeys, surgeRejections } = progress;
  const key = getDeploymentKey(pod);
  const otherRejections = surgeRejections?.filter((each) => each.key !== key);
  const failure = {
    failedSurgeKeys: [...listFailedSurgeKeys(progress, now), key].slice(-MAX_KEY_COUNT),
    // The delay doubles with each failure.
    surgeRetryAt: now + Math.max(MIN_RETRY_DELAY_MS, now - startedAt),
    surgeRejections: otherRejections,
  };
  if (action === 'unsurge' && !rejection) return failure;
  if (action !== 'surge') return { failedSurgeKeys, surgeRejections };
  if (!rejection) return { failedSurgeKeys, surgeRejections: otherRejections };

  const code = rejection.waitReason?.code;
  if (code === 'Forbidden' || code === 'WebhookDenied' || rejection.isInvalid) return failure;
  if (code !== 'ApiError' && code !== 'WebhookUnavailable') return { failedSurgeKeys, surgeRejections };
  const first = surgeRejections?.find((each) => each.key === key) ?? { key, rejectedAt: now };
  if (now >= first.rejectedAt + getClass3TimeoutMs(policy)) return failure;
  return { failedSurgeKeys, surgeRejections: [...(otherRejections ?? []), first].slice(-MAX_KEY_COUNT) };
}
