import { DType, TensorRole, type TensorSummary } from "@proto/tensor";

import * as format from "../../format.ts";

/** The watcher sends the extremes of the steps before a failure under a tensor's name with this added. */
export const PROBE = "/probe";

export function dtypeName(dtype: DType): string {
  return (DType[dtype] as string | undefined)?.toLowerCase() ?? "";
}

export function roleName(role: TensorRole): string {
  return format.words(TensorRole[role || TensorRole.OTHER]);
}

export function infCount(summary: TensorSummary): bigint {
  return summary.posInfCount + summary.negInfCount;
}

export function nonFiniteCount(summary: TensorSummary): bigint {
  return summary.nanCount + infCount(summary);
}

/** Of the finite values. */
export function largestMagnitude({ min, max }: TensorSummary): number {
  return Math.max(Math.abs(min), Math.abs(max));
}

export function zeroShare({ zeroCount, count }: TensorSummary): number {
  return count > 0n ? Number(zeroCount) / Number(count) : 0;
}

export function median(values: number[]): number | undefined {
  return Float64Array.from(values).sort()[(values.length - 1) >> 1];
}

/** For Facts. */
export function describe(summary: TensorSummary): [string, string | false][] {
  const finite = !Number.isNaN(summary.min);
  return [
    ["Mean", finite && format.number(summary.mean)],
    ["Std", finite && format.number(summary.std)],
    ["Min", finite && format.number(summary.min)],
    ["Max", finite && format.number(summary.max)],
    ["Zeros", summary.zeroCount > 0n && format.percent(zeroShare(summary))],
    ["NaN", summary.nanCount > 0n && `${format.integer(summary.nanCount)} of ${format.integer(summary.count)}`],
    ["Inf", infCount(summary) > 0n && `${format.integer(infCount(summary))} of ${format.integer(summary.count)}`],
  ];
}
