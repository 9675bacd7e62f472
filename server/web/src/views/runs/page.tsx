import { QueryService } from "@proto/query";
import { RunState } from "@proto/run";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";

import { useCall } from "../../api/call.ts";
import { IDLE_MS } from "../../api/poll.ts";
import * as format from "../../format.ts";
import { runMatcher } from "../../search.ts";
import { change, link, useRoute } from "../../state/route.ts";
import { Search, Select } from "../../ui/controls.tsx";
import { Empty, ErrorNotice, Loading } from "../../ui/notices.tsx";
import { sorted } from "../../ui/sorting.ts";
import { stateId, stateName } from "../../ui/status.tsx";
import { Table } from "../../ui/table.tsx";
import { useTitle } from "../../ui/title.ts";
import { MOST_COMPARED } from "../compare/page.tsx";
import { candidates, chosen } from "./column_choice.ts";
import { ColumnPicker } from "./column_picker.tsx";
import { columnsFor, selectionColumn } from "./columns.tsx";
import { FirstRun } from "./first_run.tsx";
import { useListing } from "./listing.ts";

const STATES = [RunState.RUNNING, RunState.FINISHED, RunState.FAILED, RunState.STOPPED, RunState.LOST];
const MOST_TRENDS = 100;
const TREND_BUCKETS = 48;

function Compare({ selected }: { selected: string[] }) {
  if (selected.length < 2) return <span class="muted push hint">Select runs to compare them</span>;
  return (
    <a class="button primary push" href={link("compare", { run: selected })}>
      Compare {selected.length} runs
    </a>
  );
}

export function RunsPage() {
  useTitle("Runs");
  const route = useRoute();
  const [wanted, setWanted] = useState<string[]>([]);
  const { data: listing, error } = useListing(wanted);
  const [query, state] = [route.text("q"), route.text("state")];
  const rows = useMemo(() => {
    const matches = runMatcher(query);
    return (listing ?? []).filter(
      ({ run, config }) => (!state || stateId(run.state) === state) && matches(run, config),
    );
  }, [listing, query, state]);
  const offered = useMemo(() => candidates(rows), [rows]);
  const choice = useMemo(() => chosen(route, rows, offered), [route, rows, offered]);
  // The default columns depend on what the runs hold, and a run may hold one beyond its first few names.
  useLayoutEffect(() => setWanted(choice.values), [choice]);

  const leading = sorted(rows, columnsFor(choice, []), route).map(({ run }) => run.name);
  const trendRequest = {
    runs: leading.slice(0, MOST_TRENDS).sort(),
    names: choice.values.slice(0, 1),
    buckets: TREND_BUCKETS,
  };
  const trends = useCall(QueryService.method.getCharts, choice.values.length > 0 ? trendRequest : undefined, IDLE_MS);

  if (!listing) return error ? <ErrorNotice error={error} /> : <Loading />;
  if (listing.length === 0) return <FirstRun />;

  const selected = route.list("select");
  const selectAll = (
    <input
      type="checkbox"
      aria-label={selected.length > 0 ? "Clear the selection" : "Select the runs shown"}
      checked={selected.length > 0}
      indeterminate={selected.length > 0 && leading.some((name) => !selected.includes(name))}
      onChange={() => change({ select: selected.length > 0 ? [] : leading.slice(0, MOST_COMPARED) })}
    />
  );
  const inState = (each: RunState) => listing.filter(({ run }) => run.state === each).length;
  const states = STATES.map((each) => [stateId(each), `${stateName(each)} (${inState(each)})`] as const);
  return (
    <>
      <div class="page-heading">
        <h1>Runs</h1>
        <span class="muted">
          {rows.length < listing.length && `${format.integer(rows.length)} of `}
          {format.count(listing.length, "run")}
          {inState(RunState.RUNNING) > 0 && `, ${format.integer(inState(RunState.RUNNING))} running`}
        </span>
      </div>
      <div class="toolbar sticky">
        <Search label="Search names, tags, config" />
        <Select
          label="State"
          value={state}
          options={{ "": "Any state", ...Object.fromEntries(states) }}
          onChange={(value) => change({ state: value })}
        />
        <ColumnPicker offered={offered} chosen={choice} />
        <Compare selected={selected} />
      </div>
      <ErrorNotice error={error} />
      {rows.length === 0 ? (
        <Empty title="No run matches" />
      ) : (
        <div class="panel">
          <Table
            label="Runs"
            rows={rows}
            columns={[selectionColumn(selected, selectAll), ...columnsFor(choice, trends.data?.charts ?? [])]}
            keyOf={({ run }) => run.id}
            classOf={({ run }) => (selected.includes(run.name) ? "selected" : "")}
          />
        </div>
      )}
    </>
  );
}
