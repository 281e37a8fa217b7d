/** Billionths of a dollar. The largest budget, $1,000,000, is well inside a double's exact integers. */
export type Nanos = number;

export const NANOS_PER_USD = 1e9;

export function toNanos(usd: number): Nanos {
  return Math.round(usd * NANOS_PER_USD);
}

export function toUsd(nanos: Nanos): number {
  return nanos / NANOS_PER_USD;
}

/** Every digit, and never an exponent. */
export function usdText(usd: number): string {
  return usd.toFixed(9).replace(/\.?0+$/, '');
}

/** Rounds a computed cost up, without letting floating-point dust add a billionth. */
export function roundUp(nanos: number): Nanos {
  return Math.max(0, Math.ceil(nanos - 1e-4));
}
