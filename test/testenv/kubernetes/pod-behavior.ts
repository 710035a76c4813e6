// The `testenv/…` annotations that tell the simulated kubelet how a pod behaves.
const BEHAVIORS = [
  // Startup stages, in order. A pod that a test placed skips them.
  'pullMs', // Pending, with the reason ContainerCreating
  'initMs', // Pending, with a running init container
  'startupProbeMs', // running, with `started: false`
  'startMs', // until Ready
  // Lasting states.
  'pending', // no status at all
  'imagePullError', // Pending, with the reason ImagePullBackOff
  'crash', // CrashLoopBackOff
  'neverReady', // running with no restarts
  'leaderElected', // Ready only while it holds the lease of its app, which the first pod placed acquires
  // Termination.
  'runMs',
  'stopMs',
  'dependsOnApp',
];

const toAnnotationKey = (prefix, name) => `testenv/${prefix}${name.replace(/Ms$/, '-ms')}`;
const buildEntries = (prefix, options) =>
  BEHAVIORS.filter((name) => options[name] !== undefined).map((name) => [
    toAnnotationKey(prefix, name),
    String(options[name]),
  ]);

/** `options.replacements` overrides the behaviors of the pods that are created after the placement. */
export const buildBehaviorAnnotations = (options) =>
  Object.fromEntries([...buildEntries('', options), ...buildEntries('replacement-', options.replacements ?? {})]);

/** The index of `pod` among the placed pods of its workload, as a string. Undefined for a replacement. */
export const getPlacementIndex = (pod) => pod.metadata.annotations?.['testenv/placed'];
export const isPlaced = (pod) => getPlacementIndex(pod) !== undefined;

export function getBehavior(pod, name) {
  const { annotations = {} } = pod.metadata;
  const override = isPlaced(pod) ? undefined : annotations[toAnnotationKey('replacement-', name)];
  const value = override ?? annotations[toAnnotationKey('', name)];
  return value === 'false' ? undefined : value;
}
