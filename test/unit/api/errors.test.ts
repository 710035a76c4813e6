import { expect, test } from 'vitest';
import { rolloutRequestSchema } from '../../../functions/api/options.ts';
import { parseResumeToken } from '../../../functions/api/resume-token.ts';
import { parseOptions } from '../../../functions/api/validation.ts';

const LONG_WORD = 'x'.repeat(200_000);

test.each([
  [
    'a duration',
    () => parseOptions(rolloutRequestSchema, { timeout: LONG_WORD }),
    /^timeout: .* is not a duration.*Fix/,
  ],
  [
    'text with spaces',
    () => parseOptions(rolloutRequestSchema, { pause: 'x '.repeat(100_000) }),
    /^pause: .* is not a duration.*Fix/,
  ],
  ['a key', () => parseOptions(rolloutRequestSchema, { [LONG_WORD]: 1 }), /unknown option.*Fix/],
  ['a resume token', () => parseResumeToken(LONG_WORD), /is not a resume token.*Fix/],
])('the error for 200 KB in %s is short, and names the cause', (_, parse, expected) => {
  expect(parse).toThrow(expected);
  expect(parse).toThrow(/^.{0,1000}$/);
});

test.each(['node/', 'Nodes/', 'no/'])('rejects the target %s', (target) => {
  expect(() => parseOptions(rolloutRequestSchema, { nodes: ['a', target] })).toThrow(`"${target}" has no node name`);
});
