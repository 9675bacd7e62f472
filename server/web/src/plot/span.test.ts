import assert from "node:assert/strict";
import { test } from "node:test";

import { range, span } from "../../tests/fixtures.ts";
import { cellAt, cellsOf, clamp, edgeOf, fractionOf, INT64, partOf, positionAt, spanOf } from "./span.ts";

test("a span reaches from the least position to the greatest", () => {
  assert.deepEqual(spanOf([3n, -2n, 9n, 0n]), span(-2, 9));
  assert.equal(spanOf([]), undefined);
  assert.deepEqual([clamp(2n ** 70n, INT64), clamp(-5n, span(0, 9))], [9223372036854775807n, 0n]);
});

test("neighbouring steps near 2^63 keep their own places", () => {
  const last = span(INT64.high - 8n, INT64.high);
  for (const i of range(9)) {
    assert.equal(fractionOf(last.low + BigInt(i), last), i / 8);
    assert.equal(positionAt(i / 8 - 0.05, last), last.low + BigInt(i));
  }
});

test("a lone position is in the middle", () => {
  assert.equal(fractionOf(7n, span(7, 7)), 0.5);
});

test("a part takes in all that was chosen, and never has fewer than two positions", () => {
  assert.deepEqual(partOf(span(100, 110), 0.25, 0.55), span(102, 106));
  assert.deepEqual(partOf(span(100, 110), 0.5, 0.5), span(105, 106));
});

test("zooming out widens even a lone position", () => {
  assert.deepEqual(partOf(span(100, 110), -0.5, 1.5), span(95, 115));
  assert.deepEqual(partOf(span(7, 7), -0.5, 1.5), span(6, 9));
});

test("cells share the width equally, and the right edge belongs to the last", () => {
  const four = span(10, 13);
  assert.deepEqual(
    [10n, 11n, 14n].map((x) => edgeOf(x, four)),
    [0, 0.25, 1],
  );
  assert.deepEqual(
    [0, 0.24, 0.25, 0.99, 1].map((at) => cellAt(at, four)),
    [10n, 10n, 11n, 13n, 13n],
  );
  assert.deepEqual(cellsOf(four, 0.3, 0.6), span(11, 12));
  assert.deepEqual(cellsOf(four, 0.3, 0.31), span(11, 11));
});
