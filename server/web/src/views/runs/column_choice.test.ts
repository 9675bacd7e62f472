import assert from "node:assert/strict";
import { test } from "node:test";

import { route } from "../../../tests/fixtures.ts";
import { readConfig } from "../../config.ts";
import { candidates, chosen } from "./column_choice.ts";

const row = (names, config = {}) => ({
  overview: { latestValues: names.map((name) => ({ name })) },
  config: readConfig(JSON.stringify(config)),
});
const columns = (rows, query = "") => chosen(route(query), rows, candidates(rows));

test("the three commonest series are the default columns, and times come last", () => {
  const rows = [row(["step_time", "rare", "loss", "lr"]), row(["step_time", "loss", "lr"]), row(["step_time", "loss"])];
  assert.deepEqual(candidates(rows).values, ["loss", "lr", "rare", "step_time"]);
  assert.deepEqual(columns(rows).values, ["loss", "lr", "rare"]);
});

test("the default keys are those whose values differ among the runs that have them", () => {
  const rows = [row([], { same: 1, lone: 1, lr: 1 }), row([], { same: 1, lr: 2 }), row([])];
  assert.deepEqual(columns(rows).keys, ["lr"]);
});

test("a lone run shows its first three keys", () => {
  assert.deepEqual(columns([row([], { a: 1, b: 2, c: 3, d: 4 })]).keys, ["a", "b", "c"]);
});

test("the address chooses the columns, even none", () => {
  const rows = [row(["loss"], { a: 1 })];
  assert.deepEqual(columns(rows, "columns=1&value=cer&key=b"), { values: ["cer"], keys: ["b"] });
  assert.deepEqual(columns(rows, "columns=1"), { values: [], keys: [] });
});
