// Fits a chart's axes to its lines.

import { greatest, least, type Span, spanOf } from "../plot/span.ts";
import { linearScale, logScale, type ValueScale } from "../plot/value_scale.ts";
import type { Bucket, Line } from "./line.ts";

/** A series that takes up less than one part in so many of the whole counts its steps in some other way. */
const SMALLEST_PART = 25n;

/** Undefined if nothing has a place on it. `also` are further values that it must show. */
export function fitScale(lines: Line[], log: boolean, trim: boolean, also: number[] = []): ValueScale | undefined {
  const shown = (value: number) => Number.isFinite(value) && (!log || value > 0);
  const candidates = lines.flatMap(({ buckets }) => buckets.flatMap((b) => (trim ? b.drawn : [b.min, b.max, b.drawn])));
  const values = Float64Array.from(candidates.filter(shown).concat(also)).sort();
  const outliers = trim ? Math.floor(values.length * 0.05) : 0;
  const [min, max] = [values[outliers], values.at(-1 - outliers)];
  return min === undefined || max === undefined ? undefined : (log ? logScale : linearScale)(min, max);
}

/** The same for all charts, so that the cursor lines up and a series that has ended looks so. */
export function unzoomed(buckets: Bucket[], whole: Span | undefined): Span {
  const own = spanOf(buckets.flatMap((bucket) => bucket.ends)) ?? whole ?? { low: 0n, high: 0n };
  const squeezed = whole && own.high > own.low && (own.high - own.low) * SMALLEST_PART < whole.high - whole.low;
  return !whole || squeezed ? own : { low: least(own.low, whole.low), high: greatest(own.high, whole.high) };
}

export function whyEmpty(lines: Line[], zoomed: boolean): string {
  const buckets = lines.flatMap((line) => line.buckets);
  if (buckets.length === 0) return zoomed ? "No points in this range" : "No points";
  if (buckets.some((bucket) => !Number.isNaN(bucket.min))) return "No value is above zero, as a log scale needs";
  const [nans, infs] = [buckets.some((bucket) => bucket.nans > 0n), buckets.some((bucket) => bucket.infs > 0n)];
  return `Every value is ${[nans && "NaN", infs && "infinite"].filter(Boolean).join(" or ")}`;
}
