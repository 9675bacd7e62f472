// A row for each tensor and a column for each range of steps.

import { QueryService } from "@proto/query";
import { useCallback, useMemo, useState } from "preact/hooks";

import { useCall } from "../../api/call.ts";
import { periodFor, type RunInfo } from "../../api/run_info.ts";
import { RampKey } from "../../charts/keys.tsx";
import { zoomTo } from "../../charts/settings.ts";
import * as format from "../../format.ts";
import { ramp } from "../../plot/colours.ts";
import { type Canvas, fillCell, Frame, X_AXIS_PX } from "../../plot/frame.tsx";
import { cellsOf, edgeOf, type Span } from "../../plot/span.ts";
import { cellTicks, CHARACTER_PX } from "../../plot/ticks.ts";
import { Facts, Outline, Tooltip } from "../../plot/tooltip.tsx";
import { change, useRoute } from "../../state/route.ts";
import { Segmented, Select } from "../../ui/controls.tsx";
import { ErrorNotice, Loading } from "../../ui/notices.tsx";
import { Measured, Panel } from "../../ui/panel.tsx";
import { type Colouring, colouringOf, type LayerRow, layerRows, type Measure, MEASURES } from "./layer_rows.ts";
import type { Scope } from "./scope.ts";
import { indexAt, stepSpan } from "./steps.ts";
import { describe, PROBE } from "./summary.ts";

const MOST_ROWS = 1000;
const MOST_CELLS = 16_000;
const MOST_COLUMNS = 240;
const OVERALL_PERIOD_MS = 30_000;
const LABEL_PX = 15;
const THINNEST_FAULT_PX = 5;

/** Stripes of a colour that no ramp has. */
function hatching({ context, palette }: Canvas): CanvasPattern | string {
  const tile = new OffscreenCanvas(6, 6).getContext("2d");
  if (!tile) return palette.fault;
  tile.fillStyle = palette.fault;
  tile.fillRect(0, 0, 6, 6);
  tile.strokeStyle = "#fff";
  tile.stroke(new Path2D("M-1 1 1-1M0 6 6 0M5 7 7 5"));
  return context.createPattern(tile.canvas, "repeat") ?? palette.fault;
}

function paintRows(canvas: Canvas, rows: LayerRow[], span: Span, colouring: Colouring): void {
  const { context, width, height, palette } = canvas;
  const colour = ramp(colouring.ramp, palette.dark);
  const rowPx = height / rows.length;
  const gap = rowPx >= 10 ? 1 : 0;
  rows.forEach((row, i) => {
    for (const { left, right, item } of row.cells) {
      if (Number.isNaN(item.value)) continue;
      context.fillStyle = colour(colouring.level(item.value, row));
      fillCell(context, left * width, i * rowPx, right * width, (i + 1) * rowPx - gap);
    }
  });
  // Last, on just the steps that had them, and never too small to see.
  context.fillStyle = hatching(canvas);
  rows.forEach((row, i) => {
    for (const { left, item } of row.cells.filter((cell) => cell.item.nonFinite)) {
      const start = Math.min(left * width, width - THINNEST_FAULT_PX);
      const end = Math.max(Math.min(edgeOf(item.lastStep + 1n, span), 1) * width, start + THINNEST_FAULT_PX);
      fillCell(context, start, i * rowPx, end, i * rowPx + Math.max(rowPx - gap, THINNEST_FAULT_PX));
    }
  });
}

interface MapProps {
  rows: LayerRow[];
  span: Span;
  whole?: Span;
  measure: Measure;
  colouring: Colouring;
  selected: string;
  width: number;
}

function Cells({ rows, span, whole, measure, colouring, selected, width }: MapProps) {
  const rowPx = Math.max(Math.min(Math.floor(560 / rows.length), 24), rows.length > 280 ? 1 : 2);
  const xTicks = useCallback((px: number) => cellTicks(span, px), [span]);
  const yTicks = useCallback(() => {
    const characters = Math.floor(Math.min(width * 0.33, 300) / CHARACTER_PX);
    const stride = Math.ceil(LABEL_PX / rowPx);
    return rows
      .flatMap(({ name }, i) =>
        i % stride ? [] : { at: 1 - (i + 0.5) / rows.length, label: format.shorten(name, characters) },
      )
      .reverse();
  }, [rows, rowPx, width]);
  const paint = useCallback((canvas: Canvas) => paintRows(canvas, rows, span, colouring), [rows, span, colouring]);

  const [pointed, setPointed] = useState<{ row: number; x: number } | undefined>(undefined);
  const row = pointed && rows[pointed.row];
  const index = row ? indexAt(row.cells, pointed.x) : -1;
  const cell = row?.cells[index];
  const within = (i: number) => Math.max(0, Math.min(i, rows.length - 1));
  const nudge = (right: number, up: number) => {
    const next = row?.cells[index + right] ?? cell;
    setPointed({ row: within((pointed?.row ?? 0) - up), x: next ? (next.left + next.right) / 2 : 0 });
  };
  const band = (i: number) => ({ top: i / rows.length, bottom: (i + 1) / rows.length });
  const chosen = rows.findIndex(({ name }) => name === selected);
  return (
    <Frame
      {...{ width, xTicks, yTicks, paint }}
      label={`${MEASURES[measure].text} of ${format.count(rows.length, "tensor")} by step`}
      height={rows.length * rowPx + X_AXIS_PX + 8}
      cursor={pointed?.x}
      onPoint={(spot) => setPointed(spot && { row: within(Math.floor((1 - spot.y) * rows.length)), x: spot.x })}
      onNudge={nudge}
      onPick={() => row && change({ tensor: row.name })}
      onZoom={(from, to) => zoomTo(cellsOf(span, from, to), whole)}
      onReset={() => zoomTo(undefined)}
    >
      {chosen >= 0 && rows.length > 1 && <Outline kind="chosen" left={0} right={1} {...band(chosen)} />}
      {row && cell && (
        <>
          <Outline left={cell.left} right={cell.right} {...band(pointed.row)} />
          <Tooltip spot={{ x: pointed.x, y: 1 - (pointed.row + 0.5) / rows.length }}>
            <h4>{row.name}</h4>
            <p class="muted">{format.steps(cell.item.firstStep, cell.item.lastStep)}</p>
            <Facts
              rows={[
                [
                  MEASURES[measure].text,
                  !Number.isNaN(cell.item.value) && (
                    <strong>{(measure === "zeros" ? format.percent : format.number)(cell.item.value)}</strong>
                  ),
                ],
                [
                  "Of the usual",
                  measure !== "zeros" &&
                    cell.item.value / row.usual > 0 &&
                    `×${format.number(cell.item.value / row.usual, 2)}`,
                ],
                ...(cell.item.summary ? describe(cell.item.summary) : []),
                ["Probed", !cell.item.summary && cell.item.nonFinite && "NaN or Inf"],
              ]}
            />
          </Tooltip>
        </>
      )}
    </Frame>
  );
}

interface Props {
  info: RunInfo;
  scope: Scope;
  names: string[];
  /** The names that have probes. */
  probed: ReadonlySet<string>;
  selected: string;
}

export function LayerMap({ info, scope, names, probed, selected }: Props) {
  const route = useRoute();
  const measure = route.choice("measure", ["max", "std", "zeros"]);
  const relative = !route.flag("absolute");
  const shown = useMemo(() => names.slice(0, MOST_ROWS), [names]);
  const request = {
    run: info.run.name,
    names: shown.flatMap((name) => (probed.has(name) ? [name, name + PROBE] : name)),
    buckets: Math.min(Math.floor(MOST_CELLS / shown.length), MOST_COLUMNS, Math.ceil(innerWidth / 4)),
  };
  const { getTensorCharts } = QueryService.method;
  const { data, error, pending } = useCall(
    getTensorCharts,
    { ...request, selection: scope.selection },
    2 * periodFor(info),
  );
  const overall = useCall(getTensorCharts, scope.zoom && { ...request, selection: scope.source }, OVERALL_PERIOD_MS);
  const baseline = overall.data ?? data;
  const span = useMemo(() => stepSpan(data?.charts.map((chart) => chart.buckets) ?? [], scope.zoom), [data, scope]);
  const rows = useMemo(
    () => layerRows(shown, data?.charts ?? [], baseline?.charts ?? [], measure, span),
    [shown, data, baseline, measure, span],
  );
  const colouring = useMemo(() => colouringOf(rows, measure, relative), [rows, measure, relative]);

  const controls = (
    <>
      <Select
        label="Measure"
        value={measure}
        options={Object.entries(MEASURES).map(([value, { text }]): [string, string] => [value, text])}
        onChange={(value) => change({ measure: value !== "max" && value })}
      />
      {measure !== "zeros" && (
        <Segmented
          label="Colours"
          value={relative ? "relative" : "absolute"}
          options={{ relative: "Against its usual", absolute: "Absolute" }}
          onChange={(value) => change({ absolute: value === "absolute" })}
        />
      )}
    </>
  );
  const note = names.length > shown.length && `The first ${format.integer(MOST_ROWS)} tensors; filter to see others`;
  return (
    <Panel title="Layers by step" stale={pending || overall.pending} note={note} controls={controls}>
      <ErrorNotice error={error} />
      {!data ? (
        !error && <Loading />
      ) : (
        <Measured>
          {(width) => <Cells {...{ rows, span, measure, colouring, selected, width }} whole={scope.whole} />}
        </Measured>
      )}
      <div class="key">
        <span class="key-lead hint">Click a row for its histogram. Drag to zoom.</span>
        <RampKey kind={colouring.ramp} low={colouring.low} high={colouring.high} />
        <span class="key-item">
          <span class="fault-key" />
          NaN or Inf
        </span>
      </div>
    </Panel>
  );
}
