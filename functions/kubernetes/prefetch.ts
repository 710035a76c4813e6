/**
 * Marks a read that starts before it is known to be needed, to save a round trip. Its error is thrown only where it is
 * awaited.
 */
export function prefetch<Result>(read: Promise<Result>): Promise<Result> {
  read.catch(() => {});
  return read;
}
