import assert from "node:assert/strict";
import { test } from "node:test";

import { EmissionKind } from "@proto/ctc";
import { DType } from "@proto/tensor";

import { assertClose, fakeServer, range, span } from "../../../tests/fixtures.ts";
import {
  classesToShow,
  guessFormat,
  MOST_CLASSES,
  probabilities,
  readEmissions,
  rowOf,
  tensorOf,
} from "./emissions.ts";

const { PROBS, LOG_PROBS, LOGITS } = EmissionKind;
const FRAMES = [
  [0.2, 0.1, 0.7],
  [0.6, 0.4, 0],
  [0.05, 0.05, 0.9],
];
const AS_KIND = [
  [PROBS, (p) => p],
  [LOG_PROBS, Math.log],
  [LOGITS, (p) => Math.log(p) + 1000],
];
const matrixOf = (frames, of = (p) => p) => ({
  frames: frames.length,
  classes: frames[0].length,
  values: Float64Array.from(frames.flat(), of),
});

test("each kind gives the same probabilities, however large the logits", () => {
  for (const [kind, of] of AS_KIND) {
    probabilities(matrixOf(FRAMES, of), kind).values.forEach((p, i) => assertClose(p, FRAMES.flat()[i], 1e-6));
  }
});

test("the kind is guessed from the sums, and the blank from which end wins more frames", () => {
  const mirrored = FRAMES.map((frame) => frame.toReversed());
  for (const [kind, of] of AS_KIND) {
    assert.deepEqual(guessFormat(matrixOf(FRAMES, of)), { kind, blank: 2 });
    assert.deepEqual(guessFormat(matrixOf(mirrored, of)), { kind, blank: 0 });
  }
  assert.equal(guessFormat(matrixOf([[3, -2]])).kind, LOGITS);
});

function read(t, shape, values) {
  const data = Buffer.from(Float64Array.from(values).buffer).toString("base64");
  fakeServer(t, { ReadEmissions: () => ({ emissions: { dtype: DType.FLOAT64, shape, data } }) });
  return readEmissions(new File(["any"], "x.npy"));
}

test("a row of a batch is sent alone, with the file's own precision", async (t) => {
  const file = await read(
    t,
    [2, 2, 3],
    range(12).map((i) => i / 10),
  );
  const { dtype, shape, data } = tensorOf(rowOf(file, 1));
  assert.deepEqual([file.rows, dtype, shape], [2, DType.FLOAT64, [2n, 3n]]);
  assert.deepEqual([...new Float64Array(data.slice().buffer)], [0.6, 0.7, 0.8, 0.9, 1, 1.1]);
});

test("a file with no frames is refused by name and shape", async (t) => {
  await assert.rejects(read(t, [0, 3], []), /x\.npy: its shape is \[0, 3\]/);
});

test("of many classes, the blank, the aligned ones and then the likeliest in sight are shown", () => {
  const matrix = matrixOf([range(100).map((label) => label / 100), range(100).map((label) => 1 - label / 100)]);
  const tokens = [
    { label: 3, startFrame: 0, endFrame: 1 },
    { label: 4, startFrame: 1, endFrame: 2 },
  ];
  assert.deepEqual(classesToShow(matrix, tokens, 7, span(0, 0)), [7, 3, ...range(100).slice(2 - MOST_CLASSES)]);
});
