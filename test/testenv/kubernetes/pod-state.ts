// Pod predicates that the simulators and the observer share.
export const getCondition = (object, type) => object.status?.conditions?.find((condition) => condition.type === type);
export const isTerminating = (pod) => Boolean(pod.metadata.deletionTimestamp);
export const isFinished = (pod) => ['Succeeded', 'Failed'].includes(pod.status?.phase);
export const isReady = (pod) => getCondition(pod, 'Ready')?.status === 'True' && !isTerminating(pod);
/** DaemonSet and mirror pods, which a drain does not evict. */
export const isNodeBound = ({ metadata: { ownerReferences, annotations = {} } }) =>
  ownerReferences?.[0].kind === 'DaemonSet' || 'kubernetes.io/config.mirror' in annotations;
export const getAppLabel = (pod) => pod.metadata.labels?.app;
export const getNamespacedName = ({ metadata }) => `${metadata.namespace}/${metadata.name}`;

const OPERATORS = {
  In: (value, values) => values.includes(value),
  NotIn: (value, values) => !values.includes(value),
  Exists: (value) => value !== undefined,
  DoesNotExist: (value) => value === undefined,
};

/** Whether the selector of a PDB or a workload matches `pod`. */
export function matchesSelector({ metadata, spec: { selector } }, pod) {
  if (!selector || metadata.namespace !== pod.metadata.namespace) return false;
  const labels = pod.metadata.labels ?? {};
  return (
    Object.entries(selector.matchLabels ?? {}).every(([key, value]) => labels[key] === value) &&
    (selector.matchExpressions ?? []).every(({ key, operator, values }) => OPERATORS[operator](labels[key], values))
  );
}
