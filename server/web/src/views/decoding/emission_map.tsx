// The probability of each class in each frame, with an alignment laid over it.

import type { Token } from "@proto/ctc";
import { useCallback, useMemo, useState } from "preact/hooks";

import { zoomTo } from "../../charts/settings.ts";
import * as format from "../../format.ts";
import { ramp } from "../../plot/colours.ts";
import { type Canvas, fillCell, Frame, X_AXIS_PX } from "../../plot/frame.tsx";
import { cellAt, cellsOf, clamp, edgeOf, type Span } from "../../plot/span.ts";
import { cellTicks } from "../../plot/ticks.ts";
import { Facts, Outline, Tooltip } from "../../plot/tooltip.tsx";
import { classesToShow, frameOf, type Matrix } from "./emissions.ts";

const TEXT_PX = 28;
const LIKELIEST = 4;

interface Props {
  probabilities: Matrix;
  tokens: Token[];
  /** Of a class. */
  nameOf: (label: number) => string;
  blank: number;
  zoom?: Span;
  width: number;
}

function paintCells({ context, width, height, palette }: Canvas, matrix: Matrix, classes: number[], span: Span): void {
  const colour = ramp("sequential", palette.dark);
  const [first, count] = [Number(span.low), Number(span.high - span.low) + 1];
  // Where frames outnumber pixels, a pixel shows their highest, as CTC's peaks are often one frame wide.
  const stride = Math.ceil(count / width);
  const rowPx = height / classes.length;
  classes.forEach((label, row) => {
    for (let start = 0; start < count; start += stride) {
      const end = Math.min(start + stride, count);
      let peak = 0;
      for (let i = start; i < end; ++i) peak = Math.max(peak, matrix.values[(first + i) * matrix.classes + label] || 0);
      context.fillStyle = colour(Math.sqrt(peak));
      fillCell(context, (start / count) * width, row * rowPx, (end / count) * width, (row + 1) * rowPx - 1);
    }
  });
}

function paintTokens(
  { context, width, height, palette }: Canvas,
  { tokens, nameOf }: Pick<Props, "tokens" | "nameOf">,
  classes: number[],
  span: Span,
): void {
  const rowPx = height / classes.length;
  const xOf = (frame: number) => Math.max(0, Math.min(edgeOf(BigInt(frame), span), 1)) * width;
  context.font = context.font.replace("11px", "600 14px");
  context.textAlign = "center";
  context.textBaseline = "middle";
  context.lineWidth = 2;
  context.strokeStyle = palette.lines[1] ?? palette.text;
  let written = -Infinity;
  for (const { label, startFrame, endFrame } of tokens) {
    const [left, right, row] = [xOf(startFrame), xOf(endFrame), classes.indexOf(label)];
    if (right <= left) continue;
    if (row >= 0) context.strokeRect(left, row * rowPx, right - left, rowPx - 1);
    context.fillStyle = context.strokeStyle;
    context.fillRect(left, -5, Math.max(right - left - 1, 1), 2);
    const half = context.measureText(nameOf(label)).width / 2;
    if ((left + right) / 2 - half < written) continue;
    context.fillStyle = palette.text;
    context.fillText(nameOf(label), (left + right) / 2, -TEXT_PX / 2 - 2);
    written = (left + right) / 2 + half;
  }
}

export function EmissionMap({ probabilities: matrix, tokens, nameOf, blank, zoom, width }: Props) {
  const all = useMemo(() => ({ low: 0n, high: BigInt(matrix.frames - 1) }), [matrix]);
  const span = useMemo(() => (zoom ? { low: clamp(zoom.low, all), high: clamp(zoom.high, all) } : all), [zoom, all]);
  const classes = useMemo(() => classesToShow(matrix, tokens, blank, span), [matrix, tokens, blank, span]);
  const xTicks = useCallback((px: number) => cellTicks(span, px), [span]);
  const yTicks = useCallback(
    () =>
      classes
        .map((label, row) => ({ at: 1 - (row + 0.5) / classes.length, label: format.shorten(nameOf(label), 14) }))
        .reverse(),
    [classes, nameOf],
  );
  const paint = useCallback(
    (canvas: Canvas) => {
      paintCells(canvas, matrix, classes, span);
      paintTokens(canvas, { tokens, nameOf }, classes, span);
    },
    [matrix, classes, span, tokens, nameOf],
  );

  const [pointed, setPointed] = useState<bigint | undefined>(undefined);
  const frame = pointed === undefined ? undefined : clamp(pointed, span);
  const likeliest =
    frame === undefined
      ? []
      : [...frameOf(matrix, Number(frame)).entries()].sort((a, b) => b[1] - a[1]).slice(0, LIKELIEST);
  return (
    <Frame
      {...{ width, xTicks, yTicks, paint }}
      label={`Probabilities of ${format.count(matrix.classes, "class", "classes")} in ${format.count(matrix.frames, "frame")}`}
      height={classes.length * (classes.length > 24 ? 14 : 20) + TEXT_PX + X_AXIS_PX}
      headroom={TEXT_PX}
      cursor={frame === undefined ? undefined : edgeOf(frame, span)}
      onPoint={(spot) => setPointed(spot && cellAt(spot.x, span))}
      onNudge={(right) => setPointed(frame === undefined ? span.low : frame + BigInt(right))}
      onZoom={(from, to) => zoomTo(cellsOf(span, from, to), all)}
      onReset={() => zoomTo(undefined)}
    >
      {frame !== undefined && (
        <>
          <Outline left={edgeOf(frame, span)} right={edgeOf(frame + 1n, span)} top={0} bottom={1} />
          <Tooltip spot={{ x: edgeOf(frame, span), y: 0.5 }}>
            <h4>Frame {format.integer(frame)}</h4>
            <Facts rows={likeliest.map(([label, value]) => [nameOf(label), format.percent(value)])} />
          </Tooltip>
        </>
      )}
    </Frame>
  );
}
