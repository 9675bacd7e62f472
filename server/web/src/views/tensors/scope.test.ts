import assert from "node:assert/strict";
import { test } from "node:test";

import { TensorRole } from "@proto/tensor";

import { route, span } from "../../../tests/fixtures.ts";
import { chooseTensors, readScope } from "./scope.ts";

const TENSORS = [
  { name: "fc/output", role: TensorRole.ACTIVATION, firstStep: 0n, lastStep: 50n },
  { name: "fc/output/probe", role: TensorRole.ACTIVATION, firstStep: 40n, lastStep: 57n },
  { name: "fc/grad/probe", role: TensorRole.GRADIENT, firstStep: 40n, lastStep: 57n },
  { name: "mask", role: TensorRole.UNSPECIFIED, firstStep: 9n, lastStep: 9n },
];

test("the zoom narrows the selection, but not the whole or the source", () => {
  const { whole, source, selection } = readScope(route("from=1&to=2&rank=0"), "id", TENSORS);
  assert.deepEqual([whole, source], [span(0, 57), { rank: 0, attemptId: "id" }]);
  assert.deepEqual(selection, { ...source, firstStep: 1n, lastStep: 2n });
});

test("a rank that cannot exist is not asked for", () => {
  for (const rank of ["-1", "99999999999", "x"])
    assert.equal(readScope(route(`rank=${rank}`), "", []).source.rank, undefined);
});

test("a probe is listed under its tensor's name", () => {
  const expected = { names: ["fc/output", "fc/grad", "mask"], probed: new Set(["fc/output", "fc/grad"]) };
  assert.deepEqual(chooseTensors(TENSORS, "", ""), expected);
});

test("tensors are filtered by search and by role", () => {
  const names = (query, role) => chooseTensors(TENSORS, query, role).names;
  assert.deepEqual(
    [names("fc -grad", ""), names("", "gradient"), names("", "other")],
    [["fc/output"], ["fc/grad"], ["mask"]],
  );
});
