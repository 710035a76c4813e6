import type { V1ContainerStatus, V1Pod, V1Probe } from '@kubernetes/client-node';
import { SECOND_MS } from '../api/duration.ts';
import { parseTime } from '../api/timestamp.ts';
import { WAIT_DETAILS } from '../messages/wait-reasons.ts';
import type { Pod } from '../model/pod.ts';

const STARTING_REASONS = ['ContainerCreating', 'PodInitializing'];
/** The kubelet's waiting reasons for a container that never ran. A crash is not one: the old pod may cause it. */
const IMAGE_OR_CONFIG_ERROR =
  /Image|^RegistryUnavailable$|^SignatureValidationFailed$|^(Create|Run)Container(Config)?Error$/;

function getContainerFailure({ state, ready, restartCount }: V1ContainerStatus): string | undefined {
  const waiting = state?.waiting?.reason;
  if (waiting && !STARTING_REASONS.includes(waiting)) return waiting;
  return !ready && restartCount > 1 ? WAIT_DETAILS.restarting : undefined;
}

/** The runtime reports a missing executable as a termination, after which the kubelet reports CrashLoopBackOff. */
const cannotStart = ({ state, lastState }: V1ContainerStatus) =>
  IMAGE_OR_CONFIG_ERROR.test(state?.waiting?.reason ?? '') ||
  (!state?.running && (state?.terminated ?? lastState?.terminated)?.reason === 'StartError');

const getProbeDurationMs = ({ initialDelaySeconds = 0, periodSeconds = 10, failureThreshold = 3 }: V1Probe) =>
  (initialDelaySeconds + periodSeconds * failureThreshold) * SECOND_MS;

/** Why a pod's containers are not running, and how far their startup is. */
export function convertContainerStatuses({ spec, status }: V1Pod): Pick<Pod, 'containerFailure' | 'startup'> {
  const statuses = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const containerFailure = statuses.map(getContainerFailure).find(Boolean);
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  if (ready?.status === 'True') return { containerFailure };

  const containers = [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])];
  // A restart repeats a stage, so it is not progress.
  const firstRuns = statuses.filter(({ restartCount }) => !restartCount);
  const changeTimes = firstRuns.map(({ state }) => state?.running?.startedAt ?? state?.terminated?.finishedAt);
  const probeEndTimes = firstRuns.flatMap(({ name, started, state }) => {
    const probe = containers.find((container) => container.name === name)?.startupProbe;
    const startedAt = parseTime(state?.running?.startedAt);
    return probe && !started && startedAt ? startedAt + getProbeDurationMs(probe) : [];
  });
  const isWaiting = statuses.some(({ state }) => STARTING_REASONS.includes(state?.waiting?.reason ?? ''));
  return {
    containerFailure,
    startup: {
      changedAt: Math.max(...[ready?.lastTransitionTime, ...changeTimes].map((time) => parseTime(time) ?? 0)),
      isInitializing: isWaiting && !containerFailure,
      startupProbeEndsAt: probeEndTimes.length > 0 ? Math.max(...probeEndTimes) : undefined,
      cannotStart: statuses.some(cannotStart),
    },
  };
}
