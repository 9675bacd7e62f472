// Where a run's points lie on each x axis. A position is a step, the milliseconds since the run's first point, or
// an epoch in billionths.

import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ListEpochsResponse } from "@proto/overview";
import type { SelectionSchema } from "@proto/query";

import type { RunInfo } from "../api/run_info.ts";
import * as format from "../format.ts";
import { clamp, greatest, INT64, type Span, spanOf } from "../plot/span.ts";
import { COUNTING, ELAPSED, fractional, type TickScheme } from "../plot/ticks.ts";
import type { Axis } from "./settings.ts";

const EPOCH = 1_000_000_000n;

export const TICK_SCHEMES: Record<Axis, TickScheme> = { step: COUNTING, epoch: fractional(EPOCH), time: ELAPSED };

export function describeSpan(axis: Axis, { low, high }: Span): string {
  if (axis === "step") return format.steps(low, high);
  if (axis === "time") return `${format.duration(low, 4)} to ${format.duration(high, 4)}`;
  return `Epochs ${[low, high].map((x) => format.number(Number(x) / Number(EPOCH), 5)).join("–")}`;
}

export interface Timeline {
  place: (step: bigint, timeMs: bigint) => bigint;
  /** Chooses the points in a span. */
  select: (span: Span) => MessageInitShape<typeof SelectionSchema>;
}

export function selectSteps({ low, high }: Span): { firstStep: bigint; lastStep: bigint } {
  return { firstStep: clamp(low, INT64), lastStep: clamp(high, INT64) };
}

export const BY_STEP: Timeline = { place: (step) => step, select: selectSteps };

/** The line through points that rise in both coordinates, continued beyond its ends. There are at least two. */
function interpolate(from: bigint[], to: bigint[], x: bigint): bigint {
  let [low, high] = [0, from.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if ((from[middle] ?? 0n) <= x) low = middle;
    else high = middle;
  }
  const [x0 = 0n, x1 = 1n, y0 = 0n, y1 = 0n] = [from[low], from[high], to[low], to[high]];
  return y0 + ((x - x0) * (y1 - y0)) / (x1 - x0);
}

/** An epoch's steps are spread evenly from its number to the next. */
function byEpoch({ epochs, firstSteps, lastSteps }: ListEpochsResponse): Timeline {
  const steps: bigint[] = [];
  const positions: bigint[] = [];
  firstSteps.forEach((step, i) => {
    if (step <= (steps.at(-1) ?? step - 1n)) return;
    steps.push(step);
    positions.push((epochs[i] ?? 0n) * EPOCH);
  });
  // The last epoch may be under way, so it is taken to be at least as long as the one before.
  const last = steps.at(-1) ?? 0n;
  steps.push(last + greatest((lastSteps.at(-1) ?? 0n) - last + 1n, last - (steps.at(-2) ?? last - 1n)));
  positions.push((positions.at(-1) ?? 0n) + EPOCH);
  const stepAt = (x: bigint) => interpolate(positions, steps, x);
  return {
    place: (step) => interpolate(steps, positions, step),
    select: ({ low, high }) => selectSteps({ low: stepAt(low), high: stepAt(high) + 1n }),
  };
}

/** Undefined for the epochs of a run that has none. */
export function timelineOf(axis: Axis, { run, progress, epochs }: RunInfo): Timeline | undefined {
  if (axis === "step") return BY_STEP;
  if (axis === "epoch") return epochs?.epochs.length ? byEpoch(epochs) : undefined;
  const start = progress?.firstTimeMs ?? run.createdTimeMs;
  return {
    place: (_, timeMs) => timeMs - start,
    select: ({ low, high }) => ({ firstTimeMs: clamp(start + low, INT64), lastTimeMs: clamp(start + high, INT64) }),
  };
}

/** From the runs' first point to their last. That of a single attempt is not known. */
export function wholeSpan(axis: Axis, runs: RunInfo[]): Span | undefined {
  const ends = runs.flatMap((info) => {
    const [timeline, { progress }] = [timelineOf(axis, info), info];
    if (!timeline || !progress || info.attemptId) return [];
    return [
      timeline.place(progress.firstStep, progress.firstTimeMs),
      timeline.place(progress.lastStep, progress.lastTimeMs),
    ];
  });
  return spanOf(ends);
}
