import assert from "node:assert/strict";
import { test } from "node:test";

import { chartOf, range, runInfo, settings } from "../../tests/fixtures.ts";
import { bucketsOf, linesOf, pointAt, valueText } from "./line.ts";

test("a bucket lies in the middle of its steps, and keeps its counts", () => {
  const columns = { lastSteps: [20n], mins: [1], maxes: [9], means: [4], counts: [11n], nanCounts: [2n] };
  const [bucket] = bucketsOf(chartOf([10], { ...columns, infCounts: [3n], epochs: [0n], lastTimesMs: [77n] }));
  const place = { x: 15n, ends: [10n, 20n], firstStep: 10n, lastStep: 20n, timeMs: 77n, epoch: 0n };
  assert.deepEqual(bucket, { ...place, min: 1, max: 9, mean: 4, drawn: 4, count: 11n, nans: 2n, infs: 3n });
});

test("points without weight are drawn between their extremes, and -1 is no epoch", () => {
  const [bucket] = bucketsOf(chartOf([0], { mins: [1], maxes: [3], means: [NaN], epochs: [-1n] }));
  assert.deepEqual([bucket.drawn, valueText(bucket, 4), bucket.epoch], [2, "2", undefined]);
});

test("a value that is not finite is counted, and not drawn", () => {
  const seen = [NaN, -Infinity, 0.5].map((value) => pointAt(1n, value)).map((b) => [b.drawn, b.nans, b.infs]);
  assert.deepEqual(seen, [
    [NaN, 1n, 0n],
    [NaN, 0n, 1n],
    [0.5, 0n, 0n],
  ]);
  assert.equal(valueText(pointAt(1n, NaN), 4), "NaN");
});

test("a run keeps its colour when another is hidden, and its ranks differ by dash", () => {
  const runs = [runInfo({ name: "a" }), runInfo({ name: "b" })];
  const charts = [chartOf([0], { run: "a" }), chartOf([0], { run: "b", rank: 0 }), chartOf([0], { run: "b", rank: 1 })];
  const styles = (...given) => linesOf(...given).map(({ label, style }) => [label, style]);
  assert.deepEqual(styles(charts, runs, settings("hide=a")), [
    ["b rank 0", 1],
    ["b rank 1", 9],
  ]);
  assert.deepEqual(styles(charts, runs.slice(1), settings()), [
    ["rank 0", 0],
    ["rank 1", 1],
  ]);
});

const attempts = [{ id: "first" }, { id: "second" }];
const alert = (step, more = {}) => ({ name: "loss", rank: 0, step, attemptId: "second", ...more });

function marks(alerts, chart = {}, attemptId = undefined) {
  const [line] = linesOf([chartOf(range(10), chart)], [runInfo({ attempts, alerts, attemptId })], settings());
  return line.marks.map(({ kind, x, faint }) => `${faint ? "faint " : ""}${kind} ${x}`);
}

test("an alert marks its own series, and faintly the others if it is about a tensor or the run", () => {
  const alerts = [alert(1n), alert(2n, { name: "lr" }), alert(3n, { tensor: true }), alert(4n, { name: "" })];
  assert.deepEqual(marks(alerts), ["alert 1", "faint alert 3", "faint alert 4"]);
  assert.deepEqual(marks(alerts, { name: "system/cpu" }), []);
});

test("an alert is not marked outside the chart's steps, or on another rank's line", () => {
  assert.deepEqual(marks([alert(-1n), alert(10n), alert(5n), alert(6n, { rank: 1 })], { rank: 1 }), ["alert 6"]);
});

test("a restart hides the alerts of the steps that it logged again, until their attempt is chosen", () => {
  const chart = { restarts: [{ attemptId: "second", step: 5n }] };
  const alerts = [alert(4n, { attemptId: "first" }), alert(5n, { attemptId: "first" }), alert(8n)];
  assert.deepEqual(marks(alerts, chart), ["restart 5", "alert 4", "alert 8"]);
  assert.deepEqual(marks(alerts, chart, "first"), ["alert 4", "alert 5"]);
});
