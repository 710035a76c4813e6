// Every check of the benchmark produces a `{ status, message }` here. The status is one of:
//   met           the measurement satisfies the target
//   missed        it does not
//   invalid       the measurement is missing or not finite, or its run failed or violated an invariant
//   inapplicable  the target does not apply, and the message gives the reason

const COMPARISONS = {
  under: (measured, threshold) => measured < threshold,
  atMost: (measured, threshold) => measured <= threshold,
  atLeast: (measured, threshold) => measured >= threshold,
};
const COMPARISON_LABELS = { under: 'under', atMost: 'at most', atLeast: 'at least' };

export const createInvalidResult = (name, reason) => ({ status: 'invalid', message: `${name}: ${reason}` });
export const createInapplicableResult = (name, reason) => ({ status: 'inapplicable', message: `${name}: ${reason}` });

/** `target` has one of the keys `under`, `atMost` and `atLeast`, such as `{ under: 200 }`. */
export function evaluateTarget(name, measured, target, formatValue = String) {
  const [[comparison, threshold]] = Object.entries(target);
  if (!Number.isFinite(measured)) return createInvalidResult(name, `the measurement is ${measured}`);
  if (!Number.isFinite(threshold)) return createInvalidResult(name, `the threshold is ${threshold}`);
  return {
    status: COMPARISONS[comparison](measured, threshold) ? 'met' : 'missed',
    message: `${name}: ${formatValue(measured)}, target ${COMPARISON_LABELS[comparison]} ${formatValue(threshold)}`,
  };
}

/** Returns one invalid result per defect in a summary of runs, and none if its measurements can be used. */
export function validateRuns(name, { durationMs, hasTimedOut, errors, invariantViolations }) {
  const reasons = [
    ...errors,
    ...invariantViolations.map((violation) => `invariant violated: ${violation}`),
    ...(hasTimedOut ? ['timed out'] : []),
  ];
  if (reasons.length === 0 && !Number.isFinite(durationMs)) reasons.push(`the duration is ${durationMs}`);
  return reasons.map((reason) => createInvalidResult(name, reason));
}

export const getExitCode = (targetResults) =>
  targetResults.every(({ status }) => status === 'met' || status === 'inapplicable') ? 0 : 1;
