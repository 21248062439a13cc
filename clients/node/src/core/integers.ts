// The rules are defined on 64-bit integers. These two give the same results with JavaScript's numbers.

export const div = (a: number, b: number): number => Math.trunc(a / b);

/** (a × b, plus a second product if given) / c. It is exact even where that passes 2^53. */
export function mulDiv(a: number, b: number, c: number, plus: readonly [number, number] = [0, 0]): number {
  const sum = a * b + plus[0] * plus[1];
  if (Number.isSafeInteger(sum)) return div(sum, c);
  return Number((BigInt(a) * BigInt(b) + BigInt(plus[0]) * BigInt(plus[1])) / BigInt(c));
}
