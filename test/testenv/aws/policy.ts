// IAM policy evaluation. An unsupported element throws, so that it cannot allow a call by accident.
import { matchesWildcard } from './wildcard.ts';

const equals = (expected, actual) => expected === actual;
const COMPARISONS = {
  ArnEquals: matchesWildcard,
  ArnLike: matchesWildcard,
  Bool: equals,
  StringEquals: equals,
  StringLike: matchesWildcard,
};
const KNOWN_KEYS =
  /^((aws|autoscaling|ec2):resourcetag\/.+|aws:requesttag\/.+|aws:(tagkeys|requestedregion|resourceaccount|securetransport|sourceaccount|sourcearn)|events:(source|detail-type))$/;

const toStringList = (value) => [value ?? []].flat().map(String);

function evaluateCondition(operator, key, expected, context) {
  if (!KNOWN_KEYS.test(key)) throw new Error(`The condition key ${key} is not supported by the test environment`);
  const actual = toStringList(context.get(key));
  if (operator === 'Null') return expected.includes(String(actual.length === 0));

  const [, set, type, negated, test, ifExists] =
    /^(?:(ForAllValues|ForAnyValue):)?(String|Arn|Bool)(Not)?(Equals|Like|)(IfExists)?$/.exec(operator) ?? [];
  const compare = COMPARISONS[type + test];
  if (!compare) throw new Error(`The condition operator ${operator} is not supported by the test environment`);
  if (expected.some((value) => value.includes('${')))
    throw new Error('Policy variables are not supported by the test environment');

  const matchesValue = (value) => expected.some((pattern) => compare(pattern, value)) !== Boolean(negated);
  if (set === 'ForAllValues') return actual.every(matchesValue);
  if (actual.length === 0) return Boolean(ifExists || (negated && !set));
  if (!set && key === 'aws:tagkeys') throw new Error('aws:TagKeys needs ForAllValues or ForAnyValue');
  return actual.some(matchesValue);
}

function matchesStatement(statement, action, arn, context) {
  if (statement.NotAction || statement.NotResource) throw new Error('NotAction and NotResource are not supported');
  if (!toStringList(statement.Action).some((pattern) => matchesWildcard(pattern.toLowerCase(), action.toLowerCase()))) {
    return false;
  }
  if (!toStringList(statement.Resource).some((pattern) => matchesWildcard(pattern, arn))) return false;
  // Every condition is evaluated, so that an unsupported one throws even after one that is false.
  return Object.entries(statement.Condition ?? {})
    .flatMap(([operator, keys]) =>
      Object.entries(keys).map(([key, expected]) =>
        evaluateCondition(operator, key.toLowerCase(), toStringList(expected), context),
      ),
    )
    .every(Boolean);
}

export function isAllowed(statements, action, arn, keys = {}) {
  const context = new Map(Object.entries(keys).map(([key, value]) => [key.toLowerCase(), value]));
  const effects = statements
    .filter((statement) => matchesStatement(statement, action, arn, context))
    .map(({ Effect }) => Effect);
  return effects.includes('Allow') && !effects.includes('Deny');
}
