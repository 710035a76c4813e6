import { expect, test } from 'vitest';
import { formatChildName } from '../../../functions/api/execution-ids.ts';

test('a child execution name has at most 80 characters when the parent name has 80', () => {
  expect(formatChildName(`arn:aws:states:us-east-1:1:execution:m:${'x'.repeat(80)}`, 999).length).toBeLessThanOrEqual(
    80,
  );
});
