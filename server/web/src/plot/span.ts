/** A range of an x axis, both ends included. Positions are bigints, since steps go beyond 2^53. */
export interface Span {
  low: bigint;
  high: bigint;
}

export const INT64: Span = { low: -(2n ** 63n), high: 2n ** 63n - 1n };

export const least = (a: bigint, b: bigint) => (a < b ? a : b);
export const greatest = (a: bigint, b: bigint) => (a > b ? a : b);

export function clamp(x: bigint, { low, high }: Span): bigint {
  return greatest(low, least(x, high));
}

/** Undefined if there are no positions. */
export function spanOf(positions: Iterable<bigint>): Span | undefined {
  let span: Span | undefined;
  for (const x of positions) {
    span ??= { low: x, high: x };
    if (x < span.low) span.low = x;
    if (x > span.high) span.high = x;
  }
  return span;
}

/** From 0 at the low end to 1 at the high end. A span of one position has it in the middle. */
export function fractionOf(x: bigint, { low, high }: Span): number {
  return high === low ? 0.5 + Number(x - low) : Number(x - low) / Number(high - low);
}

export function positionAt(fraction: number, { low, high }: Span): bigint {
  return low + BigInt(Math.round(fraction * Number(high - low)));
}

/** The part between two fractions, which may lie outside 0 to 1. It has at least two positions. */
export function partOf(span: Span, from: number, to: number): Span {
  const length = Math.max(Number(span.high - span.low), 1);
  const low = span.low + BigInt(Math.floor(from * length));
  return { low, high: greatest(span.low + BigInt(Math.ceil(to * length)), low + 1n) };
}

/** For maps whose positions are cells: the left edge of `x`'s, from 0 to 1. */
export function edgeOf(x: bigint, { low, high }: Span): number {
  return Number(x - low) / Number(high - low + 1n);
}

export function cellAt(fraction: number, span: Span): bigint {
  return clamp(span.low + BigInt(Math.floor(fraction * Number(span.high - span.low + 1n))), span);
}

/** The cells between two fractions, which may lie outside 0 to 1. */
export function cellsOf(span: Span, from: number, to: number): Span {
  const { low, high } = partOf({ low: span.low, high: span.high + 1n }, from, to);
  return { low, high: high - 1n };
}
