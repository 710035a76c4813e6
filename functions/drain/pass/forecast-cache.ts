import type { Clock } from '../../api/clock.ts';
import { SECOND_MS } from '../../api/duration.ts';
import type { Policy } from '../../api/policy.ts';
import { decide } from '../../eviction/decide.ts';
import type { DecisionContext } from '../../eviction/decision.ts';
import { forecastReplacements, listForecastPods, listUnschedulablePods } from '../../eviction/replacement-forecast.ts';
import type { Client } from '../../kubernetes/client.ts';
import { readClusterContents, readVolumeTopologies } from '../../kubernetes/cluster-state-reader.ts';
import { ClusterError } from '../../kubernetes/errors.ts';
import type { Snapshot } from '../../model/snapshot.ts';
import { ClusterState } from '../../scheduling/cluster-state.ts';

const MIN_TTL_MS = 2 * SECOND_MS;
/** In a large cluster, a forecast is kept for this multiple of the time that it took to read. */
const TTL_FACTOR = 10;

/** The placement forecast of one pass. Most drains never need one, so it is read on demand. */
export function createForecastCache(client: Client, clock: Clock, policy: Policy) {
  let fields: Pick<Snapshot, 'placementFailures' | 'readError'> = {};
  let readAt = -Infinity;
  let readDurationMs = 0;

  /** A forecast that does not explain every Unschedulable pod expires sooner. */
  function getExpiryTime(snapshot: Snapshot): number {
    const isIncomplete = listUnschedulablePods(snapshot).some(
      ({ uid }) => fields.placementFailures?.has(uid) === false,
    );
    return readAt + Math.max(isIncomplete ? 0 : MIN_TTL_MS, TTL_FACTOR * readDurationMs);
  }

  async function readForecast(snapshot: Snapshot) {
    const [contents, topologies] = await Promise.all([
      readClusterContents(client),
      readVolumeTopologies(client, listForecastPods(snapshot, policy), snapshot),
    ]);
    return forecastReplacements(snapshot, policy, { cluster: new ClusterState(contents), topologies });
  }

  async function refreshForecast(snapshot: Snapshot) {
    const startedAt = clock.now();
    try {
      fields = { placementFailures: await readForecast(snapshot) };
    } catch (error) {
      if (!(error instanceof ClusterError)) throw error;
      fields = { readError: error.waitReason };
    }
    readAt = clock.now();
    readDurationMs = readAt - startedAt;
  }

  return {
    /** Runs `decide`, and runs it again with a new forecast if it depends on one that is missing or old. */
    async decide(observed: Snapshot, getContext: () => DecisionContext) {
      if (clock.now() >= getExpiryTime(observed)) {
        const decision = decide(observed, getContext());
        if (!decision.usesForecast) return { snapshot: observed, decision };
        await refreshForecast(observed);
      }
      const snapshot = { ...observed, ...fields };
      const decision = decide(snapshot, getContext());
      const nextChangeAt = Math.min(decision.nextChangeAt, getExpiryTime(observed));
      return { snapshot, decision: { ...decision, nextChangeAt } };
    },
  };
}
