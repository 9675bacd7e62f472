import assert from "node:assert/strict";
import { test } from "node:test";

import { range, sum } from "../../tests/fixtures.ts";
import { ramp } from "./colours.ts";

function lightness(colour) {
  return sum(colour.match(/\d+/g).map((channel, i) => [0.2126, 0.7152, 0.0722][i] * (channel / 255) ** 2.2));
}

test("a ramp moves steadily away from the background, from its resting point to each end", () => {
  for (const dark of [false, true]) {
    for (const [kind, rest, end] of [
      ["sequential", 0, 1],
      ["diverging", 0.5, 0],
      ["diverging", 0.5, 1],
    ]) {
      const path = range(17).map((i) => lightness(ramp(kind, dark)(rest + ((end - rest) * i) / 16)));
      for (const i of range(16)) assert.equal(path[i + 1] > path[i], dark, `${kind} at ${i}`);
    }
  }
});

test("what is beyond a ramp has the colour of its end, and NaN has none", () => {
  const colour = ramp("sequential", false);
  assert.deepEqual([-3, Infinity, NaN].map(colour), ["rgb(246 248 252)", "rgb(18 37 85)", "transparent"]);
});
