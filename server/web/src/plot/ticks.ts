import * as format from "../format.ts";
import { edgeOf, type Span } from "./span.ts";

export interface Tick {
  /** From 0 at the left or bottom to 1 at the right or top. */
  at: number;
  label: string;
}

export const CHARACTER_PX = 6.7;

/** Round intervals for an axis, in rising order, and the words for its positions. */
export interface TickScheme {
  intervals: readonly bigint[];
  label: (x: bigint, interval: bigint) => string;
}

const DECIMAL = Array.from({ length: 31 }, (_, power) => [1n, 2n, 5n].map((n) => n * 10n ** BigInt(power))).flat();

/** Compact if that takes at most one decimal. */
function countLabel(x: bigint, interval: bigint): string {
  const unit = 1000 ** Math.floor(Math.log10(Math.abs(Number(x))) / 3);
  return unit <= 1e9 && interval >= unit / 10 ? format.compact(x) : format.integer(x);
}

export const COUNTING: TickScheme = { intervals: DECIMAL, label: countLabel };

/** Of milliseconds. */
export const ELAPSED: TickScheme = {
  intervals: [
    ...DECIMAL.slice(0, 13),
    ...[15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200].map((s) => BigInt(s * 1000)),
    ...DECIMAL.map((days) => days * 86_400_000n),
  ],
  label: (x) => format.duration(x, 4),
};

/** Of positions that count `unit` to one. */
export function fractional(unit: bigint): TickScheme {
  return { intervals: DECIMAL, label: (x) => format.number(Number(x) / Number(unit), 12) };
}

/** As many round ticks as fit the width. `place` gives a position's fraction. */
export function xTicks(span: Span, scheme: TickScheme, widthPx: number, place: (x: bigint) => number): Tick[] {
  const length = Number(span.high - span.low);
  for (const interval of scheme.intervals) {
    const gapPx = length === 0 ? Infinity : (widthPx * Number(interval)) / length;
    if (gapPx < 48) continue;
    const ticks: Tick[] = [];
    const first = span.low + (((-span.low % interval) + interval) % interval);
    for (let x = first; x <= span.high; x += interval) ticks.push({ at: place(x), label: scheme.label(x, interval) });
    if (ticks.every(({ label }) => label.length * CHARACTER_PX + 20 < gapPx)) return ticks;
  }
  return [];
}

/** For a map with a cell for each position. */
export function cellTicks(span: Span, widthPx: number): Tick[] {
  return xTicks(span, COUNTING, widthPx, (x) => (edgeOf(x, span) + edgeOf(x + 1n, span)) / 2);
}
