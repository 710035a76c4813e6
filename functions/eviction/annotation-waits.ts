import { parseGoDuration } from '../api/duration.ts';
import * as annotations from '../api/pod-annotations.ts';
import type { Policy } from '../api/policy.ts';
import type { WaitReason } from '../api/reason-codes.ts';
import { describeAnnotationPeriod } from '../messages/wait-reasons.ts';
import { formatKey, getObjectKey } from '../model/object.ts';
import { canComplete, isFinished, type Pod } from '../model/pod.ts';
import type { DecisionTimers } from './timers.ts';

interface AnnotationContext {
  policy: Policy;
  now: number;
  timers: DecisionTimers;
}

type WaitRule = [key: string, value: string, appliesTo?: (pod: Pod) => boolean];

const isRunning = (pod: Pod) => pod.phase === 'Running';

const OWN_RULES: WaitRule[] = [[annotations.DRAIN_ANNOTATION, 'wait', isRunning]];
const ALL_RULES: WaitRule[] = [
  ...OWN_RULES,
  [annotations.CLUSTER_API_DRAIN_ANNOTATION, 'wait-completed', isRunning],
  [annotations.DO_NOT_DISRUPT_ANNOTATION, 'true'],
  [annotations.DO_NOT_EVICT_ANNOTATION, 'true'],
  [annotations.SAFE_TO_EVICT_ANNOTATION, 'on-completion'],
  // This value only keeps the Cluster Autoscaler from choosing the node, so servers that never complete carry it too.
  [annotations.SAFE_TO_EVICT_ANNOTATION, 'false', canComplete],
];

/** As in Karpenter, the duration counts from `status.startTime`, and an invalid or non-positive one is ignored. */
function getDoNotDisruptPeriodWait(pod: Pod, { now, timers }: AnnotationContext): WaitReason | undefined {
  const value = pod.drainAnnotations[annotations.DO_NOT_DISRUPT_ANNOTATION] ?? '';
  const durationMs = parseGoDuration(value) ?? 0;
  const endsAt = (pod.startTime ?? Infinity) + Math.ceil(durationMs);
  if (durationMs <= 0 || now >= endsAt) return undefined;
  timers.addRequired(endsAt);
  const details = describeAnnotationPeriod(`${annotations.DO_NOT_DISRUPT_ANNOTATION}: ${value}`, endsAt, now);
  return { code: 'DoNotDisruptPeriod', object: `pod ${getObjectKey(pod)}`, details };
}

/** The wait that a do-not-evict annotation causes, at most until the pod's force-delete time. */
export function getAnnotationWait(pod: Pod, context: AnnotationContext): WaitReason | undefined {
  if (isFinished(pod)) return undefined;
  const { honorOptOuts } = context.policy;
  const rule = (honorOptOuts ? ALL_RULES : OWN_RULES).find(
    ([key, value, appliesTo]) => pod.drainAnnotations[key] === value && (appliesTo?.(pod) ?? true),
  );
  if (!rule) return honorOptOuts ? getDoNotDisruptPeriodWait(pod, context) : undefined;
  const details = `${rule[0]}: ${rule[1]}`;
  return pod.controller?.kind === 'Job'
    ? { code: 'JobRunning', object: `Job ${formatKey(pod.namespace, pod.controller.name)}`, details }
    : { code: 'OptedOut', object: `pod ${getObjectKey(pod)}`, details };
}
