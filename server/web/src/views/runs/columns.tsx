// The columns of the table of runs.

import type { Chart } from "@proto/query";

import { configKeys, differs, sortKey } from "../../config.ts";
import * as format from "../../format.ts";
import { linearScale } from "../../plot/value_scale.ts";
import { link, type Route, toggle } from "../../state/route.ts";
import { HealthBadge, ProgressText, RunName, StateBadge, stateName, Tags } from "../../ui/status.tsx";
import type { Column } from "../../ui/table.tsx";
import { latestValue, type Listed } from "./listing.ts";

const DEFAULT_VALUES = 3;
const DEFAULT_KEYS = 3;

/** Series and config keys that the table has, or could have, columns for. */
export interface Choice {
  values: string[];
  keys: string[];
}

/** The most widespread first. Times say little about a run, so they come last. */
export function candidates(listing: Listed[]): Choice {
  const names = listing.flatMap(({ overview }) => overview?.latestValues.map((latest) => latest.name) ?? []);
  const weight = ([name, uses]: [string, string[]]) => (name.includes("time") ? 0 : uses.length);
  const values = [...Map.groupBy(names, (name) => name)].sort((a, b) => weight(b) - weight(a)).map(([name]) => name);
  return { values, keys: configKeys(listing.map((listed) => listed.config)) };
}

/** Those of the address; or else the usual series, and the config keys in which the runs that have them differ. */
export function chosen(route: Route, listing: Listed[], offered: Choice): Choice {
  if (route.flag("columns")) return { values: route.list("value"), keys: route.list("key") };
  const varies = (key: string) =>
    differs(
      listing.flatMap(({ config }) => (config.has(key) ? [config] : [])),
      key,
    );
  const keys: string[] = [];
  for (const key of offered.keys) {
    if (keys.length < DEFAULT_KEYS && (listing.length === 1 || varies(key))) keys.push(key);
  }
  return { values: offered.values.slice(0, DEFAULT_VALUES), keys };
}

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

function valueColumn(name: string, trends?: Chart[]): Column<Listed> {
  return {
    title: name,
    kind: "number",
    sort: { id: `value:${name}`, by: (listed) => latestValue(listed, name) },
    cell: (listed) => {
      const value = latestValue(listed, name);
      if (value === undefined) return <span class="absent">–</span>;
      return (
        <span class="trend">
          {trends && <Sparkline chart={trends.find((chart) => chart.run === listed.run.name && chart.name === name)} />}
          <span class={Number.isFinite(value) ? "" : "bad"}>{format.number(value)}</span>
        </span>
      );
    },
  };
}

function keyColumn(key: string): Column<Listed> {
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

export function selectionColumn(selected: string[], header: Column<Listed>["title"]): Column<Listed> {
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
export function columnsFor({ values, keys }: Choice, trends: Chart[]): Column<Listed>[] {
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
