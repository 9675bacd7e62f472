// Spreads the log-scale bins of tensor.proto over the rows of a map.

import type { TensorSummary } from "@proto/tensor";

import { linearScale, signedLogScale, type ValueScale } from "../../plot/value_scale.ts";
import { largestMagnitude, median } from "./summary.ts";

/** A linear axis shows little once the largest value is so many times the usual spread. */
const WIDEST_LINEAR = 60;

function lowerEdge(bin: number): number {
  const exponent = Math.floor(bin / 32);
  return 2 ** exponent * (1 + (bin - 32 * exponent) / 32);
}

function spread(summaries: TensorSummary[]): number {
  const sizes = summaries.map(({ mean, std }) => Math.hypot(mean, std)).filter((size) => size > 0 && size < Infinity);
  return median(sizes) ?? 1;
}

export function wantsLog(summaries: TensorSummary[]): boolean {
  return summaries.some((summary) => largestMagnitude(summary) > WIDEST_LINEAR * spread(summaries));
}

/** Undefined if no value is finite. */
export function valueScale(summaries: TensorSummary[], log: boolean): ValueScale | undefined {
  const finite = summaries.filter((summary) => !Number.isNaN(summary.min));
  if (finite.length === 0) return undefined;
  const [min, max] = [Math.min(...finite.map((each) => each.min)), Math.max(...finite.map((each) => each.max))];
  return log ? signedLogScale(min, max, spread(finite) / 10) : linearScale(min, max);
}

/** How many of the values other than zero lie in each of so many equal rows of the scale, from the bottom. */
export function density({ histogram, min, max }: TensorSummary, scale: ValueScale, rows: number): Float64Array {
  const counts = new Float64Array(rows);
  const rowOf = (value: number) => Math.min(scale.place(Math.max(min, Math.min(value, max))) * rows, rows - 1e-9);
  const add = (sign: number, bins: number[] = [], sizes: bigint[] = []) =>
    bins.forEach((bin, i) => {
      const [a, b] = [rowOf(sign * lowerEdge(bin)), rowOf(sign * lowerEdge(bin + 1))];
      const [low, high] = [Math.min(a, b), Math.max(a, b)];
      for (let row = Math.floor(low); row <= high; ++row) {
        const share = high > low ? (Math.min(high, row + 1) - Math.max(low, row)) / (high - low) : 1;
        counts[row] = (counts[row] ?? 0) + share * Number(sizes[i]);
      }
    });
  add(-1, histogram?.negativeBins, histogram?.negativeCounts);
  add(1, histogram?.positiveBins, histogram?.positiveCounts);
  return counts;
}
