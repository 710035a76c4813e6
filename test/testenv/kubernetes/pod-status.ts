// The pod statuses that the simulated kubelet reports.
export const formatTimestamp = (agoMs = 0) => new Date(Date.now() - agoMs).toISOString();

const buildWaitingState = (reason, message?) => ({ waiting: { reason, message } });
const COMPLETED_STATE = { terminated: { exitCode: 0, reason: 'Completed' } };

export const CREATING = { phase: 'Pending', state: buildWaitingState('ContainerCreating') };
export const PULL_FAILED = { phase: 'Pending', state: buildWaitingState('ImagePullBackOff', 'Back-off pulling image') };
export const INITIALIZING = { phase: 'Pending', state: buildWaitingState('PodInitializing'), isInitialized: false };
export const CRASHING = {
  restartCount: 7,
  state: buildWaitingState('CrashLoopBackOff', 'back-off 5m0s restarting failed container'),
};
export const SUCCEEDED = { phase: 'Succeeded', state: COMPLETED_STATE };
export const KILLED = { phase: 'Failed', state: { terminated: { exitCode: 143, reason: 'Error' } } };

/** Without `state`, the containers have been running since `startedAt`. */
export function buildPodStatus(pod, options) {
  const { phase = 'Running', ready = false, state, restartCount = 0, isInitialized = true } = options;
  const { started = !state, lastTransitionTime = formatTimestamp(), startedAt = lastTransitionTime } = options;
  const buildCondition = (type, isTrue) => ({ type, status: isTrue ? 'True' : 'False', lastTransitionTime });
  const buildStatuses = (containers, status) =>
    containers?.map(({ name, image }) => ({ name, image, imageID: image, restartCount: 0, ...status }));
  const runningState = { running: { startedAt } };
  return {
    phase,
    conditions: [
      { type: 'PodScheduled', status: 'True' },
      { type: 'Initialized', status: isInitialized ? 'True' : 'False' },
      buildCondition('ContainersReady', ready),
      buildCondition('Ready', ready),
    ],
    initContainerStatuses: buildStatuses(pod.spec.initContainers, {
      ready: isInitialized,
      started: !isInitialized,
      state: isInitialized ? COMPLETED_STATE : runningState,
    }),
    containerStatuses: buildStatuses(pod.spec.containers, {
      ready,
      started,
      restartCount,
      state: state ?? runningState,
    }),
  };
}
