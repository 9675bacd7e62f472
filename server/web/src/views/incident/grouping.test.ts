import assert from "node:assert/strict";
import { test } from "node:test";

import { inGroups } from "./grouping.ts";

const order = (...leaders) =>
  inGroups(leaders.map((leader, index) => ({ number: BigInt(index + 1), symptomOf: BigInt(leader) }))).map(
    ({ number }) => Number(number),
  );

test("symptoms follow their cause, whichever came first", () => {
  assert.deepEqual(order(3, 0, 0, 3, 0), [5, 3, 1, 4, 2]);
});

test("a symptom whose cause is not listed stands alone", () => {
  assert.deepEqual(order(9, 0), [2, 1]);
});
