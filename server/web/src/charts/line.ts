import type { Chart } from "@proto/query";

import type { RunFacts } from "../api/run_facts.ts";
import * as format from "../format.ts";
import type { Timeline } from "./timeline.ts";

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

export function bucketsOf(chart: Chart, timeline: Timeline): Bucket[] {
  return chart.firstSteps.map((firstStep, i): Bucket => {
    const [lastStep = 0n, firstTime = 0n, timeMs = 0n] = [
      chart.lastSteps[i],
      chart.firstTimesMs[i],
      chart.lastTimesMs[i],
    ];
    const [min = NaN, max = NaN, mean = NaN, epoch = -1n] = [
      chart.mins[i],
      chart.maxes[i],
      chart.means[i],
      chart.epochs[i],
    ];
    const [count = 0n, nans = 0n, infs = 0n] = [chart.counts[i], chart.nanCounts[i], chart.infCounts[i]];
    const x = timeline.place((firstStep + lastStep) / 2n, (firstTime + timeMs) / 2n);
    // Points without weight have no mean.
    const drawn = Number.isNaN(mean) ? min / 2 + max / 2 : mean;
    return {
      x,
      ends: [timeline.place(firstStep, firstTime), timeline.place(lastStep, timeMs)],
      firstStep,
      lastStep,
      min,
      max,
      mean,
      drawn,
      count,
      nans,
      infs,
      timeMs,
      epoch: epoch < 0n ? undefined : epoch,
    };
  });
}

/** A bucket of one value, whose time is not known. */
export function pointAt(step: bigint, value: number): Bucket {
  const mean = Number.isFinite(value) ? value : NaN;
  const nans = Number.isNaN(value) ? 1n : 0n;
  const infs = Math.abs(value) === Infinity ? 1n : 0n;
  return {
    x: step,
    ends: [step],
    firstStep: step,
    lastStep: step,
    min: mean,
    max: mean,
    mean,
    drawn: mean,
    count: 1n,
    nans,
    infs,
  };
}

/** The restarts and the alerts that fall within a chart's steps. */
export function marksOf(chart: Chart, buckets: Bucket[], timeline: Timeline, facts: RunFacts): Mark[] {
  const markAt = (step: bigint, mark: Omit<Mark, "x">): Mark[] => {
    const bucket = buckets.find(({ lastStep }) => lastStep >= step);
    if (!bucket || (bucket === buckets[0] && step < bucket.firstStep)) return [];
    return [{ ...mark, x: timeline.place(step, bucket.timeMs ?? 0n) }];
  };
  const restarts = (facts.attemptId ? [] : chart.restarts).flatMap(({ step }) =>
    markAt(step, { kind: "restart", text: `First point after a restart: step ${format.integer(step)}` }),
  );
  const order = (id: string) => facts.details.attempts.findIndex((attempt) => attempt.id === id);
  const superseded = (id: string, step: bigint) =>
    id !== "" && chart.restarts.some((restart) => order(restart.attemptId) > order(id) && restart.step <= step);
  const raised = facts.alerts.flatMap(({ name, tensor, rank, step, message, attemptId }) => {
    if (facts.attemptId ? attemptId !== facts.attemptId : superseded(attemptId, step)) return [];
    const own = !tensor && name === chart.name;
    const ofTheRun = (tensor || name === "") && !chart.name.startsWith("system/");
    if (!(own || ofTheRun) || rank !== (chart.rank ?? rank)) return [];
    return markAt(step, { kind: "alert", text: message, faint: !own });
  });
  return [...restarts, ...raised];
}

/** The index of the bucket nearest to `x`, or -1 if there are none. */
export function nearest(buckets: Bucket[], x: bigint): number {
  let [best, shortest] = [-1, Infinity];
  buckets.forEach((bucket, i) => {
    const distance = Math.abs(Number(bucket.x - x));
    if (distance < shortest) [best, shortest] = [i, distance];
  });
  return best;
}

/** Its mean, or else what kept it from having one. */
export function valueText(bucket: Bucket, digits: number): string {
  if (!Number.isNaN(bucket.min)) return format.number(Number.isNaN(bucket.mean) ? bucket.drawn : bucket.mean, digits);
  return bucket.nans > 0n ? "NaN" : "±Inf";
}
