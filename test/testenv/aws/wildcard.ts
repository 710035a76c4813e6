/** Matches as IAM policies and EC2 filters do: `*` is any run of characters and `?` is one. */
export function matchesWildcard(pattern, text) {
  const source = RegExp.escape(pattern).replaceAll('\\*', '.*').replaceAll('\\?', '.');
  return new RegExp(`^${source}$`, 's').test(text);
}
