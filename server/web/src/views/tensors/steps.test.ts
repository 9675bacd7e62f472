import assert from "node:assert/strict";
import { test } from "node:test";

import { span } from "../../../tests/fixtures.ts";
import { indexAt, place, stepSpan } from "./steps.ts";

const at = (...steps) => steps.map((step) => ({ firstStep: BigInt(step), lastStep: BigInt(step) }));

test("a map ends when its latest sample has had as much room as the one before", () => {
  assert.deepEqual(stepSpan([at(0, 50, 100), at(20)], undefined), span(0, 149));
  assert.deepEqual(stepSpan([at(0, 50, 100), at(99, 100)], undefined), span(0, 100));
  assert.deepEqual(stepSpan([at(7)], undefined), span(7, 7));
  assert.deepEqual(stepSpan([at(0, 50)], span(3, 4)), span(3, 4));
});

test("a sample reaches up to the next, and none goes past the map's edge", () => {
  const edges = place(at(0, 25, 75), span(0, 99)).map(({ left, right }) => [left, right]);
  assert.deepEqual(edges, [
    [0, 0.25],
    [0.25, 0.75],
    [0.75, 1],
  ]);
});

test("the pointer picks the cell under it, or else the nearest", () => {
  const cells = place(at(20, 40), span(0, 99));
  assert.deepEqual(
    [0, 0.39, 0.4, 1].map((x) => indexAt(cells, x)),
    [0, 0, 1, 1],
  );
  assert.equal(indexAt([], 0.5), -1);
});
