// The versions of each object in the watch history, and queries over a time window of them.

/**
 * Returns a Map from `getKey(object)` to that object's `versions`. A version was current from `from` to `until`, in
 * epoch milliseconds and with watch latency. `index` is its position in `history`, which has no latency.
 */
export function indexHistory(history, collection, getKey = ({ metadata }) => metadata.uid) {
  const entries = new Map();
  for (const [index, change] of history.entries()) {
    if (change.collection !== collection) continue;
    const { type, object, at } = change;
    const entry = entries.getOrInsertComputed(getKey(object), () => ({ versions: [] }));
    const previous = entry.versions.at(-1);
    if (previous?.until === Infinity) Object.assign(previous, { until: at, untilIndex: index });
    entry.latest = object;
    if (type === 'DELETED') entry.deletedAt = at;
    else
      entry.versions.push({
        object,
        from: type === 'FOUND' ? -Infinity : at,
        until: Infinity,
        index,
        untilIndex: Infinity,
      });
  }
  return entries;
}

const listVersionsBetween = (entry, start, end) =>
  entry?.versions.filter(({ from, until }) => from <= end && until > start) ?? [];

export const getObjectAt = (entry, time) => listVersionsBetween(entry, time, time).at(-1)?.object;

export const getObjectAtIndex = (entry, historyIndex) =>
  entry?.versions.find(({ index, untilIndex }) => index <= historyIndex && untilIndex > historyIndex)?.object;

export const findFirstTime = (entry, predicate) => entry.versions.find(({ object }) => predicate(object))?.from;

export const holdsSometime = (entry, predicate, start, end) =>
  listVersionsBetween(entry, start, end).some(({ object }) => predicate(object));

/** False if the object did not exist for part of the window. */
export function holdsThroughout(entry, predicate, start, end) {
  const versions = listVersionsBetween(entry, start, end);
  return versions[0]?.from <= start && versions.at(-1).until > end && versions.every(({ object }) => predicate(object));
}
