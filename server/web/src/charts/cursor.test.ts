import assert from "node:assert/strict";
import { test } from "node:test";

import { lineOf, range, span } from "../../tests/fixtures.ts";
import { linearScale } from "../plot/value_scale.ts";
import { bucketAt, readingsAt } from "./cursor.ts";

test("each line is read at its nearest bucket, unless it ended well before the cursor", () => {
  const lines = [lineOf(range(11), (i) => 10 * i), lineOf(range(4), (i) => 7 * i), lineOf([])];
  const stepsAt = (x) => readingsAt(lines, x).map(({ bucket }) => bucket.x);
  assert.deepEqual([stepsAt(16n), stepsAt(23n), stepsAt(60n), stepsAt(-50n)], [[20n, 14n], [20n, 21n], [60n], []]);
});

/** The step that is picked in a chart of a step a pixel, or of a step every ten. */
function picked(odd, spot, width = 1000) {
  const line = lineOf(range(1001).map((step) => (step === 503 ? odd : 0)));
  return bucketAt(spot, [line], span(0, 1000), linearScale(0, 100), width).x;
}

test("among thin buckets, a spike draws a pointer that is at its height", () => {
  assert.equal(picked(100, { x: 0.5, y: 0.9 }), 503n);
  assert.equal(picked(100, { x: 0.5, y: 0.05 }), 500n);
});

test("among thin buckets, a NaN draws a pointer that is off the line", () => {
  assert.equal(picked(NaN, { x: 0.5, y: 0.9 }), 503n);
});

test("among wide buckets, the nearest along the axis is picked", () => {
  assert.equal(picked(100, { x: 0.5021, y: 0.9 }, 10_000), 502n);
});
