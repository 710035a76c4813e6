import { expect, test } from 'vitest';
import { validateConnectionFlags } from '../../../cli/connection.ts';

test.each([
  [{ stack: '' }, '--stack is empty'],
  [{ stack: 's', context: 'c' }, '--stack and --context both select a cluster'],
  [{ stack: 's', asGroup: ['g'] }, '--stack and --as-group both select a cluster'],
  [{ stack: 's', insecureSkipTlsVerify: 'true' }, '--stack and --insecure-skip-tls-verify both select a cluster'],
  [{ insecureSkipTlsVerify: 'maybe' }, '"maybe" is neither true nor false'],
  [{ asUserExtra: ['scope'] }, 'write --as-user-extra KEY=VALUE'],
])('rejects the connection flags %j', (flags, expectedMessage) => {
  expect(() => validateConnectionFlags(flags)).toThrow(expectedMessage);
});
