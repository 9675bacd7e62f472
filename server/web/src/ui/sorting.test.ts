import assert from "node:assert/strict";
import { test } from "node:test";

import { route } from "../../tests/fixtures.ts";
import { sorted } from "./sorting.ts";

const COLUMNS = [{}, { sort: { id: "key", by: ({ key }) => key } }];
const order = (keys, sort) =>
  sorted(
    keys.map((key) => ({ key })),
    COLUMNS,
    route(`sort=${sort}`),
  ).map(({ key }) => key);

test("in either direction, numbers come before text, then NaN, then what is absent", () => {
  const keys = [undefined, NaN, "b", 10, "a", -Infinity, 9];
  assert.deepEqual(order(keys, "key"), [-Infinity, 9, 10, "a", "b", NaN, undefined]);
  assert.deepEqual(order(keys, "-key"), [10, 9, -Infinity, "b", "a", NaN, undefined]);
});

test("numbers within names, and steps beyond 2^53, sort by their value", () => {
  assert.deepEqual(order(["layer10", "layer9", "layer1"], "key"), ["layer1", "layer9", "layer10"]);
  assert.deepEqual(order([2n ** 53n + 1n, 2n ** 53n], "key"), [2n ** 53n, 2n ** 53n + 1n]);
});

test("an unknown column leaves the order as it is", () => {
  for (const sort of ["", "other"]) assert.deepEqual(order([2, 1, 3], sort), [2, 1, 3]);
});
