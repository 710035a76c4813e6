import { expect, test } from 'vitest';
import { parseDuration, parseGoDuration } from '../../../functions/api/duration.ts';

test.each([
  ['90s', 90],
  ['1h30m', 5400],
  [' 10 min ', 600],
  ['1 Hour 30 Minutes', 5400],
  ['1.5h', 5400],
  ['250ms', 0.25],
])('parses %j as %d seconds', (text, seconds) => {
  expect(parseDuration(text) / 1000).toBe(seconds);
});

test.each(['90', '', 'm', '-5m', '5 parsecs', '1h30', '10m please', '1,5h', '1e3s'])('rejects %j', (text) => {
  expect(parseDuration(text)).toBeUndefined();
});

test.each([
  ['0', 0],
  ['2h45m', 9_900_000],
  ['+1.5h', 5_400_000],
  ['-5s', -5000],
  ['.5s', 500],
  ['1.m', 60_000],
  ['1s1s', 2000],
  ['3ms2000us', 5],
  ['1000\u00b5s1000\u03bcs', 2],
  ['1000000ns', 1],
  ['2562047h', 2_562_047 * 3_600_000],
])('parses the Go duration %j as %d ms', (text, expectedMs) => {
  expect(parseGoDuration(text)).toBe(expectedMs);
});

test.each(['', '-', '3', 's', '.s', '1d', '1h 5m', '1h30', '1h-5m', '1e3s', '1constructor', 'true', '2562048h'])(
  'rejects the Go duration %j',
  (text) => {
    expect(parseGoDuration(text)).toBeUndefined();
  },
);
