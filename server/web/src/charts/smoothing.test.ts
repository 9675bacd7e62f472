import assert from "node:assert/strict";
import { test } from "node:test";

import { assertClose, lineOf, range, seeded, sum } from "../../tests/fixtures.ts";
import { smooth } from "./smoothing.ts";

function smoothed(line, factor) {
  smooth([line], factor);
  return line.buckets.map(({ drawn }) => drawn);
}

test("each value becomes the mean of all, with weights that fall off with the distance in steps", () => {
  const random = seeded(1);
  const values = range(60).map(() => random() * 10 - 5);
  const steps = range(60).map((i) => i * i);
  const usualGap = steps.at(-1) / 59;
  for (const factor of [0.01, 0.6, 0.99]) {
    smoothed(
      lineOf(values, (i) => steps[i]),
      factor,
    ).forEach((value, i) => {
      const weights = steps.map((step) => factor ** (Math.abs(step - steps[i]) / usualGap));
      assertClose(value, sum(weights.map((weight, j) => weight * values[j])) / sum(weights));
    });
  }
});

test("it does not lag: a peak stays where it was", () => {
  const values = smoothed(lineOf([0, 0, 0, 9, 0, 0, 0]), 0.5);
  assert.equal(values.indexOf(Math.max(...values)), 3);
  values.forEach((value, i) => assertClose(value, values[6 - i]));
});

test("NaN stays a hole, and spoils no neighbour", () => {
  assert.deepEqual(smoothed(lineOf([2, NaN, 2, Infinity]), 0.5), [2, NaN, 2, NaN]);
});

test("the largest doubles do not overflow", () => {
  for (const value of smoothed(lineOf([1.7e308, 1.7e308, 1.7e308]), 0.9)) assertClose(value / 1.7e308, 1);
});

test("the band and the mean stay exact", () => {
  const line = lineOf([1, 5]);
  assertClose(smoothed(line, 0.5)[0], 3.5 / 1.5);
  assert.deepEqual(
    line.buckets.map(({ min, mean, max }) => [min, mean, max]),
    [
      [1, 1, 1],
      [5, 5, 5],
    ],
  );
});

test("a fine and a coarse line of one curve are smoothed alike", () => {
  const sampled = (gap) =>
    lineOf(
      range(10_000 / gap).map((i) => Math.sin((i * gap) / 500)),
      (i) => i * gap,
    );
  const [fine, coarse] = [sampled(10), sampled(50)];
  smooth([fine, coarse], 0.9);
  assertClose(fine.buckets[400].drawn, coarse.buckets[80].drawn, 0.005);
  assert.ok(fine.buckets[400].drawn < 0.7 * Math.sin(8));
});
