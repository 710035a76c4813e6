import { expect, test } from 'vitest';
import {
  COMMAND_TAG,
  formatCommandTag,
  formatRetiringTag,
  formatWindowTag,
  getWindowTagKey,
  parseCommandTag,
  parseRetiringTag,
  parseWindowTag,
  RETIRING_TAG,
} from '../../../functions/api/tags.ts';
import { MINUTE_MS, T0 } from '../factories.ts';
import { readFixture } from '../format-v1.ts';

const TAGS = readFixture('tags');
const ARN_PREFIX = 'arn:aws:states:us-east-1:123456789012:execution:machine:';

test('parses the times of a window tag', () => {
  expect(parseWindowTag('2027-01-01T03:00:00.000Z 2027-01-01T03:30:00.000Z ended')).toEqual({
    startedAt: T0,
    deadline: T0 + 30 * MINUTE_MS,
    ended: true,
  });
});

test.each([
  ['hookWindow', 'hook', 30, false],
  ['endedHookWindow', 'hook', 40, true],
  ['spotWindow', 'spot', 2, false],
  ['downWindow', 'down', 3, true],
  ['launchWindow', 'launch', 15, false],
])('parses and formats the version 1 tag %s', (name, trigger, minutes, ended) => {
  const value = TAGS[name][getWindowTagKey(trigger)];

  const window = parseWindowTag(value);

  expect([window.deadline - window.startedAt, window.ended]).toEqual([minutes * MINUTE_MS, ended]);
  expect(formatWindowTag(window)).toBe(value);
});

test.each([
  ['cancel', 'cancel', 'manual-040d5280'],
  ['release', 'release', 'i-040061d272147a97d-hook-1'],
  ['approveDrain', 'approve-drain', 'manual-386db318-1'],
  ['approveReturn', 'approve-return', 'manual-386db318-1'],
])('parses and formats the version 1 command tag %s', (name, command, executionName) => {
  const value = TAGS[name][COMMAND_TAG];

  expect(parseCommandTag(value)).toEqual({ command, executionName });
  expect(formatCommandTag(command, ARN_PREFIX + executionName)).toBe(value);
});

test('parses and formats the version 1 tag of a retiring group', () => {
  const value = TAGS.retiringGroup[RETIRING_TAG];

  const tag = parseRetiringTag(value);

  expect(tag).toEqual({ maxSize: 5, launchSuspended: false, owner: 'manual-516abedc' });
  expect(formatRetiringTag(tag, ARN_PREFIX + tag.owner)).toBe(value);
});

test.each([undefined, '', 'invalid'])('ignores the tag value %j', (value) => {
  expect([parseWindowTag(value), parseCommandTag(value), parseRetiringTag(value)]).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
});
