// The columns of the maps over steps.

import { edgeOf, least, type Span, spanOf } from "../../plot/span.ts";

interface Stepped {
  firstStep: bigint;
  lastStep: bigint;
}

/** As fractions of the map's width. */
export interface Placed<T> {
  left: number;
  right: number;
  item: T;
}

/** Tensors are often sampled, so a bucket reaches up to the next, and the last as far as the one before it. */
function endOf(buckets: Stepped[], index: number): bigint {
  const [before, { firstStep, lastStep } = { firstStep: 0n, lastStep: 0n }, after] = [-1, 0, 1].map(
    (offset) => buckets[index + offset],
  );
  return after?.firstStep ?? lastStep + (before ? firstStep - before.lastStep : 1n);
}

/** Of a map with these rows. It ends as soon as the latest bucket has had its room. */
export function stepSpan(rows: Stepped[][], zoom: Span | undefined): Span {
  const all = spanOf(rows.flat().flatMap((bucket) => [bucket.firstStep, bucket.lastStep])) ?? { low: 0n, high: 0n };
  const ends = rows.flatMap((row) => (row.at(-1)?.lastStep === all.high ? endOf(row, row.length - 1) - 1n : []));
  return zoom ?? { low: all.low, high: spanOf(ends)?.low ?? all.high };
}

export function place<T extends Stepped>(buckets: T[], span: Span): Placed<T>[] {
  return buckets.map((item, i) => ({
    left: edgeOf(item.firstStep, span),
    right: edgeOf(least(endOf(buckets, i), span.high + 1n), span),
    item,
  }));
}

/** The index of the cell at a fraction, or else of the nearest. */
export function indexAt(cells: Placed<unknown>[], x: number): number {
  const distances = cells.map(({ left, right }) => Math.max(left - x, x - right, 0));
  return distances.lastIndexOf(Math.min(...distances));
}
