// The columns of the table of runs.

import type { Chart } from "@proto/query";

import { sortKey } from "../../config.ts";
import * as format from "../../format.ts";
import { linearScale } from "../../plot/value_scale.ts";
import { link, toggle } from "../../state/route.ts";
import { HealthBadge, ProgressText, RunName, StateBadge, stateName, Tags } from "../../ui/status.tsx";
import type { Column } from "../../ui/table.tsx";
import type { Choice } from "./column_choice.ts";
import { latestValue, type RunRow } from "./listing.ts";

function Sparkline({ chart }: { chart?: Chart }) {
  const finite = chart?.means.filter(Number.isFinite) ?? [];
  const scale = linearScale(Math.min(...finite), Math.max(...finite));
  const points = finite.map((mean, i) => `${(64 * i) / (finite.length - 1)},${18 * (1 - scale.place(mean))}`);
  return (
    <svg class="sparkline" viewBox="0 0 64 18" aria-hidden="true">
      {finite.length > 1 && <polyline points={points.join(" ")} />}
    </svg>
  );
}

function valueColumn(name: string, trends?: Chart[]): Column<RunRow> {
  return {
    title: name,
    kind: "number",
    sort: { id: `value:${name}`, by: (row) => latestValue(row, name) },
    cell: (row) => {
      const value = latestValue(row, name);
      if (value === undefined) return <span class="absent">–</span>;
      return (
        <span class="trend">
          {trends && <Sparkline chart={trends.find((chart) => chart.run === row.run.name && chart.name === name)} />}
          <span class={Number.isFinite(value) ? "" : "bad"}>{format.number(value)}</span>
        </span>
      );
    },
  };
}

function keyColumn(key: string): Column<RunRow> {
  return {
    title: key,
    kind: "number",
    sort: { id: `key:${key}`, by: ({ config }) => sortKey(config.get(key)) },
    cell: ({ config }) => (
      <span class={config.has(key) ? "name short" : "absent"} title={config.get(key)}>
        {config.get(key) ?? "–"}
      </span>
    ),
  };
}

export function selectionColumn(selected: string[], header: Column<RunRow>["title"]): Column<RunRow> {
  return {
    title: header,
    kind: "tight",
    cell: ({ run: { name } }) => (
      <input
        type="checkbox"
        aria-label={`Select ${name}`}
        checked={selected.includes(name)}
        onChange={() => toggle("select", name)}
      />
    ),
  };
}

/** `trends` are drawn in the first column of values. */
export function columnsFor({ values, keys }: Choice, trends: Chart[]): Column<RunRow>[] {
  return [
    {
      title: "Run",
      kind: "wide",
      sort: { id: "name", by: ({ run }) => run.name },
      cell: ({ run }) => (
        <span class="run-cell">
          <a href={link("charts", { run: run.name })}>
            <RunName name={run.name} />
          </a>
          <Tags tags={run.tags.slice(0, 3)} />
        </span>
      ),
    },
    {
      title: "State",
      sort: { id: "state", by: ({ run }) => stateName(run.state) },
      cell: ({ run }) => <StateBadge state={run.state} />,
    },
    {
      title: "Health",
      sort: { id: "health", by: ({ health }) => health && -health.health },
      cell: ({ run, health }) => <HealthBadge health={health} state={run.state} />,
    },
    {
      title: "Progress",
      sort: { id: "progress", by: ({ overview }) => overview?.progress?.lastStep },
      cell: ({ run, overview, config }) =>
        overview && <ProgressText progress={overview.progress} state={run.state} config={config} />,
    },
    ...values.map((name, i) => valueColumn(name, i === 0 ? trends : undefined)),
    ...keys.map(keyColumn),
    {
      title: "Updated",
      kind: "number",
      sort: { id: "updated", by: ({ run }) => -run.updatedTimeMs },
      cell: ({ run }) => (
        <span class="muted" title={format.time(run.updatedTimeMs)}>
          {format.ago(run.updatedTimeMs)}
        </span>
      ),
    },
  ];
}
