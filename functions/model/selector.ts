export type Labels = Record<string, string>;

export interface Requirement {
  key: string;
  operator: string;
  values?: string[];
}

/** Every requirement must match, so an empty selector matches everything. */
export type Selector = Requirement[];

export const createSelector = (labels: Labels = {}): Selector =>
  Object.entries(labels).map(([key, value]) => ({ key, operator: 'In', values: [value] }));

/** `Gt` and `Lt` compare only decimal integers, and NaN matches neither. */
const parseInteger = (text = '') => (/^[+-]?\d+$/.test(text) ? Number(text) : Number.NaN);

export function matchesRequirement({ key, operator, values = [] }: Requirement, labels: Labels): boolean {
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  if (value === undefined) return operator === 'NotIn' || operator === 'DoesNotExist';
  if (operator === 'In') return values.includes(value);
  if (operator === 'NotIn') return !values.includes(value);
  if (operator === 'Gt') return parseInteger(value) > parseInteger(values[0]);
  if (operator === 'Lt') return parseInteger(value) < parseInteger(values[0]);
  return operator === 'Exists';
}

export const matchesSelector = (selector: Selector, labels: Labels) =>
  selector.every((requirement) => matchesRequirement(requirement, labels));

function formatRequirement({ key, operator, values = [] }: Requirement): string {
  if (operator === 'In' || operator === 'NotIn') return `${key} ${operator.toLowerCase()} (${values.join(',')})`;
  return operator === 'DoesNotExist' ? `!${key}` : key;
}

/** Formats a `labelSelector` query parameter. The API server has already validated each key and value. */
export const formatSelector = (selector: Selector) => selector.map(formatRequirement).join(',');
