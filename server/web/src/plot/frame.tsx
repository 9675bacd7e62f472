// The axes, canvas, pointer and keys that every chart and map has. uPlot sees only fractions from 0 to 1, since its
// own scales hold neither 64-bit steps nor the whole range of doubles.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import uPlot from "uplot";

import { type Palette, usePalette } from "../state/theme.ts";
import { CHARACTER_PX, type Tick } from "./ticks.ts";

/** In CSS pixels, from the top left corner of the plotting area. */
export interface Canvas {
  context: CanvasRenderingContext2D;
  width: number;
  height: number;
  palette: Palette;
}

/** As fractions, from the bottom left corner. */
export interface Spot {
  x: number;
  y: number;
}

interface Props {
  label: string;
  width: number;
  height: number;
  /** Room above the plotting area, which `paint` may use. */
  headroom?: number;
  grid?: boolean;
  /** The frame is drawn again whenever one of these three is another function. */
  xTicks: (widthPx: number) => Tick[];
  yTicks: (heightPx: number) => Tick[];
  paint: (canvas: Canvas) => void;
  onPoint: (spot: Spot | undefined) => void;
  /** An arrow key asks for the next point or cell. */
  onNudge: (right: number, up: number) => void;
  onPick?: () => void;
  /** Asks for the part between two fractions, which lie outside 0 to 1 to zoom out or pan. */
  onZoom?: (from: number, to: number) => void;
  onReset?: () => void;
  /** Where the cursor is, as a fraction. The keys zoom in on it. */
  cursor?: number;
  /** Laid over the plotting area. */
  children?: ComponentChildren;
}

const FONT = `11px ${getComputedStyle(document.documentElement).getPropertyValue("--sans")}`;
const RIGHT_PX = 14;
export const X_AXIS_PX = 26;
const SMALLEST_DRAG_PX = 4;
const SMALLEST_SWIPE_PX = 24;
const ARROWS: Record<string, [number, number] | undefined> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, 1],
  ArrowDown: [0, -1],
};

interface Scene {
  props: Props;
  palette: Palette;
  layout: { x: Tick[]; y: Tick[]; left: number; top: number };
}

/** Fills a cell, given in CSS pixels, up to whole device pixels, so that neighbours leave no seam. */
export function fillCell(context: CanvasRenderingContext2D, left: number, top: number, right: number, bottom: number) {
  const snap = (px: number) => Math.round(px * devicePixelRatio) / devicePixelRatio;
  const thinnest = 1 / devicePixelRatio;
  const [x, y] = [snap(left), snap(top)];
  context.fillRect(x, y, Math.max(snap(right) - x, thinnest), Math.max(snap(bottom) - y, thinnest));
}

/** A label near an end would be cut off. */
function fits({ at, label }: Tick, { props, layout }: Scene): boolean {
  const middle = layout.left + at * (props.width - layout.left - RIGHT_PX);
  const half = (label.length * CHARACTER_PX) / 2;
  return middle - half >= 0 && middle + half <= props.width + 2;
}

function createPlot(host: HTMLElement, scene: () => Scene): uPlot {
  const axis = (side: "x" | "y"): uPlot.Axis => ({
    font: FONT,
    gap: 6,
    size: () => (side === "x" ? X_AXIS_PX : scene().layout.left),
    stroke: () => scene().palette.muted,
    ticks: { show: false },
    grid: { show: side === "y" && scene().props.grid === true, width: 1, stroke: () => scene().palette.grid },
    splits: () => scene().layout[side].map((tick) => tick.at),
    values: () => scene().layout[side].map((tick) => (side === "y" || fits(tick, scene()) ? tick.label : "")),
  });
  const draw = ({ ctx: context, bbox }: uPlot) => {
    const ratio = uPlot.pxRatio;
    context.save();
    context.translate(bbox.left, bbox.top);
    context.scale(ratio, ratio);
    context.font = FONT;
    scene().props.paint({ context, width: bbox.width / ratio, height: bbox.height / ratio, palette: scene().palette });
    context.restore();
  };
  const select = (plot: uPlot) => {
    const { left, width } = plot.select;
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    if (width >= SMALLEST_DRAG_PX) scene().props.onZoom?.(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
  };
  const { width, height, onZoom } = scene().props;
  const options: uPlot.Options = {
    width,
    height,
    padding: [scene().layout.top, RIGHT_PX, 0, 0],
    legend: { show: false },
    scales: { x: { time: false, range: [0, 1] }, y: { range: [0, 1] } },
    axes: [axis("x"), axis("y")],
    series: [{}, { paths: () => null, points: { show: false } }],
    cursor: { x: false, y: false, points: { show: false }, drag: { x: onZoom !== undefined, setScale: false } },
    hooks: { draw: [draw], setSelect: [select] },
  };
  return new uPlot(options, [Float64Array.of(0, 1), Float64Array.of(0, 1)], host);
}

function handleKey(event: KeyboardEvent, { onNudge, onZoom, onReset, onPick, cursor = 0.5 }: Props): void {
  const arrow = ARROWS[event.key];
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (arrow && event.shiftKey) onZoom?.(arrow[0] / 4, 1 + arrow[0] / 4);
  else if (arrow) onNudge(...arrow);
  else if (event.key === "+" || event.key === "=") onZoom?.(cursor / 2, (1 + cursor) / 2);
  else if (event.key === "-") onZoom?.(-0.5, 1.5);
  else if (event.key === "0" || event.key === "Escape") onReset?.();
  else if (event.key === "Enter") onPick?.();
  else return;
  event.preventDefault();
}

export function Frame(props: Props) {
  const { width, height, headroom: top = 8, xTicks, yTicks, paint } = props;
  const palette = usePalette();
  const layout = useMemo(() => {
    const y = yTicks(height - top - X_AXIS_PX);
    const left = Math.ceil(Math.max(5, ...y.map((tick) => tick.label.length)) * CHARACTER_PX) + 10;
    return { x: xTicks(width - left - RIGHT_PX), y, left, top };
  }, [width, height, top, xTicks, yTicks]);

  const scene = useRef<Scene>({ props, palette, layout });
  scene.current = { props, palette, layout };
  const host = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | undefined>(undefined);
  useLayoutEffect(() => () => plot.current?.destroy(), []);
  useLayoutEffect(() => {
    if (plot.current) plot.current.setSize({ width, height });
    else if (host.current) plot.current = createPlot(host.current, () => scene.current);
  }, [width, height, layout, paint, palette]);

  const spotOf = (event: PointerEvent): Spot => {
    const area = plot.current?.over.getBoundingClientRect() ?? new DOMRect(0, 0, 1, 1);
    const within = (fraction: number) => Math.max(0, Math.min(fraction, 1));
    return {
      x: within((event.clientX - area.left) / area.width),
      y: within((area.bottom - event.clientY) / area.height),
    };
  };
  const pressedAt = useRef(0);
  const point = (event: PointerEvent) => props.onPoint(spotOf(event));
  const release = (event: PointerEvent) => {
    const [from, to] = [pressedAt.current, spotOf(event).x];
    const movedPx = Math.abs(to - from) * width;
    if (event.button === 0 && movedPx < SMALLEST_DRAG_PX) props.onPick?.();
    // uPlot follows only a mouse.
    if (event.pointerType === "touch" && movedPx >= SMALLEST_SWIPE_PX)
      props.onZoom?.(Math.min(from, to), Math.max(from, to));
  };
  return (
    <div
      class="frame"
      style={{ height: `${height}px` }}
      role="application"
      aria-roledescription="chart"
      aria-label={props.label}
      aria-describedby="chart-keys"
      tabIndex={0}
      onPointerMove={point}
      onPointerDown={(event) => {
        pressedAt.current = spotOf(event).x;
        point(event);
      }}
      onPointerUp={release}
      onPointerLeave={(event) => {
        if (event.pointerType !== "touch") props.onPoint(undefined);
      }}
      onFocusOut={() => props.onPoint(undefined)}
      onDblClick={props.onReset}
      onKeyDown={(event) => handleKey(event, props)}
    >
      <div ref={host} />
      <div class="overlay" style={{ inset: `${top}px ${RIGHT_PX}px ${X_AXIS_PX}px ${layout.left}px` }}>
        {props.children}
      </div>
    </div>
  );
}
