export const getJsonByteCount = (value: unknown) => Buffer.byteLength(JSON.stringify(value));

/** The first of `items` whose JSON fits in `maxBytes`. */
export function takeWithinBytes<Item>(items: Item[], maxBytes: number): Item[] {
  let byteCount = 0;
  return items.filter((item) => {
    byteCount += getJsonByteCount(item) + 1;
    return byteCount <= maxBytes;
  });
}
