// Parsing and validation of spillway.yaml.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { resolvePolicy } from '../../functions/api/policy.ts';
import { MAX_BYTES, readConfig } from '../../lib/config-file.ts';
import { createTempDirectory } from '../testenv/processes.ts';

const configPath = join(createTempDirectory('config'), 'spillway.yaml');
function parseConfigText(contents) {
  writeFileSync(configPath, contents);
  return readConfig(configPath);
}
const joinLines = (...lines) => `${lines.join('\n')}\n`;
const buildPolicyConfig = (...policyLines) =>
  joinLines('clusters:', '  - name: prod', 'policy:', ...policyLines.map((line) => `  ${line}`));

const BASE_CONFIG = joinLines(
  'clusters:',
  '  - name: prod',
  '    account: "012345678901"',
  '    policy:',
  '      batchSize: 10',
  '      surge: false',
);
test.each([
  ['a byte order mark', `\uFEFF${BASE_CONFIG}`],
  ['CRLF line endings', BASE_CONFIG.replaceAll('\n', '\r\n')],
  ['CR line endings', BASE_CONFIG.replaceAll('\n', '\r')],
  ['no-break spaces', BASE_CONFIG.replaceAll(' ', '\u00a0')],
  ['a document marker and comments', `# ours\n---\n${BASE_CONFIG}# end\n`],
  ['an unquoted account with a leading zero', BASE_CONFIG.replaceAll('"', '')],
  ['a quoted number', BASE_CONFIG.replace('10', '"10"')],
  ['a quoted boolean', BASE_CONFIG.replace('false', '"false"')],
  ["YAML 1.1's no", BASE_CONFIG.replace('false', 'no')],
  ['an anchored number', `x-size: &size 10\n${BASE_CONFIG.replace('10', '*size')}`],
  ['a policy whose options are all commented out', `policy:\n  # timeout: 1h\n${BASE_CONFIG}`],
  [
    'anchors and merges',
    joinLines(
      'x-policy: &policy {batchSize: 5, surge: false}',
      'x-account: &account {account: 012345678901}',
      'clusters:',
      '  - {<<: *account, name: prod, policy: {<<: *policy, batchSize: 10}}',
    ),
  ],
])('parses a file with %s', (_, text) => {
  expect(parseConfigText(text)).toEqual({
    clusters: [{ name: 'prod', account: '012345678901', policy: { batchSize: 10, surge: false } }],
  });
});

test('names that look like numbers or booleans are parsed as strings', () => {
  expect(parseConfigText('clusters: [{name: 1.30, groups: [007, no, true], overrides: {1e3: {}}}]').clusters).toEqual([
    { name: '1.30', groups: ['007', 'no', 'true'], overrides: { '1e3': {} } },
  ]);
});

test.each([
  ['90s', 90],
  ['1h30m', 5400],
  ['10 min', 600],
  ['1.5 Hours', 5400],
])('parses the duration %s as %i seconds', (text, expectedSeconds) => {
  expect(resolvePolicy(parseConfigText(buildPolicyConfig(`timeout: ${text}`)).policy).timeoutMs).toBe(
    expectedSeconds * 1000,
  );
});

const NESTED_ALIAS_LINES = Array.from(
  { length: 9 },
  (_, level) => `x-${level + 1}: &a${level + 1} [${Array(9).fill(`*a${level}`)}]`,
);
test.each([
  ['a duration with no unit', buildPolicyConfig('timeout: 90'), /:4: policy.timeout: 90 has no unit: write 90s or 90m/],
  ['a duplicate key', buildPolicyConfig('timeout: 1m', 'timeout: 2m'), /:5: timeout is given twice. Fix: keep one/],
  [
    'a misspelled policy key',
    buildPolicyConfig('surge: true', 'timout: 1m'),
    /:5: policy.timout: unknown option. Fix: did you mean timeout\?/,
  ],
  [
    'a misspelled cluster key',
    joinLines('clusters:', '  - nmae: prod'),
    /:2: clusters\[0\].nmae: unknown option. Fix: did you mean name\?/,
  ],
  ['an invalid boolean', buildPolicyConfig('surge: maybe'), /:4: policy.surge: expected boolean/],
  [
    'an empty list of groups',
    joinLines('clusters:', '  - name: a', '    groups:'),
    /:3: clusters\[0\].groups: expected array/,
  ],
  [
    'an account ID with 11 digits',
    joinLines('clusters:', '  - name: a', '    account: 12345678901'),
    /:3: .*expected 12 digits/,
  ],
  [
    'an unquoted glob',
    joinLines('clusters:', '  - name: a', '    groups: [*-spot]'),
    /:3: .*Fix: put a glob that starts with \* in quotes/,
  ],
  ['tabs', joinLines('clusters:', '\t- name: a'), /:2: .*Fix: indent with spaces/],
  ['a Markdown fence', `\`\`\`yaml\n${BASE_CONFIG}`, /:1: .*Markdown fence/],
  ['two documents', `${BASE_CONFIG}---\n${BASE_CONFIG}`, /:7: .*Fix: list all clusters in one document/],
  ['an empty file', '', /:1: clusters: expected array/],
  ['UTF-16', Buffer.from(`\uFEFF${BASE_CONFIG}`, 'utf16le'), /Fix: save it as UTF-8/],
  ['a file larger than MAX_BYTES', BASE_CONFIG + '#'.repeat(MAX_BYTES), /over the limit of 1048576. Fix: split it/],
  [
    'deep nesting',
    `${BASE_CONFIG}x-deep: ${'['.repeat(40)}${']'.repeat(40)}`,
    /:7: it is nested more than 32 deep. Fix: flatten it/,
  ],
  ['nesting that would overflow the stack', `${BASE_CONFIG}x-deep: ${'['.repeat(20_000)}`, /:7: .*Fix: /],
  [
    'exponential alias expansion',
    joinLines('x-0: &a0 [a]', ...NESTED_ALIAS_LINES) + BASE_CONFIG,
    /:\d+: .*Fix: use fewer than 5000 aliases/,
  ],
  ['60,000 aliases', `${BASE_CONFIG}x-a: &a 1\nx-b: [${'*a,'.repeat(60_000)}]`, /:8: it has more than 5000 aliases/],
  [
    'a 200 KB value',
    `${BASE_CONFIG}version: 1\n`.replace(/^/, `policy: { timeout: ${'x'.repeat(200_000)} }\n`),
    /^.{0,300}is not a duration.{0,100}$/,
  ],
  ['a recursive alias', `${BASE_CONFIG}x-loop: &loop [*loop]`, /:7: \*loop is inside its own anchor/],
])('rejects %s', (_, contents, expectedMessage) => {
  expect(() => parseConfigText(contents)).toThrow(
    expect.objectContaining({ name: 'InvalidInput', message: expect.stringMatching(expectedMessage) }),
  );
});
