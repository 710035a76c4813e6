import { hash } from 'node:crypto';

/**
 * A repeatable random sequence, for tests that are too slow for fast-check to shrink. Each list of `seedParts` gives an
 * independent sequence, so concurrent code takes one for each decision instead of sharing one.
 */
export function createSeededRandom(...seedParts) {
  let drawCount = 0;
  const nextInt = (min, max) =>
    min + (hash('sha256', [...seedParts, drawCount++].join(' '), 'buffer').readUInt32BE() % (max - min + 1));
  return {
    nextInt,
    pickItem: (items) => items[nextInt(0, items.length - 1)],
    nextBoolean: (truePercent) => nextInt(1, 100) <= truePercent,
  };
}
