// Draws lines, with their bands and marks.

import { LINE_COLOURS } from "../plot/colours.ts";
import type { Canvas } from "../plot/frame.tsx";
import { fractionOf, type Span } from "../plot/span.ts";
import type { ValueScale } from "../plot/value_scale.ts";
import type { Bucket, Line } from "./line.ts";

/** Room for the marks, above the plotting area. */
export const MARKS_PX = 16;

/** Each mark has a shape of its own, so that none is told by colour alone. They are paths about the origin. */
export const MARK_SHAPES = {
  nan: "M-4.5-3 -3-4.5 0-1.5 3-4.5 4.5-3 1.5 0 4.5 3 3 4.5 0 1.5 -3 4.5 -4.5 3 -1.5 0Z",
  inf: "M0-4.5 5 4H-5Z",
  alert: "M0-5 5 0 0 5 -5 0Z",
  restart: "M-4-4.5H-2.2V4.5H-4ZM-1-4.5 5 0 -1 4.5Z",
};
export type MarkKind = keyof typeof MARK_SHAPES;

const DASHES = [[], [6, 3], [1.5, 3], [8, 3, 1.5, 3]];
const DOTS_FROM_PX = 9;
const MARK_GAP_PX = 11;

export function dashOf(style: number): number[] {
  return DASHES[Math.floor(style / LINE_COLOURS) % DASHES.length] ?? [];
}

/** The runs of neighbouring buckets that can be drawn. */
function stretches(buckets: Bucket[], drawable: (bucket: Bucket) => boolean): Bucket[][] {
  const all: Bucket[][] = [[]];
  for (const bucket of buckets) {
    if (drawable(bucket)) all.at(-1)?.push(bucket);
    else all.push([]);
  }
  return all.filter((stretch) => stretch.length > 0);
}

export function paintLines(canvas: Canvas, lines: Line[], span: Span, scale: ValueScale): void {
  const { context, width, height, palette } = canvas;
  const xOf = (bucket: Bucket) => fractionOf(bucket.x, span) * width;
  // What is below a log scale goes out at the bottom. Canvases drop paths that reach too far.
  const yOf = (value: number) => {
    const place = scale.place(value);
    return (1 - (Number.isNaN(place) ? -0.1 : Math.max(-50, Math.min(place, 50)))) * height;
  };
  const takeStyle = ({ style }: Line) => {
    context.fillStyle = context.strokeStyle = palette.lines[style % LINE_COLOURS] ?? palette.text;
  };
  context.save();
  context.beginPath();
  context.rect(-4, -1, width + 8, height + 2);
  context.clip();
  context.lineJoin = "bevel";

  const crowding = Math.max(1 / Math.sqrt(lines.length), 0.3);
  for (const line of lines) {
    takeStyle(line);
    context.beginPath();
    for (const stretch of stretches(line.buckets, (bucket) => !Number.isNaN(scale.place(bucket.max)))) {
      if (stretch[0]) context.moveTo(xOf(stretch[0]), yOf(stretch[0].min));
      for (const bucket of stretch) context.lineTo(xOf(bucket), yOf(bucket.max));
      for (const bucket of stretch.toReversed()) context.lineTo(xOf(bucket), yOf(bucket.min));
    }
    if (line.faded) continue;
    context.globalAlpha = 0.16 * crowding;
    context.fill();
    // The outline keeps a spike in sight, however thin its bucket.
    context.globalAlpha = 0.42 * Math.sqrt(crowding);
    context.lineWidth = 1;
    context.stroke();
  }

  context.lineWidth = 1.5;
  for (const line of lines) {
    takeStyle(line);
    context.globalAlpha = line.faded ? 0.2 : 1;
    context.setLineDash(dashOf(line.style));
    const sparse = width / line.buckets.length >= DOTS_FROM_PX;
    const dots = new Path2D();
    context.beginPath();
    for (const stretch of stretches(line.buckets, (bucket) => !Number.isNaN(scale.place(bucket.drawn)))) {
      stretch.forEach((bucket, i) => {
        const [x, y] = [xOf(bucket), yOf(bucket.drawn)];
        context[i === 0 ? "moveTo" : "lineTo"](x, y);
        if (!sparse && stretch.length > 1) return;
        dots.moveTo(x, y);
        dots.arc(x, y, 2.4, 0, 2 * Math.PI);
      });
    }
    context.stroke();
    context.fill(dots);
  }
  context.restore();
}

export function paintMarks({ context, width, height, palette }: Canvas, lines: Line[], span: Span): void {
  const colours = { nan: palette.danger, inf: palette.danger, alert: palette.warning, restart: palette.muted };
  const buckets = lines.flatMap((line) => line.buckets);
  const marks: { kind: MarkKind; x: bigint; faint?: boolean }[] = [
    ...buckets.flatMap(({ x, nans }) => (nans > 0n ? { kind: "nan" as const, x } : [])),
    ...buckets.flatMap(({ x, infs }) => (infs > 0n ? { kind: "inf" as const, x } : [])),
    ...lines.flatMap((line) => line.marks).sort((a, b) => Number(a.faint ?? false) - Number(b.faint ?? false)),
  ];
  context.save();
  context.lineWidth = 1;
  // Shapes that would overlap move down, so that an alert does not hide its NaN.
  const taken: number[][] = [];
  for (const [kind, ofKind] of Map.groupBy(marks, (mark) => mark.kind)) {
    const shape = new Path2D(MARK_SHAPES[kind]);
    const rules = new Path2D();
    const drawn: number[] = [];
    const near = (x: number) => (other: number) => Math.abs(other - x) < MARK_GAP_PX;
    context.fillStyle = context.strokeStyle = colours[kind];
    for (const mark of ofKind) {
      const x = Math.round(fractionOf(mark.x, span) * width) + 0.5;
      if (x < 0 || x > width + 1) continue;
      if (!mark.faint) {
        rules.moveTo(x, 0);
        rules.lineTo(x, height);
      }
      if (drawn.some(near(x))) continue;
      drawn.push(x);
      context.save();
      context.translate(x, -MARKS_PX / 2 + 12 * taken.filter((others) => others.some(near(x))).length);
      context.globalAlpha = mark.faint ? 0.6 : 1;
      context.fill(shape);
      context.restore();
    }
    taken.push(drawn);
    const solid = kind === "nan" || kind === "inf";
    context.save();
    context.globalAlpha = solid ? Math.max(0.5 / Math.sqrt(drawn.length), 0.14) : 0.7;
    context.setLineDash(solid ? [] : [3, 3]);
    context.stroke(rules);
    context.restore();
  }
  context.restore();
}

/** A level to keep in sight, such as a rule's limit. */
export interface ReferenceLine {
  value: number;
  label: string;
}

export function paintReferenceLine(
  { context, width, height, palette }: Canvas,
  level: ReferenceLine,
  scale: ValueScale,
): void {
  const y = Math.round((1 - scale.place(level.value)) * height) + 0.5;
  context.save();
  context.fillStyle = context.strokeStyle = palette.muted;
  context.lineWidth = 1;
  context.setLineDash([5, 4]);
  context.stroke(new Path2D(`M0 ${y}H${width}`));
  context.textAlign = "left";
  context.textBaseline = "middle";
  context.fillText(level.label, 6, y - 9);
  context.restore();
}
