import { expect, test } from 'vitest';
import { startDrain } from '../../../functions/reconciler/start-drain.ts';

/** The first `closedCount` execution names belong to closed executions. */
function createStack(closedCount) {
  const running = new Set();
  const calls = [];
  const parseNumber = (name) => Number(name.split('-').at(-1));
  const stepFunctions = {
    async startExecution(_, name) {
      calls.push(name);
      return parseNumber(name) <= closedCount ? undefined : running.add(parseNumber(name)) && name;
    },
    async describeExecution(arn) {
      calls.push(arn);
      return parseNumber(arn) <= closedCount || running.has(parseNumber(arn)) ? {} : undefined;
    },
  };
  return { stepFunctions, settings: { drainMachineArn: 'drain' }, log() {}, calls };
}

test.each([0, 1, 2, 3, 7, 8, 200, 5000])(
  'starts one execution after %i closed ones, with a logarithmic number of calls',
  async (closedCount) => {
    const stack = createStack(closedCount);
    const name = `i-1-hook-${closedCount + 1}`;
    expect(await startDrain(stack, 'i-1', 'hook')).toBe(name);
    expect(stack.calls.length).toBeLessThanOrEqual(closedCount === 0 ? 1 : 2 * Math.log2(closedCount) + 6);
    expect(await startDrain(stack, 'i-1', 'hook'), 'a duplicate event').toBe(name);
  },
);
