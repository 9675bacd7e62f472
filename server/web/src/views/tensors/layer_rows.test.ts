import assert from "node:assert/strict";
import { test } from "node:test";

import { assertClose, span, summaryOf } from "../../../tests/fixtures.ts";
import { colouringOf, layerRows } from "./layer_rows.ts";

/** From the tensor's values at each step. */
const chart = (name, steps) => ({
  name,
  buckets: Object.entries(steps).map(([step, values]) => ({
    firstStep: BigInt(step),
    lastStep: BigInt(step),
    summary: summaryOf(values),
  })),
});
const rowOf = (charts, measure, overall = charts) => layerRows(["x"], charts, overall, measure, span(0, 9))[0];
const cells = (...given) => rowOf(...given).cells.map(({ item }) => [item.firstStep, item.value, item.nonFinite]);

test("a cell holds the chosen measure of the finite values", () => {
  const charts = [chart("x", { 0: [-6, 0, 0, 2, NaN] })];
  assert.deepEqual(
    ["max", "std", "zeros"].map((measure) => cells(charts, measure)),
    [[[0n, 6, true]], [[0n, 3, true]], [[0n, 0.4, true]]],
  );
});

test("probes add their steps to the row, and merge with a summary of the same step", () => {
  const charts = [chart("x", { 0: [1], 2: [2] }), chart("x/probe", { 1: [5], 2: [7, Infinity] })];
  assert.deepEqual(cells(charts, "max"), [
    [0n, 1, false],
    [1n, 5, false],
    [2n, 7, true],
  ]);
  assert.equal(rowOf(charts, "max").cells[2].item.summary.max, 2);
});

test("a probe has only extremes, so under another measure it shows only that it was not finite", () => {
  assert.deepEqual(cells([chart("x/probe", { 1: [1, 5], 2: [1, 5, NaN] })], "std"), [[2n, NaN, true]]);
});

test("neither probes nor a zoom change a row's usual value", () => {
  const overall = [
    chart("x", { 0: [2], 1: [2], 2: [0], 3: [900] }),
    chart("x/probe", { 4: [1e4], 5: [1e5], 6: [1e6] }),
  ];
  assert.equal(rowOf([chart("x", { 3: [900] })], "max", overall).usual, 2);
});

test("relative colours reach their ends at a hundred times and a hundredth of the usual", () => {
  const { level, low, high } = colouringOf([], "max", true);
  assert.deepEqual(
    [0.03, 3, 300].map((value) => level(value, { usual: 3 })),
    [0, 0.5, 1],
  );
  assert.deepEqual([low, high, level(5, { usual: NaN })], ["÷100", "×100", 0.5]);
});

test("absolute colours are logarithmic from the least value to the greatest, and zeros are a share", () => {
  const rows = [rowOf([chart("x", { 0: [0.01], 1: [0], 2: [100], 3: [NaN] })], "max")];
  const { level, low, high } = colouringOf(rows, "max", false);
  assertClose(level(10), 0.75);
  assert.deepEqual([low, high], ["0.01", "100"]);
  assert.equal(colouringOf(rows, "zeros", true).level(0.3), 0.3);
});
