import { NAME_FIELD } from '../../model/node.ts';
import { matchesSelector } from '../../model/selector.ts';
import type { Filter } from '../filter.ts';

/** The scheduler matches a volume's node affinity against a node's labels alone, so it ignores `matchFields`. */
export const filterVolumeBinding: Filter = ({ volumes }) => {
  const affinities = volumes.flatMap(({ pvcName, topology }) => {
    const terms = topology?.nodeAffinityTerms?.map((term) => term.filter(({ key }) => key !== NAME_FIELD));
    return terms ? { pvcName, terms } : [];
  });
  if (affinities.length === 0) return undefined;
  return ({ node }) => {
    const conflict = affinities.find(({ terms }) => !terms.some((term) => matchesSelector(term, node.labels)));
    return conflict && { filter: 'VolumeBinding', pvcName: conflict.pvcName };
  };
};
