import assert from "node:assert/strict";
import { test } from "node:test";

import { assertClose, seeded } from "../tests/fixtures.ts";
import * as format from "./format.ts";

function assertTexts(of, expected) {
  for (const [text, value] of Object.entries(expected)) assert.equal(of(value), text);
}

test("a number has four significant digits, and an exponent only when tiny or huge", () => {
  assertTexts(format.number, { "0": 0, "3.142": Math.PI, "-0.5": -0.5, "0.001": 0.001, "1235": 1234.56 });
  assertTexts(format.number, { "123,457": 123_456.7, "3e-4": 0.0003, "1e6": 1e6, "-1.235e10": -12_345_678_900 });
  assertTexts(format.number, { "4.941e-324": Number.MIN_VALUE, "1.798e308": Number.MAX_VALUE });
  assertTexts(format.number, { NaN: NaN, "+Inf": Infinity, "-Inf": -Infinity });
});

test("a number of any size reads back to within its last digit", () => {
  const random = seeded(1);
  for (let i = 0; i < 3000; ++i) {
    const value = (random() - 0.5) * 10 ** Math.round((random() - 0.5) * (i % 2 ? 20 : 600));
    const digits = 2 + (i % 7);
    assertClose(Number(format.number(value, digits).replaceAll(",", "")) / value, 1, 5.001 * 10 ** -digits);
  }
});

test("integers are exact beyond 2^53", () => {
  assert.equal(format.integer(2n ** 63n - 1n), "9,223,372,036,854,775,807");
  assert.equal(format.steps(7n, 7n), "Step 7");
  assert.equal(format.steps(8n, 1500n), "Steps 8–1,500");
});

test("a count agrees with its noun", () => {
  assertTexts((n) => format.count(n, "point"), { "0 points": 0, "1 point": 1n, "2,000 points": 2000 });
  assert.equal(format.count(2, "class", "classes"), "2 classes");
});

test("thousands, millions and billions have a letter", () => {
  assertTexts(format.compact, { "999": 999, "2.5k": 2500n, "-40M": -4e7, "1.025B": 1.025e9 });
});

test("a share that is not quite none or all never looks so", () => {
  assertTexts(format.percent, { "0%": 0, "<0.1%": 1e-9, "33.3%": 1 / 3, ">99.9%": 0.99999, "100%": 1 });
});

test("bytes come in powers of 1024", () => {
  assertTexts(format.bytes, { "0 B": 0, "1023 B": 1023, "1.5 KiB": 1536n, "45 MiB": 45 * 2 ** 20, "2 GiB": 2 ** 31 });
});

test("a duration has its largest units, less those that are zero", () => {
  const [second, minute, hour, day] = [1000, 60_000, 3_600_000, 86_400_000];
  assertTexts(format.duration, { "0s": 0, "1.2s": 1234, "1m 59s": 119_900, "2h 5m": 2 * hour + 5 * minute + second });
  assertTexts(format.duration, { "3d": 3 * day + 7 * minute, "-1m 1s": -61_000n });
  assert.equal(format.duration(day + hour + minute + 1250, 4), "1d 1h 1m 1.25s");
});

test("an age has one unit, and a clock that is ahead is just now", (t) => {
  t.mock.timers.enable({ apis: ["Date"], now: 10_000_000 });
  assertTexts((age) => format.ago(10_000_000n - age), { "just now": 59_000n, "1m ago": 61_000n, "2h ago": 9_000_000n });
  assert.equal(format.ago(99_000_000n), "just now");
});

test("a time that no calendar has is given in milliseconds", () => {
  assert.equal(format.time(2n ** 62n), "4611686018427387904 ms");
});

test("shapes and identifiers read as words", () => {
  assertTexts(format.shape, { scalar: [], "32 × 1000": [32n, 1000n] });
  assertTexts(format.words, { "Non-finite loss": "non_finite_loss", Running: "RUNNING" });
});

test("a long name loses its middle, and no character is split", () => {
  assertTexts((text) => format.shorten(text, 9), { "123456789": "123456789", "123…67890": "1234567890" });
  assert.equal(format.shorten("😀".repeat(9), 6), "😀😀…😀😀😀");
});
