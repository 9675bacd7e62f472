import assert from "node:assert/strict";
import { test } from "node:test";

import { fakeServer, range } from "../../../tests/fixtures.ts";
import { latestValue, loadListing } from "./listing.ts";

const run = (n, state = "FINISHED") => ({ id: `${n}`, name: `r${n}`, createdTimeMs: n, state: `RUN_STATE_${state}` });

/** `poll` loads the listing at a time, and returns the runs whose overviews that read. */
function listingOf(t, runs) {
  let asked;
  fakeServer(t, {
    ListRuns: ({ pageToken = "0" }) => {
      const [first, end] = [Number(pageToken), Number(pageToken) + 40];
      return { runs: runs.slice(first, end), nextPageToken: end < runs.length ? `${end}` : "" };
    },
    GetOverviews: (request) => {
      asked = request.runs;
      return { overviews: asked.map((name) => ({ run: name, latestValues: [{ name: "n", value: +name.slice(1) }] })) };
    },
    GetRunHealth: () => ({}),
  });
  const clock = t.mock.method(performance, "now");
  const listing = {
    rows: [],
    async poll(seconds, names = []) {
      clock.mock.mockImplementation(() => 1000 * seconds);
      asked = [];
      listing.rows = await loadListing(names, new AbortController().signal, listing.rows);
      return asked;
    },
  };
  return listing;
}

test("every page is listed, newest first, and the values fill in a hundred runs at a time", async (t) => {
  const listing = listingOf(
    t,
    range(130).map((n) => run(n)),
  );
  const values = () => listing.rows.map((row) => latestValue(row, "n"));
  await listing.poll(0);
  assert.deepEqual(
    values(),
    range(130).map((i) => (i < 100 ? 129 - i : undefined)),
  );
  assert.equal((await listing.poll(0)).length, 30);
  assert.deepEqual(values(), range(130).reverse());
});

test("a running run is read at every poll, and one that has ended twice a minute", async (t) => {
  const listing = listingOf(t, [run(1), run(2, "RUNNING")]);
  await listing.poll(0);
  assert.deepEqual(await listing.poll(2), ["r2"]);
  assert.deepEqual(await listing.poll(30), ["r2", "r1"]);
});

test("a run is read again at once if it has changed, or if a column is added", async (t) => {
  const runs = [run(1), run(2)];
  const listing = listingOf(t, runs);
  await listing.poll(0);
  runs[0] = { ...run(1, "FAILED"), configJson: '{"lr": 1}' };
  assert.deepEqual(await listing.poll(1), ["r1"]);
  assert.equal(listing.rows[1].config.get("lr"), "1");
  assert.deepEqual(await listing.poll(2, ["cer"]), ["r2", "r1"]);
  assert.deepEqual(await listing.poll(3, ["cer"]), []);
});
