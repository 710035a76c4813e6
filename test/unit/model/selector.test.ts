import { expect, test } from 'vitest';
import { matchesSelector } from '../../../functions/model/selector.ts';

test.each([
  ['In', ['a'], { k: 'a' }, true],
  ['In', ['a'], {}, false],
  ['NotIn', ['a'], { k: 'a' }, false],
  ['NotIn', ['a'], {}, true],
  ['Exists', undefined, { k: '' }, true],
  ['DoesNotExist', undefined, { k: '' }, false],
  ['Gt', ['4'], { k: '10' }, true],
])('evaluates k %s %j on the labels %j as %s', (operator, values, labels, expected) => {
  expect(matchesSelector([{ key: 'k', operator, values }], labels)).toBe(expected);
});

test('does not match a property of Object.prototype as a label', () => {
  expect(matchesSelector([{ key: 'constructor', operator: 'Exists' }], {})).toBe(false);
});
