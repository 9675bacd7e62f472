import assert from "node:assert/strict";
import { test } from "node:test";

import { runInfo } from "../../../tests/fixtures.ts";
import { linkAround } from "./links.ts";

const info = runInfo({ attempts: [{ id: "old" }, { id: "new" }], progress: { firstStep: 0n, lastStep: 500n } });

test("a link shows the steps around an event, within those of the run", () => {
  assert.equal(linkAround(info, "new", 300n), "#/charts?run=a&from=200&to=320");
  assert.equal(linkAround(info, "new", 30n, "fc/output"), "#/tensors?run=a&from=0&to=50&tensor=fc/output");
});

test("an earlier attempt is named, and its step is in sight though the run has not reached it again", () => {
  assert.equal(linkAround(info, "old", 900n), "#/charts?run=a&attempt=old&from=800&to=900");
});
