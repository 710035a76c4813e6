import { expect, test } from 'vitest';
import { parseQuantities, parseQuantity } from '../../../functions/kubernetes/quantity.ts';

test.each([
  ['1.125G', 1_125_000_000],
  ['1e3', 1000],
  ['1E3', 1000],
  ['1.5e+3', 1500],
  ['12e-3', 0.012],
  ['1E', 1e18],
  ['1000E', 1e21],
  ['+1', 1],
  ['.5', 0.5],
  ['5.', 5],
  ['1.G', 1e9],
  ['007', 7],
  ['G', 0],
  ['-0', 0],
  ['100m', 0.1],
  ['1100m', 1.1],
  ['1n', 1e-9],
  ['1u', 1e-6],
  ['2k', 2000],
  ['1.5Gi', 1.5 * 2 ** 30],
  ['.001Ki', 1.024],
  ['1Ei', 2 ** 60],
  ['-1.5Mi', -1.5 * 2 ** 20],
  ['-250m', -0.25],
  ['0.9n', 1e-9],
  ['-1.0000000001', -1.000000001],
  ['1e-2000000000', 1e-9],
  ['9Ei', 2 ** 63],
  [' 1Ki ', 1024],
  [0.25, 0.25],
  [1e21, 1e21],
  [1e-7, 1e-7],
])('parses the quantity %j as %d', (quantity, expected) => {
  expect(parseQuantity(quantity)).toBe(expected);
});

test.each(['', '1K', '1ki', '1mi', '1GB', '1 G', '1e', '1e1.5', '1e3k', '1.2.3', '--1', '0x10'])(
  'rejects the quantity %j',
  (quantity) => {
    expect(parseQuantity(quantity)).toBeUndefined();
  },
);

test('omits an invalid quantity from a resource list', () => {
  expect(parseQuantities({ cpu: '1', memory: '1GB' })).toEqual({ cpu: 1 });
});
