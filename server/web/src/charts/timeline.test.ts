import assert from "node:assert/strict";
import { test } from "node:test";

import { range, runInfo, span } from "../../tests/fixtures.ts";
import { describeSpan, timelineOf, wholeSpan } from "./timeline.ts";

const EPOCH = 1e9;
const progress = { firstStep: 5n, lastStep: 50n, firstTimeMs: 1000n, lastTimeMs: 9000n };

/** Of epochs that have these numbers of steps. */
function byEpoch(...lengths) {
  const starts = range(lengths.length + 1).map((n) => BigInt(lengths.slice(0, n).reduce((a, b) => a + b, 0)));
  const [firstSteps, lastSteps] = [starts.slice(0, -1), starts.slice(1).map((start) => start - 1n)];
  return timelineOf("epoch", runInfo({ epochs: { epochs: range(lengths.length).map(BigInt), firstSteps, lastSteps } }));
}

test("an epoch's steps are spread evenly from its number to the next", () => {
  const { place } = byEpoch(10, 40, 100);
  assert.deepEqual(
    [0n, 5n, 10n, 20n, 50n, 149n].map((step) => Number(place(step)) / EPOCH),
    [0, 0.5, 1, 1.25, 2, 2.99],
  );
});

test("an epoch that is under way is not stretched to its end", () => {
  assert.equal(Number(byEpoch(100, 11).place(110n)) / EPOCH, 1.1);
});

test("a span of epochs selects every step that is drawn in it, and at most one more at each end", () => {
  const { place, select } = byEpoch(7, 30, 30);
  for (const [from, to] of [
    [0, 0.5],
    [0.3, 1.01],
    [1.5, 2.9],
  ]) {
    const chosen = span(Math.round(from * EPOCH), Math.round(to * EPOCH));
    const inside = range(67)
      .map(BigInt)
      .filter((step) => place(step) >= chosen.low && place(step) <= chosen.high);
    const { firstStep, lastStep } = select(chosen);
    assert.ok([0n, 1n].includes(inside[0] - firstStep) && [0n, 1n].includes(lastStep - inside.at(-1)));
  }
});

test("a run without epochs has no place on their axis", () => {
  assert.equal(timelineOf("epoch", runInfo({ epochs: { epochs: [] } })), undefined);
});

test("time counts from the run's first point", () => {
  const { place, select } = timelineOf("time", runInfo({ progress }));
  assert.equal(place(7n, 1250n), 250n);
  assert.deepEqual(select(span(10, 20)), { firstTimeMs: 1010n, lastTimeMs: 1020n });
});

test("a selection stays within 64 bits", () => {
  const selection = timelineOf("step", runInfo()).select(span(-(10n ** 25n), 10n ** 25n));
  assert.deepEqual(selection, { firstStep: -(2n ** 63n), lastStep: 2n ** 63n - 1n });
});

test("the whole span takes in every run that has points, and is not known for one attempt", () => {
  const runs = [runInfo({ progress }), runInfo({ progress: { ...progress, lastStep: 80n } }), runInfo()];
  assert.deepEqual(wholeSpan("step", runs), span(5, 80));
  assert.deepEqual(wholeSpan("time", runs), span(0, 8000));
  assert.equal(wholeSpan("step", [runInfo({ progress, attemptId: "first" })]), undefined);
});

test("a zoom is described in its axis's units", () => {
  assert.equal(describeSpan("step", span(1, 2000)), "Steps 1–2,000");
  assert.equal(describeSpan("time", span(500, 90_000)), "0.5s to 1m 30s");
  assert.equal(describeSpan("epoch", span(EPOCH / 4, 2 * EPOCH)), "Epochs 0.25–2");
});
