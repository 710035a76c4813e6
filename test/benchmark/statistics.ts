// Aggregates that are NaN for an empty sample or one with a non-finite value, so that no target can be met by them.
import { meanBy, median } from 'es-toolkit';

const isValidSample = (values) => values.length > 0 && values.every(Number.isFinite);

export const getMedian = (values) => (isValidSample(values) ? median(values) : NaN);
export const getMaximum = (values) => (isValidSample(values) ? Math.max(...values) : NaN);
export const getGeometricMean = (values) =>
  isValidSample(values) && values.every((value) => value > 0) ? Math.exp(meanBy(values, Math.log)) : NaN;
