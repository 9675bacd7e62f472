import assert from "node:assert/strict";
import { test } from "node:test";

import { assertClose, seeded } from "../../tests/fixtures.ts";
import { linearScale, logScale, signedLogScale } from "./value_scale.ts";

const labels = (scale, px) =>
  scale
    .ticks(px)
    .map(({ label }) => label)
    .join(" ");
const parse = (label) => Number(label.replaceAll(",", "").replace("k", "e3").replace("M", "e6").replace("B", "e9"));

/** Both ends are in sight, and the ticks rise, each labelled with the value at its place. */
function assertTrue(scale, min, max, px = 220) {
  assert.ok(scale.place(min) >= 0 && scale.place(max) <= 1, `${min} to ${max}`);
  const ticks = scale.ticks(px);
  assert.ok(ticks.length > 0, `${min} to ${max}`);
  ticks.forEach(({ at, label }, i) => {
    assertClose(scale.place(parse(label)), at, 2e-3);
    assert.ok(i === 0 || at > ticks[i - 1].at, labels(scale, px));
  });
}

test("a linear scale has a margin of a twentieth at each end", () => {
  for (const value of [10, 15, 30]) assertClose(linearScale(10, 30).place(value), (value - 9) / 22);
});

test("a linear scale's ticks are round, and share one notation", () => {
  assert.equal(labels(linearScale(0, 1), 200), "0 0.2 0.4 0.6 0.8 1");
  assert.equal(labels(linearScale(0, 20_000), 170), "0 5k 10k 15k 20k");
  assert.equal(labels(linearScale(0, 0.002), 170), "0 0.0005 0.001 0.0015 0.002");
  assert.equal(labels(linearScale(1.00001, 1.00003), 100), "1.00001 1.00002 1.00003");
});

test("a constant lies in the middle", () => {
  for (const value of [0, -3, 1e300]) assertClose(linearScale(value, value).place(value), 0.5);
  assertClose(logScale(7, 7).place(7), 0.5);
});

test("a log scale gives each decade the same room, and has no place for zero or below", () => {
  const scale = logScale(1, 10_000);
  for (const power of [0, 1, 4]) assertClose(scale.place(10 ** power), (power + 0.2) / 4.4);
  assert.deepEqual([0, -1].map(scale.place), [NaN, NaN]);
  assert.equal(labels(scale, 200), "1 10 100 1k 10k");
  assert.equal(labels(logScale(1, 10), 200), "1 2 5 10");
});

test("a signed log scale is symmetric, linear near zero and logarithmic far from it", () => {
  const { place } = signedLogScale(-1e6, 1e6, 1);
  assertClose(place(50) + place(-50), 1);
  assertClose(place(0.002) - place(0.001), place(0.001) - place(0), 1e-8);
  assertClose(place(1e6) - place(1e5), place(1e4) - place(1e3), 1e-6);
});

test("labels tell the truth on scales of any size and narrowness", () => {
  const random = seeded(1);
  for (let i = 0; i < 300; ++i) {
    const min = 10 ** ((random() - 0.5) * (i % 2 ? 24 : 560));
    const max = min * (1 + 10 ** ((random() - 0.5) * 20));
    assertTrue(linearScale(min, max), min, max);
    assertTrue(linearScale(-max, min), -max, min);
    assertTrue(logScale(min, max), min, max);
    assertTrue(signedLogScale(-min, max, min / 10), -min, max);
  }
});

test("the whole range of doubles fits", () => {
  const { MIN_VALUE: least, MAX_VALUE: most } = Number;
  assertTrue(linearScale(-most, most), -most, most);
  assertTrue(linearScale(0, 1e-320), 0, 1e-320);
  assertTrue(logScale(least, most), least, most);
});
