import { useCallback, useLayoutEffect, useMemo, useState } from "preact/hooks";

import * as format from "../format.ts";
import { type Canvas, Frame, type Spot } from "../plot/frame.tsx";
import { fractionOf, partOf, type Span, spanOf } from "../plot/span.ts";
import { xTicks } from "../plot/ticks.ts";
import { percentOf, Tooltip } from "../plot/tooltip.tsx";
import { Store, useStore } from "../state/store.ts";
import { Measured } from "../ui/panel.tsx";
import { fitScale, unzoomed, whyEmpty } from "./axes.ts";
import { bucketAt, readingsAt } from "./cursor.ts";
import { lineColour } from "./keys.tsx";
import type { Bucket, Line } from "./line.ts";
import { type ReferenceLine, MARKS_PX, paintReferenceLine, paintLines, paintMarks } from "./paint.ts";
import { Readout } from "./readout.tsx";
import type { ChartSettings } from "./settings.ts";
import { TICK_SCHEMES } from "./timeline.ts";

/** The position on the x axis that is pointed at, in whichever chart. */
export const sharedCursor = new Store<bigint | undefined>(undefined);

let cursorHolder: string | undefined;

/** Unless another chart has taken it meanwhile. */
function releaseCursor(name: string): void {
  if (cursorHolder === name) sharedCursor.set(undefined);
}

const MOST_DOTS = 16;
const MARK_REACH_PX = 8;

interface Props {
  name: string;
  lines: Line[];
  settings: Pick<ChartSettings, "axis" | "zoom" | "log" | "trim">;
  width: number;
  height: number;
  /** The x range of the charts beside it. */
  whole?: Span;
  level?: ReferenceLine;
  onZoom?: (span: Span) => void;
  onReset?: () => void;
  onPick?: () => void;
}

export function LineChart({ name, lines, settings, whole, width, height, level, onZoom, onReset, onPick }: Props) {
  const { axis, zoom, log, trim } = settings;
  const buckets = useMemo(() => lines.flatMap((line) => line.buckets), [lines]);
  const span = useMemo(() => zoom ?? unzoomed(buckets, whole), [buckets, zoom, whole]);
  const scale = useMemo(() => fitScale(lines, log, trim, level && [level.value]), [lines, log, trim, level]);

  const xTicksOf = useCallback(
    (px: number) =>
      zoom || buckets.length > 0 ? xTicks(span, TICK_SCHEMES[axis], px, (x) => fractionOf(x, span)) : [],
    [span, axis, zoom, buckets],
  );
  const yTicksOf = useCallback((px: number) => scale?.ticks(px) ?? [], [scale]);
  const paint = useCallback(
    (canvas: Canvas) => {
      paintMarks(canvas, lines, span);
      if (scale && level) paintReferenceLine(canvas, level, scale);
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

type StepChartProps = Pick<Props, "name" | "height" | "level" | "onPick"> & { buckets: Bucket[]; log?: boolean };

/** One line by step, as wide as there is room. `buckets` and `level` must stay the same objects while unchanged. */
export function StepChart({ buckets, log = false, ...props }: StepChartProps) {
  const lines = useMemo(() => [{ label: "", style: 0, buckets, marks: [] }], [buckets]);
  const settings = { axis: "step", log, trim: false } as const;
  return <Measured>{(width) => <LineChart {...props} {...{ lines, settings, width }} />}</Measured>;
}
