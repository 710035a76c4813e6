// What the manual promises for a pod, given its annotations and the options of its drain.
import { parseLabelSelector } from './kubernetes/label-selector.ts';
import { isFinished, isNodeBound, matchesSelector } from './kubernetes/pod-state.ts';

const SAFE_TO_EVICT = 'cluster-autoscaler.kubernetes.io/safe-to-evict';
const DO_NOT_DISRUPT = 'karpenter.sh/do-not-disrupt';
const UNITS_MS = { h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

/** Spillway accepts each of its pod annotations as a label too. */
const getAnnotation = ({ metadata }, key) => metadata.annotations?.[key] ?? metadata.labels?.[key];

function isInDoNotDisruptPeriod(pod, time) {
  const value = getAnnotation(pod, DO_NOT_DISRUPT) ?? '';
  if (!/^([\d.]+(h|ms|m|s))+$/.test(value)) return false;
  const terms = value.matchAll(/([\d.]+)([a-z]+)/g);
  const durationMs = terms.reduce((sum, [, amount, unit]) => sum + amount * UNITS_MS[unit], 0);
  return !pod.status.startTime || time < Date.parse(pod.status.startTime) + durationMs;
}

/** Whether an annotation forbids the pod's eviction at `time`. */
export function hasDoNotEvictAnnotation(pod, { honorOptOuts = true }, time) {
  const hasValue = (key, value) => getAnnotation(pod, key) === value;
  const isRunning = pod.status.phase === 'Running';
  if (isRunning && hasValue('spillway/drain', 'wait')) return true;
  if (!honorOptOuts || isFinished(pod)) return false;
  return (
    (isRunning && hasValue('cluster.x-k8s.io/drain', 'wait-completed')) ||
    hasValue(DO_NOT_DISRUPT, 'true') ||
    isInDoNotDisruptPeriod(pod, time) ||
    hasValue('karpenter.sh/do-not-evict', 'true') ||
    hasValue(SAFE_TO_EVICT, 'on-completion') ||
    (hasValue(SAFE_TO_EVICT, 'false') && pod.spec.restartPolicy !== 'Always')
  );
}

/** Whether deleting the pod deletes emptyDir data that neither its annotations nor the drain's options give up. */
export function lacksEmptyDirConsent(pod, { deleteEmptydirData }) {
  const emptyDirs = pod.spec.volumes?.filter(({ emptyDir }) => emptyDir) ?? [];
  if (emptyDirs.length === 0 || deleteEmptydirData || getAnnotation(pod, SAFE_TO_EVICT) === 'true') return false;
  const listedNames = getAnnotation(pod, `${SAFE_TO_EVICT}-local-volumes`)?.split(/\s*,\s*/) ?? [];
  const unlisted = emptyDirs.filter(({ name }) => !listedNames.includes(name));
  return unlisted.length === emptyDirs.length || unlisted.some(({ emptyDir }) => emptyDir.medium !== 'Memory');
}

const isSelected = (pod, podSelector) =>
  !podSelector || matchesSelector({ metadata: pod.metadata, spec: { selector: parseLabelSelector(podSelector) } }, pod);

/** Whether the pod may stay on a node that counts as empty. */
export function isSkipped(pod, { trigger, options = {} } = {}) {
  const { honorOptOuts = true, podSelector } = options;
  const isProtectedBarePod = !pod.metadata.ownerReferences && getAnnotation(pod, SAFE_TO_EVICT) !== 'true';
  return (
    isNodeBound(pod) ||
    !isSelected(pod, podSelector) ||
    getAnnotation(pod, 'spillway/drain') === 'skip' ||
    (honorOptOuts && getAnnotation(pod, 'cluster.x-k8s.io/drain') === 'skip') ||
    (honorOptOuts && getAnnotation(pod, 'cluster-autoscaler.kubernetes.io/daemonset-pod') === 'true') ||
    (trigger === 'scheduled' && (isProtectedBarePod || lacksEmptyDirConsent(pod, options)))
  );
}
