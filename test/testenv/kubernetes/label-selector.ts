// Label selectors in the syntax of `kubectl --selector`.

function parseRequirement(text) {
  const [, negation, key, operator, operand] = /^(!?)\s*([\w./-]+)\s*(==?|!=|in\b|notin\b)?(.*)$/.exec(text.trim());
  if (!operator) return { key, operator: negation ? 'DoesNotExist' : 'Exists' };
  const values = operand.split(',').map((value) => value.replaceAll(/[()\s]/g, ''));
  return { key, operator: ['!=', 'notin'].includes(operator) ? 'NotIn' : 'In', values };
}

export const parseLabelSelector = (text) => ({ matchExpressions: text.split(/,(?![^(]*\))/).map(parseRequirement) });
