// A model's output, as the page holds it. The server parses the files.

import type { MessageInitShape } from "@bufbuild/protobuf";
import { EmissionKind, type Token } from "@proto/ctc";
import { DType, type TensorSchema } from "@proto/tensor";
import { UploadService } from "@proto/upload";

import { call } from "../../api/call.ts";
import * as format from "../../format.ts";
import type { Span } from "../../plot/span.ts";

/** In base64, this fits a request. */
const LARGEST_FILE = 45 * 2 ** 20;
export const MOST_CLASSES = 40;

export interface Matrix {
  frames: number;
  classes: number;
  values: Float32Array | Float64Array;
}

export interface EmissionsFile {
  name: string;
  rows: number;
  /** All rows, one after another. */
  whole: Matrix;
}

async function upload(file: File): Promise<{ file: { name: string; content: Uint8Array } }> {
  if (file.size > LARGEST_FILE) {
    throw new Error(
      `${file.name}: its ${format.bytes(file.size)} are past the limit of ${format.bytes(LARGEST_FILE)}; use \`outfeed decode\``,
    );
  }
  return { file: { name: file.name, content: new Uint8Array(await file.arrayBuffer()) } };
}

export async function readEmissions(file: File): Promise<EmissionsFile> {
  const { emissions } = await call(UploadService.method.readEmissions, await upload(file));
  const shape = emissions?.shape.map(Number) ?? [];
  const [rows = 0, frames = 0, classes = 0] = shape.length === 2 ? [1, ...shape] : shape;
  if (!emissions || shape.length > 3 || rows * frames * classes === 0) {
    throw new Error(
      `${file.name}: its shape is [${shape.join(", ")}]; give [frames, classes] or [rows, frames, classes], with none of them 0`,
    );
  }
  const { buffer } = emissions.data.slice();
  const values = emissions.dtype === DType.FLOAT64 ? new Float64Array(buffer) : new Float32Array(buffer);
  return { name: file.name, rows, whole: { frames, classes, values } };
}

export async function readVocabulary(file: File): Promise<string[]> {
  return (await call(UploadService.method.readVocabulary, await upload(file))).vocabulary?.tokens ?? [];
}

export function rowOf({ whole }: EmissionsFile, row: number): Matrix {
  const size = whole.frames * whole.classes;
  return { ...whole, values: whole.values.subarray(row * size, (row + 1) * size) };
}

export function tensorOf({ frames, classes, values }: Matrix): MessageInitShape<typeof TensorSchema> {
  return {
    dtype: values instanceof Float64Array ? DType.FLOAT64 : DType.FLOAT32,
    shape: [BigInt(frames), BigInt(classes)],
    data: new Uint8Array(values.buffer, values.byteOffset, values.byteLength),
  };
}

export function frameOf({ classes, values }: Matrix, frame: number): Matrix["values"] {
  return values.subarray(frame * classes, (frame + 1) * classes);
}

function largest(values: Iterable<number>): number {
  let most = -Infinity;
  for (const value of values) if (value > most) most = value;
  return most;
}

export function probabilities(matrix: Matrix, kind: EmissionKind): Matrix {
  const result = { ...matrix, values: Float32Array.from(matrix.values) };
  for (let frame = 0; frame < matrix.frames && kind !== EmissionKind.PROBS; ++frame) {
    const scores = frameOf(matrix, frame);
    const shift = kind === EmissionKind.LOGITS ? largest(scores) : 0;
    const powers = Float64Array.from(scores, (score) => Math.exp(score - shift));
    const total = kind === EmissionKind.LOGITS ? powers.reduce((sum, power) => sum + power) : 1;
    result.values.set(
      powers.map((power) => power / total),
      frame * matrix.classes,
    );
  }
  return result;
}

/** What the numbers look like, for the user to confirm: their kind, and whether the first or the last class wins more often. */
export function guessFormat(matrix: Matrix): { kind: EmissionKind; blank: number } {
  const frames = Array.from({ length: Math.min(matrix.frames, 500) }, (_, frame) => Array.from(frameOf(matrix, frame)));
  const sumsToOne = (of: (value: number) => number) =>
    frames.every((frame) => Math.abs(frame.reduce((sum, value) => sum + of(value), 0) - 1) < 0.02);
  const kind = sumsToOne((value) => (value < 0 ? NaN : value))
    ? EmissionKind.PROBS
    : sumsToOne(Math.exp)
      ? EmissionKind.LOG_PROBS
      : EmissionKind.LOGITS;
  const winners = frames.map((frame) => frame.indexOf(largest(frame)));
  const wins = (label: number) => winners.filter((winner) => winner === label).length;
  // The blank is nearly always one of those two.
  return { kind, blank: wins(matrix.classes - 1) > wins(0) ? matrix.classes - 1 : 0 };
}

/** The blank, and then in order the classes that matter most in these frames: the aligned ones, then the likeliest. */
export function classesToShow(matrix: Matrix, tokens: Token[], blank: number, span: Span): number[] {
  const peaks = new Float32Array(matrix.classes);
  for (let frame = Number(span.low); frame <= span.high; ++frame) {
    frameOf(matrix, frame).forEach((value, label) => (peaks[label] = Math.max(peaks[label] ?? 0, value)));
  }
  for (const token of tokens) {
    if (token.endFrame > span.low && token.startFrame <= span.high) peaks[token.label] = 1 + (peaks[token.label] ?? 0);
  }
  const others = [...peaks.keys()].filter((label) => label !== blank).sort((a, b) => (peaks[b] ?? 0) - (peaks[a] ?? 0));
  return [...(blank in peaks ? [blank] : []), ...others.slice(0, MOST_CLASSES - 1).sort((a, b) => a - b)];
}
