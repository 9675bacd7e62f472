import assert from "node:assert/strict";
import { test } from "node:test";

import { EmissionKind } from "@proto/ctc";

import { route } from "../../../tests/fixtures.ts";
import { readOptions } from "./options.ts";

const { UNSPECIFIED, PROBS, LOG_PROBS, LOGITS } = EmissionKind;
const MODELS = [
  { name: "full", kind: LOG_PROBS, blank: 0 },
  { name: "bare", kind: UNSPECIFIED },
];
const options = (query) => readOptions(route(query), MODELS, { kind: LOGITS, blank: 28 });
const formatOf = (query) => ["kind", "blank", "guessed"].map((field) => options(query)[field]);

test("what neither the user nor the model gives is guessed, and said to be", () => {
  assert.deepEqual(formatOf("model=bare"), [LOGITS, 28, ["kind", "blank"]]);
  assert.deepEqual(formatOf("blank=0"), [LOGITS, 0, ["kind"]]);
  assert.deepEqual(formatOf("kind=probs&blank=-1"), [PROBS, -1, []]);
});

test("the user may override a model's kind, but not its blank", () => {
  assert.deepEqual(formatOf("model=full"), [LOG_PROBS, 0, []]);
  assert.deepEqual(formatOf("model=full&kind=probs&blank=5"), [PROBS, 0, []]);
});

test("a huge number is held to 32 bits, so that the server can refuse it", () => {
  assert.deepEqual([options("beam=99999999999").beamWidth, options("beam=x").beamWidth], [2 ** 31 - 1, 16]);
});
