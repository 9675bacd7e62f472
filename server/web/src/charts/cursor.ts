// Which buckets the cursor picks.

import type { Spot } from "../plot/frame.tsx";
import { fractionOf, positionAt, type Span } from "../plot/span.ts";
import type { ValueScale } from "../plot/value_scale.ts";
import type { Bucket, Line } from "./line.ts";

const SNAP_PX = 4;

export interface Reading {
  line: Line;
  bucket: Bucket;
}

function closest(buckets: Bucket[], distance: (bucket: Bucket) => number): Bucket | undefined {
  const distances = buckets.map(distance);
  return buckets[distances.indexOf(distances.reduce((a, b) => Math.min(a, b), Infinity))];
}

const nearest = (buckets: Bucket[], x: bigint) => closest(buckets, (bucket) => Math.abs(Number(bucket.x - x)));

/** Each line's bucket at the cursor. A line that ends well before it, or begins well after it, has none. */
export function readingsAt(lines: Line[], x: bigint): Reading[] {
  return lines.flatMap((line) => {
    const bucket = nearest(line.buckets, x);
    const [first, last] = [line.buckets[0], line.buckets.at(-1)];
    if (!bucket || !first || !last) return [];
    const reach = (last.x - first.x) / BigInt(line.buckets.length);
    const outside = (bucket === first && x < first.x - reach) || (bucket === last && x > last.x + reach);
    return outside ? [] : { line, bucket };
  });
}

/** The nearest along the x axis. Among buckets too thin to aim at, a spike or a NaN near the pointer draws it. */
export function bucketAt(spot: Spot, lines: Line[], span: Span, scale: ValueScale | undefined, width: number) {
  const buckets = lines.flatMap((line) => line.buckets);
  const across = (bucket: Bucket) => Math.abs(fractionOf(bucket.x, span) - spot.x) * width;
  const inReach = buckets.filter((bucket) => across(bucket) <= SNAP_PX);
  if (!scale || inReach.length <= 2 * lines.length) return nearest(buckets, positionAt(spot.x, span));
  return closest(inReach, (bucket) => {
    const beside = Math.max(scale.place(bucket.min) - spot.y || 0, spot.y - scale.place(bucket.max) || 0, 0);
    return across(bucket) + (bucket.nans + bucket.infs > 0n ? 0 : 50 * beside);
  });
}
