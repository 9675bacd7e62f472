import { useCallback, useLayoutEffect, useMemo, useState } from "preact/hooks";

import * as format from "../format.ts";
import { type Canvas, Frame, type Spot } from "../plot/frame.tsx";
import { fractionOf, greatest, least, partOf, positionAt, type Span, spanOf } from "../plot/span.ts";
import { xTicks } from "../plot/ticks.ts";
import { percentOf, Tooltip } from "../plot/tooltip.tsx";
import type { ValueScale } from "../plot/value_scale.ts";
import { Store, useStore } from "../state/store.ts";
import { lineColour } from "./keys.tsx";
import { type Bucket, type Line, nearest } from "./line.ts";
import { fitScale, type Level, MARKS_PX, paintLevel, paintLines, paintMarks } from "./paint.ts";
import { Readout, type Reading } from "./readout.tsx";
import type { ChartSettings } from "./settings.ts";
import { RULERS } from "./timeline.ts";

/** The position on the x axis that is pointed at, in whichever chart. */
export const sharedCursor = new Store<bigint | undefined>(undefined);

let cursorHolder: string | undefined;

/** Unless another chart has taken it meanwhile. */
function releaseCursor(name: string): void {
  if (cursorHolder === name) sharedCursor.set(undefined);
}

/** A series that takes up less than one part in so many of the whole counts its steps in some other way. */
const SMALLEST_PART = 25n;
const MOST_DOTS = 16;
const MARK_REACH_PX = 8;
const SNAP_PX = 4;

interface Props {
  name: string;
  lines: Line[];
  settings: Pick<ChartSettings, "axis" | "zoom" | "log" | "trim">;
  width: number;
  height: number;
  /** The x range of the charts beside it. */
  whole?: Span;
  level?: Level;
  onZoom?: (span: Span) => void;
  onReset?: () => void;
  onPick?: () => void;
}

/** The same for all charts, so that the cursor lines up and a series that has ended looks so. */
function unzoomed(buckets: Bucket[], whole: Span | undefined): Span {
  const own = spanOf(buckets.flatMap((bucket) => bucket.ends)) ?? whole ?? { low: 0n, high: 0n };
  const squeezed = whole && own.high > own.low && (own.high - own.low) * SMALLEST_PART < whole.high - whole.low;
  return !whole || squeezed ? own : { low: least(own.low, whole.low), high: greatest(own.high, whole.high) };
}

function whyEmpty(lines: Line[], zoomed: boolean): string {
  const buckets = lines.flatMap((line) => line.buckets);
  if (buckets.length === 0) return zoomed ? "No points in this range" : "No points";
  if (buckets.some((bucket) => !Number.isNaN(bucket.min))) return "No value is above zero, as a log scale needs";
  const [nans, infs] = [buckets.some((bucket) => bucket.nans > 0n), buckets.some((bucket) => bucket.infs > 0n)];
  return `Every value is ${[nans && "NaN", infs && "infinite"].filter(Boolean).join(" or ")}`;
}

/** Each line's bucket at the cursor. A line that ends well before it, or begins well after it, has none. */
export function readingsAt(lines: Line[], x: bigint): Reading[] {
  return lines.flatMap((line) => {
    const bucket = line.buckets[nearest(line.buckets, x)];
    const [first, last] = [line.buckets[0], line.buckets.at(-1)];
    if (!bucket || !first || !last) return [];
    const reach = (last.x - first.x) / BigInt(line.buckets.length);
    const outside = (bucket === first && x < first.x - reach) || (bucket === last && x > last.x + reach);
    return outside ? [] : { line, bucket };
  });
}

/** The nearest along the x axis. Among buckets too thin to aim at, a spike or a NaN near the pointer draws it. */
function bucketAt(spot: Spot, lines: Line[], span: Span, scale: ValueScale | undefined, width: number) {
  const buckets = lines.flatMap((line) => line.buckets);
  const across = (bucket: Bucket) => Math.abs(fractionOf(bucket.x, span) - spot.x) * width;
  const inReach = buckets.filter((bucket) => across(bucket) <= SNAP_PX);
  if (!scale || inReach.length <= 2 * lines.length) return buckets[nearest(buckets, positionAt(spot.x, span))];
  const distance = (bucket: Bucket) => {
    const beside = Math.max(scale.place(bucket.min) - spot.y || 0, spot.y - scale.place(bucket.max) || 0, 0);
    return across(bucket) + (bucket.nans + bucket.infs > 0n ? 0 : 50 * beside);
  };
  return inReach.reduce((best, bucket) => (distance(bucket) < distance(best) ? bucket : best));
}

export function LineChart({ name, lines, settings, whole, width, height, level, onZoom, onReset, onPick }: Props) {
  const { axis, zoom, log, trim } = settings;
  const buckets = useMemo(() => lines.flatMap((line) => line.buckets), [lines]);
  const span = useMemo(() => zoom ?? unzoomed(buckets, whole), [buckets, zoom, whole]);
  const scale = useMemo(() => fitScale(lines, log, trim, level && [level.value]), [lines, log, trim, level]);

  const xTicksOf = useCallback(
    (px: number) => (zoom || buckets.length > 0 ? xTicks(span, RULERS[axis], px, (x) => fractionOf(x, span)) : []),
    [span, axis, zoom, buckets],
  );
  const yTicksOf = useCallback((px: number) => scale?.ticks(px) ?? [], [scale]);
  const paint = useCallback(
    (canvas: Canvas) => {
      paintMarks(canvas, lines, span);
      if (scale && level) paintLevel(canvas, level, scale);
      if (scale) paintLines(canvas, lines, span, scale);
    },
    [lines, span, scale, level],
  );

  const cursor = useStore(sharedCursor);
  const [pointed, setPointed] = useState<Spot | undefined>(undefined);
  const holdsCursor = pointed !== undefined;
  // Also when the chart goes away under the pointer.
  useLayoutEffect(() => (holdsCursor ? () => releaseCursor(name) : undefined), [holdsCursor, name]);
  const pointTo = (x: bigint | undefined, spot?: Spot) => {
    setPointed(spot);
    cursorHolder = name;
    sharedCursor.set(x);
  };
  const point = (spot: Spot | undefined) => {
    if (spot) pointTo(bucketAt(spot, lines, span, scale, width)?.x, spot);
    else setPointed(undefined);
  };
  const nudge = (right: number) => {
    const onward = (x: bigint) => !pointed || cursor === undefined || Math.sign(Number(x - cursor)) === right;
    const ahead = spanOf(buckets.map((bucket) => bucket.x).filter(onward));
    if (ahead) pointTo(right > 0 ? ahead.low : ahead.high, { x: 0, y: 0.5 });
  };

  const at = cursor === undefined ? NaN : fractionOf(cursor, span);
  const readings = cursor !== undefined && at >= 0 && at <= 1 ? readingsAt(lines, cursor) : undefined;
  const near = (x: bigint) => Math.abs(fractionOf(x, span) - at) * width <= MARK_REACH_PX;
  const marksNear = () => lines.flatMap((line) => line.marks).filter((mark) => near(mark.x));
  const points = buckets.reduce((sum, bucket) => sum + bucket.count, 0n);
  return (
    <Frame
      {...{ width, height, paint, onReset, onPick }}
      label={`${name}: ${format.count(points, "point")}`}
      headroom={MARKS_PX}
      grid
      xTicks={xTicksOf}
      yTicks={yTicksOf}
      cursor={readings && at}
      onPoint={point}
      onNudge={nudge}
      onZoom={onZoom && ((from, to) => onZoom(partOf(span, from, to)))}
    >
      {!scale && <p class="nothing">{whyEmpty(lines, zoom !== undefined)}</p>}
      {readings && <div class="crosshair" style={{ left: percentOf(at) }} />}
      {readings?.slice(0, MOST_DOTS).map(({ line, bucket }) => {
        const [x, y = NaN] = [fractionOf(bucket.x, span), scale?.place(bucket.drawn)];
        const style = { left: percentOf(x), bottom: percentOf(y), background: lineColour(line.style) };
        return x >= 0 && x <= 1 && y >= 0 && y <= 1 && <div class="dot" style={style} />;
      })}
      {pointed && cursor !== undefined && readings?.length ? (
        <Tooltip spot={{ x: at, y: pointed.y }}>
          <Readout readings={readings} cursor={cursor} several={lines.length > 1} marks={marksNear()} />
        </Tooltip>
      ) : null}
    </Frame>
  );
}
