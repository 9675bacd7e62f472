import type { Chart } from "@proto/query";

import type { RunInfo } from "../api/run_info.ts";
import * as format from "../format.ts";
import { LINE_COLOURS } from "../plot/colours.ts";
import type { ChartSettings } from "./settings.ts";
import { smooth } from "./smoothing.ts";
import { BY_STEP, type Timeline, timelineOf } from "./timeline.ts";

/** The points of a range of steps. The three values are of the finite ones, and NaN if there are none. */
export interface Bucket {
  /** Its middle and its two ends on the x axis. */
  x: bigint;
  ends: bigint[];
  firstStep: bigint;
  lastStep: bigint;
  min: number;
  max: number;
  mean: number;
  /** What the line goes through: the mean, or its moving average. */
  drawn: number;
  count: bigint;
  nans: bigint;
  infs: bigint;
  timeMs?: bigint;
  epoch?: bigint;
}

/** Something that happened at one place. */
export interface Mark {
  kind: "alert" | "restart";
  x: bigint;
  text: string;
  /** It concerns the run, not this series. */
  faint?: boolean;
}

/** One series of one run, or of one of its ranks. */
export interface Line {
  label: string;
  run?: string;
  /** Its place among the colours and dashes. */
  style: number;
  buckets: Bucket[];
  marks: Mark[];
  latest?: number;
  /** Another line is highlighted. */
  faded?: boolean;
}

export function bucketsOf(chart: Chart, timeline: Timeline = BY_STEP): Bucket[] {
  return chart.firstSteps.map((firstStep, i): Bucket => {
    const lastStep = chart.lastSteps[i] ?? 0n;
    const [firstTime = 0n, timeMs = 0n] = [chart.firstTimesMs[i], chart.lastTimesMs[i]];
    const [min = NaN, max = NaN, mean = NaN] = [chart.mins[i], chart.maxes[i], chart.means[i]];
    const [count = 0n, nans = 0n, infs = 0n] = [chart.counts[i], chart.nanCounts[i], chart.infCounts[i]];
    const x = timeline.place((firstStep + lastStep) / 2n, (firstTime + timeMs) / 2n);
    const ends = [timeline.place(firstStep, firstTime), timeline.place(lastStep, timeMs)];
    // Points without weight have no mean.
    const drawn = Number.isNaN(mean) ? min / 2 + max / 2 : mean;
    const epoch = (chart.epochs[i] ?? -1n) < 0n ? undefined : chart.epochs[i];
    return { x, ends, firstStep, lastStep, min, max, mean, drawn, count, nans, infs, timeMs, epoch };
  });
}

/** A bucket of one value, whose time is not known. */
export function pointAt(step: bigint, value: number): Bucket {
  const mean = Number.isFinite(value) ? value : NaN;
  const [nans, infs] = [BigInt(Number.isNaN(value)), BigInt(Math.abs(value) === Infinity)];
  const place = { x: step, ends: [step], firstStep: step, lastStep: step };
  return { ...place, min: mean, max: mean, mean, drawn: mean, count: 1n, nans, infs };
}

/** The restarts and the alerts that fall within a chart's steps. */
function marksOf(chart: Chart, buckets: Bucket[], timeline: Timeline, info: RunInfo): Mark[] {
  const markAt = (step: bigint, mark: Omit<Mark, "x">): Mark[] => {
    const bucket = buckets.find(({ lastStep }) => lastStep >= step);
    if (!bucket || (bucket === buckets[0] && step < bucket.firstStep)) return [];
    return [{ ...mark, x: timeline.place(step, bucket.timeMs ?? 0n) }];
  };
  const restarts = (info.attemptId ? [] : chart.restarts).flatMap(({ step }) =>
    markAt(step, { kind: "restart", text: `First point after a restart: step ${format.integer(step)}` }),
  );
  const order = (id: string) => info.details.attempts.findIndex((attempt) => attempt.id === id);
  const superseded = (id: string, step: bigint) =>
    id !== "" && chart.restarts.some((restart) => order(restart.attemptId) > order(id) && restart.step <= step);
  const raised = info.alerts.flatMap(({ name, tensor, rank, step, message, attemptId }) => {
    if (info.attemptId ? attemptId !== info.attemptId : superseded(attemptId, step)) return [];
    const own = !tensor && name === chart.name;
    const ofTheRun = (tensor || name === "") && !chart.name.startsWith("system/");
    if (!(own || ofTheRun) || rank !== (chart.rank ?? rank)) return [];
    return markAt(step, { kind: "alert", text: message, faint: !own });
  });
  return [...restarts, ...raised];
}

export function linesOf(charts: Chart[], runs: RunInfo[], { axis, smoothing, hidden }: ChartSettings): Line[] {
  const several = runs.length > 1;
  const lines = runs.flatMap((info, place) => {
    const timeline = timelineOf(axis, info);
    if (!timeline || hidden.includes(info.run.name)) return [];
    return charts
      .filter((chart) => chart.run === info.run.name)
      .map((chart): Line => {
        const rank = chart.rank === undefined ? "" : `rank ${chart.rank}`;
        const buckets = bucketsOf(chart, timeline);
        const marks = marksOf(chart, buckets, timeline, info);
        return {
          label: several ? `${chart.run} ${rank}`.trim() : rank,
          run: chart.run,
          // Among runs, a colour is a run and a dash a rank.
          style: several ? place + LINE_COLOURS * (chart.rank ?? 0) : (chart.rank ?? 0),
          buckets,
          marks: several ? marks.map((mark) => ({ ...mark, text: `${chart.run}: ${mark.text}` })) : marks,
          latest: chart.latestValue,
        };
      });
  });
  if (smoothing > 0) smooth(lines, smoothing);
  return lines;
}

/** Its mean, or else what kept it from having one. */
export function valueText(bucket: Bucket, digits: number): string {
  if (!Number.isNaN(bucket.min)) return format.number(Number.isNaN(bucket.mean) ? bucket.drawn : bucket.mean, digits);
  return bucket.nans > 0n ? "NaN" : "±Inf";
}
