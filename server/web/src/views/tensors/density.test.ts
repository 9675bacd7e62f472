import assert from "node:assert/strict";
import { test } from "node:test";

import { assertClose, range, seeded, sum, summaryOf } from "../../../tests/fixtures.ts";
import { density, valueScale, wantsLog } from "./density.ts";

test("the rows hold what counting the values would give, on either axis", () => {
  const random = seeded(1);
  const values = range(3000).map(() => (random() - 0.4) * random() * 50);
  const summary = summaryOf([...values, 0, 0, NaN, Infinity]);
  for (const log of [false, true]) {
    const scale = valueScale([summary], log);
    const rows = density(summary, scale, 16);
    assertClose(sum(rows), values.length, 1e-6);
    rows.forEach((count, row) => {
      assertClose(count, values.filter((value) => Math.floor(scale.place(value) * 16) === row).length, 8);
    });
  }
});

test("a constant fills one row, not all that its bin covers", () => {
  const summary = summaryOf([1.01, 1.01, 1.01]);
  assert.deepEqual([...density(summary, valueScale([summary], false), 63)].filter(Boolean), [3]);
});

test("the axis takes in every step's extremes, and there is none without a finite value", () => {
  const scale = valueScale([summaryOf([-3, 1]), summaryOf([NaN]), summaryOf([0, 5])], false);
  assertClose(scale.place(1), 0.5);
  assert.equal(valueScale([summaryOf([NaN, Infinity])], false), undefined);
});

test("an explosion asks for a log axis", () => {
  const calm = range(5).map(() => summaryOf([-1, 1]));
  assert.deepEqual(
    [50, 1000].map((size) => wantsLog([...calm, summaryOf([-size, 1])])),
    [false, true],
  );
});
