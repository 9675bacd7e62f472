import { useMemo } from "preact/hooks";

import { type RunInfo, useRunInfo } from "../../api/run_info.ts";
import { ChartBoard } from "../../charts/board.tsx";
import { Swatch } from "../../charts/keys.tsx";
import { configKeys, differs, readConfig } from "../../config.ts";
import * as format from "../../format.ts";
import { link, useRoute } from "../../state/route.ts";
import { Toggle } from "../../ui/controls.tsx";
import { Empty, ErrorNotice, Loading, Notice } from "../../ui/notices.tsx";
import { Panel } from "../../ui/panel.tsx";
import { HealthBadge, ProgressText, RunName, StateBadge } from "../../ui/status.tsx";
import { type Column, Name, Table } from "../../ui/table.tsx";
import { useTitle } from "../../ui/title.ts";

/** As many as there are colours times dashes. */
export const MOST_COMPARED = 32;
const MOST_KEYS = 200;

/** A row for each run and a column for each key in which they differ. */
function Differences({ runs }: { runs: RunInfo[] }) {
  const everyKey = useRoute().flag("all");
  const rows = useMemo(
    () => runs.map((info, place) => ({ ...info, place, config: readConfig(info.run.configJson) })),
    [runs],
  );
  const configs = rows.map((row) => row.config);
  const keys = configKeys(configs);
  const differing = keys.filter((key) => differs(configs, key));
  const shown = (everyKey ? [...new Set([...differing, ...keys])] : differing).slice(0, MOST_KEYS);

  const columns: Column<(typeof rows)[number]>[] = [
    {
      title: "Run",
      cell: ({ run, place }) => (
        <span class="run-cell">
          <Swatch style={place} />
          <a href={link("charts", { run: run.name })}>
            <RunName name={run.name} />
          </a>
        </span>
      ),
    },
    ...shown.map((key) => ({
      title: <Name text={key} />,
      cell: ({ config }: (typeof rows)[number]) => {
        const value = config.get(key);
        const kind = value === undefined ? "absent" : value === configs[0]?.get(key) ? "" : "changed";
        return <Name text={value} kind={`setting ${kind}`} />;
      },
    })),
    { title: "", kind: "rest", cell: () => null },
    { title: "State", cell: ({ run }) => <StateBadge state={run.state} /> },
    { title: "Health", cell: ({ run, health }) => <HealthBadge health={health} state={run.state} /> },
    {
      title: "Progress",
      cell: ({ run, progress, config }) => <ProgressText progress={progress} state={run.state} config={config} />,
    },
  ];
  const same = keys.length - differing.length;
  const summary =
    differing.length === 0
      ? "The configs are the same"
      : `${differing.length} of ${format.count(keys.length, "key")}, marked where unlike the first run`;
  return (
    <Panel
      title="Config differences"
      note={summary + (shown.length === MOST_KEYS ? `; the first ${MOST_KEYS} are shown` : "")}
      controls={same > 0 && <Toggle parameter="all">Show all keys</Toggle>}
    >
      <Table label="Compared runs" rows={rows} columns={columns} keyOf={({ run }) => run.id} />
    </Panel>
  );
}

export function ComparePage() {
  useTitle("Compare");
  const route = useRoute();
  const names = route.list("run").slice(0, MOST_COMPARED);
  const { data: runs, error, pending } = useRunInfo(names, route.text("x") === "epoch");
  const picker = link("runs", { select: names });
  if (names.length === 0) {
    return (
      <Empty title="Nothing to compare">
        <a href={picker}>Select some runs</a>
      </Empty>
    );
  }
  if (!runs) return error ? <ErrorNotice error={error} /> : <Loading />;
  const missing = pending ? [] : names.filter((name) => !runs.some(({ run }) => run.name === name));
  return (
    <>
      <div class="page-heading">
        <h1>Compare</h1>
        <span class="muted">{format.count(runs.length, "run")}</span>
        <a class="button push" href={picker}>
          Choose runs
        </a>
      </div>
      <ErrorNotice error={error} />
      {missing.length > 0 && <Notice tone="warning">There is no run named {missing.join(", or ")}.</Notice>}
      {route.list("run").length > MOST_COMPARED && (
        <Notice tone="warning">Only the first {MOST_COMPARED} runs are compared.</Notice>
      )}
      <Differences runs={runs} />
      <ChartBoard runs={runs} />
    </>
  );
}
