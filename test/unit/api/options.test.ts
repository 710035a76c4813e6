import { expect, test } from 'vitest';
import { parseNodeTarget } from '../../../functions/api/options.ts';

test.each([
  ['node/a', { name: 'a' }],
  ['nodes/A', { name: 'a' }],
  ['i-0123456789ABCDEF0', { instanceId: 'i-0123456789abcdef0' }],
  ['node/i-0123456789abcdef0', { name: 'i-0123456789abcdef0' }],
  ['i-0123456789abcdef0.ec2.internal', { name: 'i-0123456789abcdef0.ec2.internal' }],
])('parses the node target %s', (text, target) => {
  expect(parseNodeTarget(text)).toEqual(target);
});
