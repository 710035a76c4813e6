// EventBridge's pattern language. An unsupported operator throws.
const isString = (value) => typeof value === 'string';

const OPERATORS = {
  'anything-but': (excluded, value) =>
    value !== undefined && ![excluded].flat().some((rule) => matchesRule(rule, value)),
  'equals-ignore-case': (text, value) => isString(value) && value.toLowerCase() === text.toLowerCase(),
  exists: (shouldExist, value) =>
    shouldExist === (value !== undefined && (value === null || typeof value !== 'object')),
  prefix: (text, value) => isString(value) && value.startsWith(text),
  suffix: (text, value) => isString(value) && value.endsWith(text),
  wildcard: (pattern, value) =>
    isString(value) && new RegExp(`^${pattern.split('*').map(RegExp.escape).join('.*')}$`, 's').test(value),
};

function matchesRule(rule, value) {
  if (rule === null || typeof rule !== 'object') return rule === value;
  const [[operator, argument]] = Object.entries(rule);
  if (!OPERATORS[operator])
    throw new Error(`The event pattern operator ${operator} is not supported by the test environment`);
  return OPERATORS[operator](argument, value);
}

export function matchesPattern(pattern, event) {
  return Object.entries(pattern).every(([key, expected]) => {
    if (key === '$or') return expected.some((alternative) => matchesPattern(alternative, event));
    const values = [event?.[key]].flat();
    if (!Array.isArray(expected)) return values.some((value) => matchesPattern(expected, value));
    return expected.some((rule) => values.some((value) => matchesRule(rule, value)));
  });
}
