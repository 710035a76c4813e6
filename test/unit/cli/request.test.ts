import { attempt } from 'es-toolkit';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { createRequest } from '../../../cli/request.ts';
import { rolloutRequestSchema } from '../../../functions/api/options.ts';

test.each([
  [{ timeout: '0' }, { timeout: '24h' }],
  [{ timeout: '0h0m0s' }, { timeout: '24h' }],
  [{ gracePeriod: '-1' }, {}],
  [{ gracePeriod: '30' }, { gracePeriod: 30 }],
  [{ dryRun: 'server' }, { dryRun: true }],
  [{ dryRun: 'none' }, {}],
  [
    { force: 'F', deleteLocalData: 'true' },
    { force: false, deleteEmptydirData: true },
  ],
  [{ selector: '', podSelector: '' }, {}],
  [{ surge: true }, {}],
  [{ surge: false }, { surge: false }],
  [{ maxUnavailable: '25%' }, { maxUnavailable: '25%' }],
  [{ exec: 'true' }, { approve: 'after' }],
])('converts the flags %j to the request %j', (flags, request) => {
  expect(createRequest('drain', ['a'], flags)).toEqual({ action: 'drain', nodes: ['a'], ...request });
});

test.each([
  ['drain', { gracePeriod: '0' }, 'use --grace-period=1'],
  ['drain', { disableEviction: 'true' }, 'use --on-deadline force'],
  ['drain', { force: 'maybe' }, 'neither true nor false'],
  ['drain', { maxUnavailable: '0' }, '--max-unavailable: '],
  ['drain', { maxUnavailable: '101%' }, '--max-unavailable: '],
  ['drain', { timeout: '25h' }, 'is not between 1s and 24h'],
  ['drain', { selector: 'a=b' }, 'give only one of them'],
  ['drain', { resume: 'yes' }, 'is not a resume token'],
  ['drain', { detach: true }, '--detach requires a deployed stack'],
  ['retire', {}, 'name it with --group'],
  ['restart', { podSelector: 'a=b' }, 'would kill the pods that the pod selector does not match'],
  ['maintain', { exec: ' ' }, '--exec is empty'],
  ['maintain', { exec: 'true', detach: true, stack: 's' }, 'so --detach cannot be used'],
])('rejects %s with %j', (command, flags, expectedMessage) => {
  expect(() => createRequest(command, ['a'], flags)).toThrow(expectedMessage);
});

test('rejects retire with a resume token', () => {
  expect(() => createRequest('retire', [], { group: 'old', resume: '5,1/a' })).toThrow('retire cannot resume');
});

test('accepts any flag value, or rejects it with an InvalidInput error that names the flag', async () => {
  const flagNames = {
    timeout: '--timeout',
    gracePeriod: '--grace-period',
    maxUnavailable: '--max-unavailable',
    force: '--force',
    dryRun: '--dry-run',
  };
  const values = fc.oneof(fc.string(), fc.stringMatching(/^-?\d{1,22}(\.\d)?[smh%]?$/));
  await fc.assert(
    fc.property(fc.constantFrom(...Object.keys(flagNames)), values, (key, value) => {
      const [error, request] = attempt(() => createRequest('drain', ['a'], { [key]: value }));
      if (error)
        expect(error).toMatchObject({ name: 'InvalidInput', message: expect.stringContaining(flagNames[key]) });
      else expect(rolloutRequestSchema.parse(JSON.parse(JSON.stringify(request)))).toEqual(request);
    }),
    { seed: 5, numRuns: 500 },
  );
});
