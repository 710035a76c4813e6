// The shortest drain that start and stop times, PDBs and maxSurge allow, assuming zero API and controller latency.
const DEFAULT_MAX_SURGE = '25%';

const resolveIntOrPercent = (value, total) =>
  typeof value === 'string' ? Math.ceil((Number.parseInt(value, 10) * total) / 100) : value;

/** The PDB's `disruptionsAllowed` while all replicas are Ready, or the replica count if there is no PDB. */
export function getDisruptionsAllowed({ targetPodCount, sparePodCount, pdb }) {
  const replicas = targetPodCount + sparePodCount;
  if (!pdb) return replicas;
  if (pdb.minAvailable === undefined) return resolveIntOrPercent(pdb.maxUnavailable, replicas);
  return replicas - resolveIntOrPercent(pdb.minAvailable, replicas);
}

function getControllerLowerBoundMs(controller) {
  const { kind, targetPodCount, sparePodCount, startMs, stopMs } = controller;
  const replicas = targetPodCount + sparePodCount;
  // Each batch replaces maxUnavailable + maxSurge pods. The last maxUnavailable pods only have to stop.
  const countBatches = (maxUnavailable, maxSurge) =>
    targetPodCount <= maxUnavailable ? 0 : Math.ceil((targetPodCount - maxUnavailable) / (maxUnavailable + maxSurge));

  // A StatefulSet creates a replacement only after the old pod is deleted.
  if (kind === 'StatefulSet') return countBatches(getDisruptionsAllowed(controller), 0) * (stopMs + startMs) + stopMs;

  // A Deployment keeps at least one replica Ready.
  const maxUnavailable = Math.min(getDisruptionsAllowed(controller), replicas - 1);
  return countBatches(maxUnavailable, resolveIntOrPercent(DEFAULT_MAX_SURGE, replicas)) * startMs + stopMs;
}

export const getLowerBoundMs = ({ controllers }) => Math.max(...controllers.map(getControllerLowerBoundMs));

/** Whether any eviction has to wait for a replacement pod to become Ready. */
export const hasBlockedEvictions = ({ controllers }) =>
  controllers.some((controller) => getControllerLowerBoundMs(controller) > controller.stopMs);
