import assert from "node:assert/strict";
import { test } from "node:test";

import { summaryOf } from "../../../tests/fixtures.ts";
import { describe, median } from "./summary.ts";

const told = (values) => Object.fromEntries(describe(summaryOf(values)).filter(([, text]) => text));

test("a summary tells the finite values' statistics, and only the faults that it has", () => {
  assert.deepEqual(told([1, 3]), { Mean: "2", Std: "1", Min: "1", Max: "3" });
  assert.deepEqual(told([NaN, Infinity, -Infinity]), { NaN: "1 of 3", Inf: "2 of 3" });
  assert.equal(told([0, 1, 1, 1]).Zeros, "25%");
});

test("the median goes by value, and is the lower of two", () => {
  assert.deepEqual([[100, 9, 20], [4, 1, 3, 2], []].map(median), [20, 2, undefined]);
});
