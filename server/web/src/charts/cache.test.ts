import assert from "node:assert/strict";
import { test } from "node:test";

import { range, runInfo, settings } from "../../tests/fixtures.ts";
import { requestsFor } from "./cache.ts";

const bucketsFor = (runs, query, px) => requestsFor(runs, settings(query), px).requests[0].buckets;

test("a chart asks for at least a bucket a pixel, and for no others after a small resize", () => {
  assert.deepEqual(
    [401, 600, 601].map((px) => bucketsFor([runInfo()], "", px)),
    [600, 600, 800],
  );
});

test("many runs or ranks share a budget of buckets, down to a floor", () => {
  const ranks = (worldSize) => [runInfo({ attempts: [{ worldSize }] })];
  assert.equal(
    bucketsFor(
      range(30).map(() => runInfo()),
      "",
      600,
    ),
    200,
  );
  assert.deepEqual([bucketsFor(ranks(60), "", 600), bucketsFor(ranks(60), "ranks=1", 600)], [600, 100]);
  assert.equal(bucketsFor(ranks(100_000), "ranks=1", 600), 16);
  assert.equal(requestsFor(ranks(100_000), settings("ranks=1"), 600).namesInACall, 1);
});

test("a zoom in time asks each run for its own times", () => {
  const runs = [1000n, 5000n].map((firstTimeMs) => runInfo({ progress: { firstTimeMs } }));
  const { requests } = requestsFor(runs, settings("x=time&from=10&to=20"), 600);
  assert.deepEqual(
    requests.map(({ selection }) => [selection.firstTimeMs, selection.lastTimeMs]),
    [
      [1010n, 1020n],
      [5010n, 5020n],
    ],
  );
});
