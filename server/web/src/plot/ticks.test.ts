import assert from "node:assert/strict";
import { test } from "node:test";

import { seeded, span } from "../../tests/fixtures.ts";
import { fractionOf } from "./span.ts";
import { cellTicks, CHARACTER_PX, COUNTING, ELAPSED, fractional, xTicks } from "./ticks.ts";

const ticksOf = (whole, scheme, px) => xTicks(whole, scheme, px, (x) => fractionOf(x, whole));
const labels = (...given) =>
  ticksOf(...given)
    .map(({ label }) => label)
    .join(" | ");

/** "1.5k" as 1500n. */
function parse(label) {
  const [, digits, unit] = /^(.*?)([kMB]?)$/.exec(label.replaceAll(",", ""));
  return unit ? BigInt(Math.round(digits * { k: 1e3, M: 1e6, B: 1e9 }[unit])) : BigInt(digits);
}

test("steps get round ticks, which are shortened where that takes one decimal at most", () => {
  assert.equal(labels(span(0, 2100), COUNTING, 300), "0 | 500 | 1k | 1.5k | 2k");
  assert.equal(labels(span(-7, 7), COUNTING, 200), "-5 | 0 | 5");
  assert.equal(labels(span(1_000_000, 1_000_002), COUNTING, 300), "1,000,000 | 1,000,001 | 1,000,002");
  assert.equal(labels(span(42, 42), COUNTING, 300), "42");
});

test("time gets the intervals of a clock, and epochs get decimals", () => {
  assert.equal(labels(span(0, 100_000), ELAPSED, 300), "0s | 30s | 1m | 1m 30s");
  assert.equal(labels(span(0, 86_400_000), ELAPSED, 250), "0s | 6h | 12h | 18h | 1d");
  assert.equal(labels(span(0, 1500), fractional(1000n), 200), "0 | 0.5 | 1 | 1.5");
});

test("in any span, each label names its own place and none touches the next", () => {
  const random = seeded(1);
  for (let i = 0; i < 500; ++i) {
    const low = BigInt(Math.round((random() - 0.3) * 10 ** (random() * 18)));
    const [whole, px] = [span(low, low + BigInt(Math.ceil(10 ** (random() * 18)))), 600 + random() * 1000];
    const ticks = ticksOf(whole, COUNTING, px);
    assert.ok(ticks.length > 0);
    ticks.forEach(({ at, label }, n) => {
      assert.equal(Number(parse(label) - low) / Number(whole.high - low), at, label);
      assert.ok(at >= 0 && at <= 1);
      if (n > 0) assert.ok((at - ticks[n - 1].at) * px > label.length * CHARACTER_PX);
    });
  }
});

test("a map's ticks are in the middles of its cells", () => {
  assert.deepEqual(
    cellTicks(span(0, 3), 400).map(({ at }) => at * 8),
    [1, 3, 5, 7],
  );
});
