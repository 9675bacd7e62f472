import assert from "node:assert/strict";
import { test } from "node:test";

import { assertClose, lineOf, range, span } from "../../tests/fixtures.ts";
import { fitScale, unzoomed, whyEmpty } from "./axes.ts";

/** The two values lie at the ends of the scale, within its margins. */
function assertFitted(scale, low, high) {
  assertClose(scale.place(low), 1 / 22);
  assertClose(scale.place(high), 21 / 22);
}

test("the y axis takes in every line's band, and a reference line", () => {
  const [line, other] = [lineOf([1, NaN, 2]), lineOf([-4, Infinity])];
  line.buckets[0].max = 50;
  assertFitted(fitScale([line, other], false, false), -4, 50);
  assertFitted(fitScale([line], false, false, [65_504]), 1, 65_504);
});

test("a log axis is fitted to the values above zero", () => {
  assertFitted(fitScale([lineOf([-1, 0, 0.1, 10])], true, false), 0.1, 10);
  assert.equal(fitScale([lineOf([-1, 0])], true, false), undefined);
});

test("trimming leaves out a twentieth of the values at each end", () => {
  assertFitted(fitScale([lineOf([1e9, ...range(98), -1e9])], false, true), 4, 93);
});

test("a series shares the run's x axis, unless it would be a sliver of it", () => {
  const upTo = (last) => lineOf([1, 1], (i) => i * last).buckets;
  assert.deepEqual(unzoomed(upTo(500), span(0, 1000)), span(0, 1000));
  assert.deepEqual(unzoomed(upTo(1200), span(10, 1000)), span(0, 1200));
  assert.deepEqual(unzoomed(upTo(9), span(0, 1000)), span(0, 9));
  assert.deepEqual(unzoomed(upTo(0), span(0, 1000)), span(0, 1000));
  assert.deepEqual(unzoomed(upTo(9), undefined), span(0, 9));
});

test("a chart with no line says why", () => {
  const why = (values, zoomed = false) => whyEmpty([lineOf(values)], zoomed);
  assert.deepEqual([why([]), why([], true)], ["No points", "No points in this range"]);
  assert.deepEqual([why([NaN]), why([NaN, -Infinity])], ["Every value is NaN", "Every value is NaN or infinite"]);
  assert.match(why([NaN, -1]), /above zero/);
});
