// List prices in us-east-1 for arm64 functions, with no free tier.
import { sumBy } from 'es-toolkit';
import { formatDollars } from './report.ts';

const DOLLARS_PER_TRANSITION = 0.025 / 1000;
const DOLLARS_PER_GB_SECOND = 0.0000133334;
const DOLLARS_PER_INVOCATION = 0.2 / 1e6;

/** `gbSeconds` and `dollars` are NaN if no invocation completed, since every measured operation invokes a function. */
export function calculateCost(aws, executions, invocations) {
  const memoryGbByFunction = new Map(
    aws.listResources('AWS::Lambda::Function').map(({ name, properties }) => [name, properties.MemorySize / 1024]),
  );
  const billedInvocations = invocations.filter(({ rejected, durationMs }) => !rejected && durationMs !== undefined);
  const getGbSeconds = ({ functionName, durationMs, initMs }) =>
    (memoryGbByFunction.get(functionName) * (durationMs + initMs)) / 1000;
  const gbSeconds = billedInvocations.length > 0 ? sumBy(billedInvocations, getGbSeconds) : NaN;
  const transitionCount = sumBy(executions, ({ transitions }) => transitions);
  return {
    transitionCount,
    gbSeconds,
    dollars:
      transitionCount * DOLLARS_PER_TRANSITION +
      gbSeconds * DOLLARS_PER_GB_SECOND +
      billedInvocations.length * DOLLARS_PER_INVOCATION,
  };
}

export const formatCostColumns = ({ transitionCount, gbSeconds, dollars }) => ({
  transitions: Math.round(transitionCount),
  'GB-seconds': gbSeconds.toFixed(1),
  cost: formatDollars(dollars),
});
