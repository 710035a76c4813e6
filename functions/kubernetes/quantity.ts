import type { ResourceList } from '../model/object.ts';

const DECIMAL_EXPONENTS: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const BINARY_EXPONENTS: Record<string, number> = { Ki: 10, Mi: 20, Gi: 30, Ti: 40, Pi: 50, Ei: 60 };
/** apimachinery reads missing digits as 0, so `.5`, `5.` and even `G` are valid. */
const QUANTITY = /^([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?\d+))?$/;
const NANO_DIGITS = 9;
const MAX_BINARY_VALUE = 2 ** 63;

/**
 * Parses a `resource.Quantity` into the nearest number, or returns undefined if apimachinery would reject it. As there,
 * a value is rounded away from zero to a multiple of `1n`, and one with a binary suffix is capped at the int64 range.
 */
export function parseQuantity(quantity: string | number): number | undefined {
  const text = String(quantity).trim();
  const match = text ? QUANTITY.exec(text) : null;
  if (!match) return undefined;
  const [, sign, integer = '', fraction = '', suffix = '', exponentText] = match;
  const binaryExponent = BINARY_EXPONENTS[suffix] ?? 0;
  const digits = BigInt(integer + fraction) << BigInt(binaryExponent);
  if (digits === 0n) return 0;

  const exponent = Number(exponentText ?? DECIMAL_EXPONENTS[suffix] ?? 0) - fraction.length;
  const excessDigitCount = Math.min(Math.max(0, -exponent - NANO_DIGITS), String(digits).length);
  const divisor = 10n ** BigInt(excessDigitCount);
  const magnitude = Number(`${(digits + divisor - 1n) / divisor}e${Math.max(exponent, -NANO_DIGITS)}`);
  const capped = binaryExponent ? Math.min(magnitude, MAX_BINARY_VALUE) : magnitude;
  return sign === '-' ? -capped : capped;
}

/** An invalid quantity is omitted, so that one object cannot fail a whole list. */
export function parseQuantities(quantities: Record<string, string | number> = {}): ResourceList {
  const resources: ResourceList = {};
  for (const [name, quantity] of Object.entries(quantities)) {
    const amount = parseQuantity(quantity);
    if (amount !== undefined) resources[name] = amount;
  }
  return resources;
}
