// The charts of one run or of several, with their controls.

import { useMemo } from "preact/hooks";

import { ranksOf, type RunInfo } from "../api/run_info.ts";
import * as format from "../format.ts";
import { matcher } from "../search.ts";
import { change, useRoute } from "../state/route.ts";
import { Search, Segmented, Toggle, ZoomChip } from "../ui/controls.tsx";
import { Empty, Snippet } from "../ui/notices.tsx";
import { ChartGrid } from "./grid.tsx";
import { MarksKey, Swatch } from "./keys.tsx";
import { Legend } from "./legend.tsx";
import { type ChartSettings, readSettings, zoomTo } from "./settings.ts";
import { describeSpan } from "./timeline.ts";

const MOST_RANKS_IN_KEY = 16;

function Toolbar({ runs, settings }: { runs: RunInfo[]; settings: ChartSettings }) {
  const hasEpochs = runs.some((info) => info.progress?.lastEpoch !== undefined);
  const hasRanks = runs.some((info) => ranksOf(info) > 1);
  return (
    <div class="toolbar sticky">
      <Search label="Filter charts" also={{ chart: undefined }} />
      <Segmented
        label="X axis"
        value={settings.axis}
        options={{ step: "Step", epoch: "Epoch", time: "Time" }}
        disabled={!hasEpochs && "epoch"}
        onChange={(axis) => change({ x: axis !== "step" && axis, from: undefined, to: undefined })}
      />
      <Toggle parameter="log">Log scale</Toggle>
      <Toggle parameter="trim">Trim outliers</Toggle>
      {(hasRanks || settings.byRank) && <Toggle parameter="ranks">Split by rank</Toggle>}
      <label class="slider">
        Smoothing
        <input
          type="range"
          min={0}
          max={0.99}
          step={0.01}
          value={settings.smoothing}
          onInput={({ currentTarget: { value } }) => change({ smooth: value !== "0" && value })}
        />
        <span aria-hidden="true">{settings.smoothing.toFixed(2)}</span>
      </label>
      {settings.zoom && (
        <ZoomChip text={describeSpan(settings.axis, settings.zoom)} onClear={() => zoomTo(undefined)} />
      )}
      {runs.length > 1 && <Legend runs={runs} hidden={settings.hidden} />}
    </div>
  );
}

function RankKey({ ranks }: { ranks: number }) {
  return Array.from({ length: Math.min(ranks, MOST_RANKS_IN_KEY) }, (_, rank) => (
    <span class="key-item">
      <Swatch style={rank} />
      Rank {rank}
    </span>
  ));
}

export function ChartBoard({ runs }: { runs: RunInfo[] }) {
  const route = useRoute();
  const settings = useMemo(() => readSettings(route), [route]);
  const query = route.text("q");
  // Names are only ever added, and thousands are too many to sort into groups at each poll.
  const listed = runs.map(({ run, series }) => `${run.id} ${series.length}`).join();
  // eslint-disable-next-line hooks/exhaustive-deps
  const all = useMemo(() => [...new Set(runs.flatMap((info) => info.series.map(({ name }) => name)))], [listed]);
  const names = useMemo(() => {
    const matches = matcher(query);
    return all.filter((name) => matches(name));
  }, [all, query]);

  if (all.length === 0) {
    return (
      <Empty title="Nothing to chart yet">
        <p>Each name that the job logs gets a chart here, as soon as its first point arrives.</p>
        <Snippet code={'run.log({"loss": loss}, step=step)'} />
      </Empty>
    );
  }
  const awaitsEpochs = settings.axis === "epoch" && runs.some((info) => !info.epochs);
  const withoutEpochs = settings.axis === "epoch" ? runs.filter((info) => info.epochs?.epochs.length === 0) : [];
  return (
    <>
      <Toolbar runs={runs} settings={settings} />
      <div class="key">
        <span class={query || withoutEpochs.length > 0 ? "key-lead" : "key-lead hint"}>
          {query && `${format.integer(names.length)} of `}
          {format.count(all.length, "series", "series")}
          <span class="hint"> · Drag to zoom, double-click to reset</span>
          {withoutEpochs.length > 0 && ` · No epochs in ${withoutEpochs.map((info) => info.run.name).join(", ")}`}
        </span>
        {settings.byRank && runs.length === 1 && runs[0] && <RankKey ranks={ranksOf(runs[0])} />}
        <MarksKey />
      </div>
      {names.length === 0 && <Empty title="No series matches the filter" />}
      {!awaitsEpochs && <ChartGrid runs={runs} names={names} settings={settings} />}
    </>
  );
}
