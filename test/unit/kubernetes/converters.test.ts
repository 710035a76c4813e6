import { expect, test } from 'vitest';
import { parseProviderId } from '../../../functions/kubernetes/converters.ts';

test.each([
  ['aws:///eu-west-1a/i-0abc1234', 'i-0abc1234'],
  ['aws:////i-0abc1234', 'i-0abc1234'],
  ['i-0abc1234', 'i-0abc1234'],
  ['aws:///eu-west-1a/0f00/fargate-ip-10-0-0-1', undefined],
  ['gce://project/zone/i-0abc1234', undefined],
  [undefined, undefined],
])('parses the provider ID %s as the instance ID %s', (providerId, instanceId) => {
  expect(parseProviderId(providerId)).toBe(instanceId);
});
