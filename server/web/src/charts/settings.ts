import type { Span } from "../plot/span.ts";
import { change, type Route } from "../state/route.ts";

export const AXES = ["step", "epoch", "time"] as const;
export type Axis = (typeof AXES)[number];

export interface ChartSettings {
  axis: Axis;
  /** In the axis's positions. */
  zoom?: Span;
  log: boolean;
  /** Fits the y axis to most values, not to all. */
  trim: boolean;
  /** The weight of the past in a moving average, below 1. */
  smoothing: number;
  byRank: boolean;
  /** Runs that keep their colours, but are not drawn. */
  hidden: string[];
}

export function readZoom(route: Route): Span | undefined {
  const [low, high] = [route.integer("from"), route.integer("to")];
  return low !== undefined && high !== undefined && low <= high ? { low, high } : undefined;
}

/** A span that takes in the `whole` is no zoom, so that the view goes on following the run. */
export function zoomTo(span: Span | undefined, whole?: Span): void {
  const zoom = span && whole && span.low <= whole.low && span.high >= whole.high ? undefined : span;
  change({ from: zoom?.low, to: zoom?.high }, "push");
}

export function readSettings(route: Route): ChartSettings {
  return {
    axis: route.choice("x", AXES),
    zoom: readZoom(route),
    log: route.flag("log"),
    trim: route.flag("trim"),
    smoothing: Math.max(0, Math.min(Number(route.text("smooth")) || 0, 0.99)),
    byRank: route.flag("ranks"),
    hidden: route.list("hide"),
  };
}
