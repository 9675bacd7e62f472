// The numbers behind the map of layers.

import type { TensorBucket, TensorChart } from "@proto/query";
import type { TensorSummary } from "@proto/tensor";

import * as format from "../../format.ts";
import type { RampKind } from "../../plot/colours.ts";
import type { Span } from "../../plot/span.ts";
import { place, type Placed } from "./steps.ts";
import { largestMagnitude, median, nonFiniteCount, PROBE, zeroShare } from "./summary.ts";

export const MEASURES = {
  max: { text: "Largest magnitude", of: largestMagnitude },
  std: { text: "Standard deviation", of: (summary: TensorSummary) => summary.std },
  zeros: { text: "Share of zeros", of: zeroShare },
};
export type Measure = keyof typeof MEASURES;

export interface Cell {
  firstStep: bigint;
  lastStep: bigint;
  value: number;
  nonFinite: boolean;
  /** Absent where there is only a probe. */
  summary?: TensorSummary;
}

export interface LayerRow {
  name: string;
  cells: Placed<Cell>[];
  /** The median of its values above zero; or if it has only probes, the first. */
  usual: number;
}

/** All buckets of a reply lie on one grid, so those that overlap or repeat are of the same cell. */
function cellsOf(own: TensorBucket[], probes: TensorBucket[], measure: Measure): Cell[] {
  const cellOf = ({ firstStep, lastStep, summary }: TensorBucket, probe: boolean): Cell[] => {
    if (!summary) return [];
    const nonFinite = nonFiniteCount(summary) > 0n;
    if (probe && measure !== "max" && !nonFinite) return [];
    return [
      {
        firstStep,
        lastStep,
        nonFinite,
        value: probe && measure !== "max" ? NaN : MEASURES[measure].of(summary),
        summary: probe ? undefined : summary,
      },
    ];
  };
  const all = [...own.flatMap((bucket) => cellOf(bucket, false)), ...probes.flatMap((bucket) => cellOf(bucket, true))];
  const cells: Cell[] = [];
  for (const cell of all.sort((a, b) => Number(a.firstStep - b.firstStep))) {
    const last = cells.at(-1);
    if (!last || cell.firstStep > last.lastStep) {
      cells.push(cell);
      continue;
    }
    if (cell.lastStep > last.lastStep) last.lastStep = cell.lastStep;
    if (cell.value > last.value || Number.isNaN(last.value)) last.value = cell.value;
    last.nonFinite ||= cell.nonFinite;
    last.summary ??= cell.summary;
  }
  return cells;
}

function bucketsByName(charts: TensorChart[]): (name: string) => TensorBucket[] {
  const buckets = new Map(charts.map((chart) => [chart.name, chart.buckets]));
  return (name) => buckets.get(name) ?? [];
}

/** `charts` are of the steps in sight, and `overall` of all steps, so that zooming changes no colour. */
export function layerRows(
  names: string[],
  charts: TensorChart[],
  overall: TensorChart[],
  measure: Measure,
  span: Span,
): LayerRow[] {
  const [inSight, ofAll] = [bucketsByName(charts), bucketsByName(overall)];
  const valuesOf = (buckets: TensorBucket[]) =>
    buckets.flatMap(({ summary }) => (summary ? MEASURES[measure].of(summary) : [])).filter((value) => value > 0);
  return names.map((name) => ({
    name,
    cells: place(cellsOf(inSight(name), inSight(name + PROBE), measure), span),
    // Probes come only from just before a failure, so they would make that look usual.
    usual: median(valuesOf(ofAll(name))) ?? valuesOf(ofAll(name + PROBE))[0] ?? NaN,
  }));
}

export interface Colouring {
  ramp: RampKind;
  low: string;
  high: string;
  /** From 0 to 1. */
  level: (value: number, row: LayerRow) => number;
}

/** Powers of ten from a row's usual value to either end of the ramp. */
const DECADES = 2;

export function colouringOf(rows: LayerRow[], measure: Measure, relative: boolean): Colouring {
  if (measure === "zeros") return { ramp: "sequential", low: "0%", high: "100%", level: (share) => share };
  if (relative) {
    const level = (value: number, row: LayerRow) => {
      const offset = row.usual > 0 ? Math.log10(value / row.usual) / DECADES : 0;
      // The power keeps ordinary noise close to the neutral colour.
      return 0.5 + (Math.sign(offset) * Math.abs(offset) ** 1.4) / 2;
    };
    return { ramp: "diverging", low: `÷${10 ** DECADES}`, high: `×${10 ** DECADES}`, level };
  }
  const values = Float64Array.from(
    rows.flatMap((row) => row.cells.map(({ item }) => item.value).filter((value) => value > 0 && value < Infinity)),
  ).sort();
  const [min = 1, max = 1] = [values[0], values.at(-1)];
  const decades = Math.log10(max) - Math.log10(min);
  const level = (value: number) =>
    decades > 0 ? (Math.log10(value) - Math.log10(min)) / decades : Number(value > 0) / 2;
  return { ramp: "sequential", low: format.number(min, 2), high: format.number(max, 2), level };
}
