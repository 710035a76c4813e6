import type { CoreV1Event } from '@kubernetes/client-node';
import { sortBy } from 'es-toolkit';
import { parseTime } from '../api/timestamp.ts';
import type { Pod } from '../model/pod.ts';
import type { StartupEvents } from '../model/snapshot.ts';
import type { Client } from './client.ts';
import { EVENTS } from './resources.ts';

/** The Cluster Autoscaler's and Karpenter's reasons. */
const SCALE_UP_REASONS = ['TriggeredScaleUp', 'Nominated'];
const NO_SCALE_UP_REASONS = ['NotTriggerScaleUp', 'FailedScaleUp'];
const SETUP_FAILURE_REASONS = ['FailedMount', 'FailedAttachVolume', 'FailedMapVolume', 'FailedCreatePodSandBox'];

/** A pod's status shows neither a scale-up, nor whether `ContainerCreating` is an image pull or a failing mount. */
export async function readStartupEvents(client: Client, { namespace, uid }: Pod): Promise<StartupEvents> {
  const unsorted = await client.list(
    { ...EVENTS, namespace, query: { fieldSelector: `involvedObject.uid=${uid}` } },
    ({ reason = '', series, lastTimestamp, eventTime, metadata }: CoreV1Event) => ({
      reason,
      seenAt: parseTime(series?.lastObservedTime ?? lastTimestamp ?? eventTime ?? metadata?.creationTimestamp) ?? 0,
    }),
  );
  const events = sortBy(unsorted, ['seenAt']);
  const findLatest = (reasons: string[]) => events.findLast(({ reason }) => reasons.includes(reason));
  const scaling = findLatest([...SCALE_UP_REASONS, ...NO_SCALE_UP_REASONS]);
  const setup = findLatest([...SETUP_FAILURE_REASONS, 'SuccessfulAttachVolume', 'Pulling', 'Pulled', 'Started']);
  return {
    scaleUpAt: scaling && SCALE_UP_REASONS.includes(scaling.reason) ? scaling.seenAt : undefined,
    isSetupFailing: SETUP_FAILURE_REASONS.includes(setup?.reason ?? ''),
  };
}
