import type { Filter } from '../filter.ts';

const BETA_PREFIX = 'failure-domain.beta.kubernetes.io/';
const STABLE_PREFIX = 'topology.kubernetes.io/';
const TOPOLOGY_LABELS = [BETA_PREFIX, STABLE_PREFIX].flatMap((prefix) => [`${prefix}zone`, `${prefix}region`]);
/** Separates the zones of a regional volume. */
const ZONE_SEPARATOR = '__';

/** Compares the zone and Region labels of volumes and nodes. A node that has none of them passes. */
export const filterVolumeZone: Filter = ({ volumes }) => {
  const requirements = volumes.flatMap(({ pvcName, topology }) =>
    TOPOLOGY_LABELS.flatMap((key) => {
      const value = topology?.labels[key];
      const stableKey = key.replace(BETA_PREFIX, STABLE_PREFIX);
      return value ? { pvcName, key, stableKey, values: value.split(ZONE_SEPARATOR) } : [];
    }),
  );
  if (requirements.length === 0) return undefined;
  return ({ node: { labels } }) => {
    if (!TOPOLOGY_LABELS.some((key) => key in labels)) return undefined;
    const conflict = requirements.find(
      ({ key, stableKey, values }) => !values.includes(labels[key] ?? labels[stableKey] ?? ''),
    );
    return conflict && { filter: 'VolumeZone', pvcName: conflict.pvcName };
  };
};
