import assert from "node:assert/strict";
import { test } from "node:test";

import { RunState } from "@proto/run";

import { runInfo } from "../../../tests/fixtures.ts";
import { outcomeOf } from "./outcome.ts";

const { RUNNING, FAILED, LOST } = RunState;
const attempt = (state, ranks, more = {}) => ({
  id: "now",
  state,
  ranks: ranks.map((state, rank) => ({ rank, state })),
  ...more,
});
const alert = (message, more = {}) => ({ message, attemptId: "now", resolvedTimeMs: 0n, ...more });
const headline = (attempts, alerts = []) => outcomeOf(runInfo({ attempts, alerts }), "now").headline;

test("a crash comes before any alert, and names the rank that failed first", () => {
  const attempts = [attempt(FAILED, [FAILED, FAILED], { failedRank: 1, failure: "out of memory" })];
  const expected = { tone: "danger", headline: "The job failed first on rank 1", detail: "out of memory" };
  assert.deepEqual(outcomeOf(runInfo({ attempts, alerts: [alert("slow")] }), "now"), expected);
  assert.equal(headline([attempt(FAILED, [RUNNING, FAILED], { failedRank: 1 })]), "The job failed on rank 1");
});

test("a cause leads, and is grave if the job is down", () => {
  const cause = { kind: "eval_mode", summary: "It is in evaluation mode." };
  const of = (state) => outcomeOf(runInfo({ attempts: [attempt(state, [])], alerts: [alert("flat")] }), "now", cause);
  assert.deepEqual([of(RUNNING).headline, of(RUNNING).tone, of(LOST).tone], [cause.summary, "warning", "danger"]);
});

test("a silence names the ranks that fell silent", () => {
  assert.equal(headline([attempt(LOST, [RUNNING, LOST])]), "The job went silent on rank 1");
  assert.equal(headline([attempt(LOST, [RUNNING, LOST, LOST])]), "The job went silent on 2 ranks, from rank 1");
});

test("otherwise the latest open alert of the attempt is the headline", () => {
  const [now, over] = [attempt(RUNNING, []), alert("over", { resolvedTimeMs: 1n })];
  assert.equal(headline([now], [alert("first"), alert("second"), over]), "second");
  assert.equal(headline([now], [over]), "Every alert is over");
  assert.equal(
    headline([{ id: "old" }, now], [alert("old", { attemptId: "old" })]),
    "Nothing has gone wrong in this attempt",
  );
});
