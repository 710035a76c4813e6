import { sumBy } from 'es-toolkit';

export const SECOND_MS = 1000;
export const MINUTE_MS = 60 * SECOND_MS;
export const HOUR_MS = 60 * MINUTE_MS;

const UNITS: [spelling: RegExp, unitMs: number][] = [
  [/^(ms|milliseconds?)$/, 1],
  [/^(s|secs?|seconds?)$/, SECOND_MS],
  [/^(m|mins?|minutes?)$/, MINUTE_MS],
  [/^(h|hrs?|hours?)$/, HOUR_MS],
  [/^(d|days?)$/, 24 * HOUR_MS],
];
const TERM = /(\d+(?:\.\d+)?) *([a-z]+) */gy;

/**
 * Parses `90s`, `1h30m` or `10 min` into milliseconds, and returns undefined for any other text. The duration
 * libraries assume a unit for a bare number, or skip invalid characters.
 */
export function parseDuration(text: string): number | undefined {
  const normalized = text.trim().toLowerCase();
  let totalMs = 0;
  let parsedLength = 0;
  for (const [term, amount, unit = ''] of normalized.matchAll(TERM)) {
    const unitMs = UNITS.find(([spelling]) => spelling.test(unit))?.[1];
    if (unitMs === undefined) return undefined;
    totalMs += Number(amount) * unitMs;
    parsedLength += term.length;
  }
  return parsedLength > 0 && parsedLength === normalized.length ? Math.round(totalMs) : undefined;
}

const GO_UNITS_MS: Record<string, number> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  μs: 1e-3,
  ms: 1,
  s: SECOND_MS,
  m: MINUTE_MS,
  h: HOUR_MS,
};
const GO_TERM = /(\d+(?:\.\d*)?|\.\d+)([^\d.]+)/gy;
/** A Go duration is a signed 64-bit count of nanoseconds. */
const MAX_GO_DURATION_MS = 2 ** 63 / 1e6;

/** Parses the format of Go's `time.ParseDuration` into milliseconds, and returns undefined for any other text. */
export function parseGoDuration(text: string): number | undefined {
  const unsigned = text.replace(/^[+-]/, '');
  if (unsigned === '0') return 0;
  const terms = [...unsigned.matchAll(GO_TERM)];
  const totalMs = sumBy(terms, ([, amount, unit = '']) => Number(amount) * (GO_UNITS_MS[unit] ?? NaN));
  const isValid = unsigned !== '' && terms.map(([term]) => term).join('') === unsigned && totalMs < MAX_GO_DURATION_MS;
  if (!isValid) return undefined;
  return text.startsWith('-') ? -totalMs : totalMs;
}
