// One tensor's histogram at each step, and beside it the one at the cursor.

import { QueryService, type TensorBucket } from "@proto/query";
import type { TensorSummary } from "@proto/tensor";
import { useCallback, useMemo, useState } from "preact/hooks";

import { useCall } from "../../api/call.ts";
import { periodFor, type RunInfo } from "../../api/run_info.ts";
import { MARKS_PX, paintMarks } from "../../charts/paint.ts";
import { pointAt } from "../../charts/line.ts";
import { RampKey } from "../../charts/keys.tsx";
import { zoomTo } from "../../charts/settings.ts";
import * as format from "../../format.ts";
import { ramp } from "../../plot/colours.ts";
import { type Canvas, fillCell, Frame, X_AXIS_PX } from "../../plot/frame.tsx";
import { cellsOf } from "../../plot/span.ts";
import { cellTicks } from "../../plot/ticks.ts";
import { Facts, Outline } from "../../plot/tooltip.tsx";
import type { ValueScale } from "../../plot/value_scale.ts";
import { change, useRoute } from "../../state/route.ts";
import { Segmented, Select } from "../../ui/controls.tsx";
import { ErrorNotice, Loading } from "../../ui/notices.tsx";
import { Measured, Panel } from "../../ui/panel.tsx";
import type { Scope } from "./scope.ts";
import { density, valueScale, wantsLog } from "./density.ts";
import { indexAt, place, type Placed, stepSpan } from "./steps.ts";
import { describe, nonFiniteCount } from "./summary.ts";

const COLUMNS = 128;
const ROWS = 64;
const HEIGHT_PX = MARKS_PX + 4 * ROWS + X_AXIS_PX;
const MOST_IN_MENU = 1000;

type Column = TensorBucket & { summary: TensorSummary; counts: Float64Array; peak: number };

function paintColumns(canvas: Canvas, columns: Placed<Column>[]): void {
  const { context, width, height, palette } = canvas;
  const colour = ramp("sequential", palette.dark);
  for (const { left, right, item } of columns) {
    item.counts.forEach((count, row) => {
      if (count <= 0) return;
      // The root keeps the thin tails in sight.
      context.fillStyle = colour(0.08 + 0.92 * Math.sqrt(count / item.peak));
      fillCell(context, left * width, (1 - (row + 1) / ROWS) * height, right * width, (1 - row / ROWS) * height);
    });
  }
  const pixels = { low: 0n, high: BigInt(Math.round(width)) };
  const buckets = columns.flatMap(({ left, right, item: { summary } }) => {
    const x = BigInt(Math.round(((left + right) / 2) * width));
    return nonFiniteCount(summary) > 0n ? pointAt(x, summary.nanCount > 0n ? NaN : Infinity) : [];
  });
  paintMarks(canvas, [{ label: "", style: 0, buckets, marks: [] }], pixels);
}

/** It shares the map's y axis. */
function Profile({ column }: { column: Column }) {
  const bars = Array.from(column.counts, (count, row) =>
    count > 0 ? `M0 ${ROWS - row}h${Math.max(count / column.peak, 0.01)}v-0.85H0Z` : "",
  );
  return (
    <svg
      class="profile"
      viewBox={`0 0 1 ${ROWS}`}
      preserveAspectRatio="none"
      aria-hidden="true"
      style={{ height: `${4 * ROWS}px`, marginTop: `${MARKS_PX}px` }}
    >
      <path d={bars.join("")} />
    </svg>
  );
}

function OverTime(props: { name: string; buckets: TensorBucket[]; scale?: ValueScale; scope: Scope }) {
  const { name, buckets, scale, scope } = props;
  const span = useMemo(() => stepSpan([buckets], scope.zoom), [buckets, scope]);
  const columns = useMemo(() => {
    const filled = buckets.flatMap(({ summary, ...bucket }): Column[] => {
      if (!summary) return [];
      const counts = scale ? density(summary, scale, ROWS) : new Float64Array();
      return [{ ...bucket, summary, counts, peak: Math.max(0, ...counts) }];
    });
    return place(filled, span);
  }, [buckets, scale, span]);
  const xTicks = useCallback((px: number) => cellTicks(span, px), [span]);
  const yTicks = useCallback((px: number) => scale?.ticks(px) ?? [], [scale]);
  const paint = useCallback((canvas: Canvas) => paintColumns(canvas, columns), [columns]);

  const [pointed, setPointed] = useState<number | undefined>(undefined);
  const index = Math.min(pointed ?? Infinity, columns.length - 1);
  const current = columns[index];
  const empty =
    columns.length === 0
      ? "No record in this range"
      : scale
        ? "No histogram: the values are all zero, or only a summary was sent"
        : "No value is finite";
  return (
    <div class="histograms">
      <Measured>
        {(width) => (
          <Frame
            {...{ width, xTicks, yTicks, paint }}
            label={`Histograms of ${name} by step`}
            height={HEIGHT_PX}
            headroom={MARKS_PX}
            grid
            cursor={current && (current.left + current.right) / 2}
            onPoint={(spot) => setPointed(spot && indexAt(columns, spot.x))}
            onNudge={(right) => setPointed(Math.max(index + right, 0))}
            onPick={() => current && change({ over: "step", at: current.item.lastStep })}
            onZoom={(from, to) => zoomTo(cellsOf(span, from, to), scope.whole)}
            onReset={() => zoomTo(undefined)}
          >
            {columns.every(({ item }) => item.peak === 0) && <p class="nothing">{empty}</p>}
            {current && pointed !== undefined && (
              <Outline left={current.left} right={current.right} top={0} bottom={1} />
            )}
          </Frame>
        )}
      </Measured>
      {current && <Profile column={current.item} />}
      {current && (
        <div class="at-cursor" role="status">
          <h3>{format.steps(current.item.firstStep, current.item.lastStep)}</h3>
          <Facts rows={[...describe(current.item.summary), ["Values", format.integer(current.item.summary.count)]]} />
        </div>
      )}
    </div>
  );
}

export function Histograms(props: { info: RunInfo; scope: Scope; names: string[]; name: string }) {
  const { info, scope, names, name } = props;
  const request = {
    run: info.run.name,
    names: [name],
    selection: scope.selection,
    buckets: COLUMNS,
    includeHistograms: true,
  };
  const { data, error, pending } = useCall(QueryService.method.getTensorCharts, request, 2 * periodFor(info));
  const buckets = useMemo(() => data?.charts[0]?.buckets ?? [], [data]);
  const summaries = useMemo(() => buckets.flatMap((bucket) => bucket.summary ?? []), [buckets]);
  const axis = useRoute().choice("values", ["", "linear", "log"]) || (wantsLog(summaries) ? "log" : "linear");
  const scale = useMemo(() => valueScale(summaries, axis === "log"), [summaries, axis]);
  const controls = (
    <>
      <Select
        label="Tensor"
        value={name}
        options={[...new Set([...names.slice(0, MOST_IN_MENU), name])]}
        onChange={(tensor) => change({ tensor })}
      />
      <Segmented
        label="Value axis"
        value={axis}
        options={{ linear: "Linear", log: "Signed log" }}
        onChange={(values) => change({ values })}
      />
    </>
  );
  return (
    <Panel title="Histograms over time" stale={pending} controls={controls}>
      <ErrorNotice error={error} />
      {data ? <OverTime {...{ name, buckets, scale, scope }} /> : !error && <Loading />}
      <div class="key">
        <span class="key-lead hint">Exact zeros are left out. Click a step for its summaries.</span>
        <RampKey kind="sequential" low="Few values" high="Most" />
      </div>
    </Panel>
  );
}
