import assert from "node:assert/strict";
import { test } from "node:test";

import { settings, span } from "../../tests/fixtures.ts";

test("the settings come from the address", () => {
  const expected = { axis: "time", zoom: span(-1, 9), log: true, trim: true, smoothing: 0.6, byRank: true };
  assert.deepEqual(settings("x=time&from=-1&to=9&log=1&trim=1&smooth=0.6&ranks=1&hide=a"), {
    ...expected,
    hidden: ["a"],
  });
});

test("a zoom needs both its ends, in order", () => {
  for (const query of ["from=1", "to=1", "from=2&to=1", "from=a&to=1"]) assert.equal(settings(query).zoom, undefined);
});

test("smoothing stays from 0 to below 1", () => {
  assert.deepEqual(
    ["-1", "abc", "1", "Infinity"].map((text) => settings(`smooth=${text}`).smoothing),
    [0, 0, 0.99, 0.99],
  );
});
