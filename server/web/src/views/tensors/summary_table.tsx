import { QueryService, type TensorStats } from "@proto/query";
import type { TensorSummary } from "@proto/tensor";

import { useCall } from "../../api/call.ts";
import { periodFor, type RunInfo } from "../../api/run_info.ts";
import * as format from "../../format.ts";
import { clamp, INT64, spanOf } from "../../plot/span.ts";
import { change, useRoute } from "../../state/route.ts";
import { IntegerField, Segmented } from "../../ui/controls.tsx";
import { ErrorNotice, Loading } from "../../ui/notices.tsx";
import { Panel } from "../../ui/panel.tsx";
import { type Column, Table } from "../../ui/table.tsx";
import type { Scope } from "./scope.ts";
import { dtypeName, infCount, roleName, zeroShare } from "./summary.ts";

function measured(
  title: string,
  of: (summary: TensorSummary) => number,
  text: (value: number) => string = format.number,
): Column<TensorStats> {
  return {
    title,
    kind: "number",
    sort: { id: title.toLowerCase(), by: ({ summary }) => summary && of(summary) },
    cell: ({ summary }) => (summary && !Number.isNaN(of(summary)) ? text(of(summary)) : <span class="absent">–</span>),
  };
}

function faults(title: string, of: (summary: TensorSummary) => bigint): Column<TensorStats> {
  return {
    ...measured(title, (summary) => Number(of(summary))),
    cell: ({ summary }) =>
      summary && <span class={of(summary) > 0n ? "bad" : "absent"}>{format.integer(of(summary))}</span>,
  };
}

const COLUMNS: Column<TensorStats>[] = [
  {
    title: "Tensor",
    kind: "wide",
    sort: { id: "name", by: ({ name }) => name },
    cell: ({ name }) => (
      <button type="button" class="link name" title={name} onClick={() => change({ tensor: name })}>
        {name}
      </button>
    ),
  },
  measured("Mean", (summary) => summary.mean),
  measured("Std", (summary) => summary.std),
  measured("Min", (summary) => summary.min),
  measured("Max", (summary) => summary.max),
  measured("Zeros", zeroShare, format.percent),
  faults("NaN", (summary) => summary.nanCount),
  faults("Inf", infCount),
  measured("Values", (summary) => Number(summary.count), format.integer),
  {
    title: "Role",
    sort: { id: "role", by: ({ role }) => role },
    cell: ({ role }) => <span class="muted">{roleName(role)}</span>,
  },
  { title: "Dtype", cell: ({ dtype }) => <span class="muted">{dtypeName(dtype)}</span> },
  { title: "Shape", cell: ({ shape }) => <span class="muted">{format.shape(shape)}</span> },
];

interface Props {
  info: RunInfo;
  scope: Scope;
  /** Of all steps. */
  all: TensorStats[];
  names: string[];
  selected: string;
}

export function SummaryTable({ info, scope, all, names, selected }: Props) {
  const route = useRoute();
  const over = route.choice("over", ["all", "epoch", "step"]);
  const wanted = new Set(names);
  const lastStep = spanOf(all.flatMap((tensor) => (wanted.has(tensor.name) ? tensor.lastStep : [])))?.high;
  const latest = over === "epoch" ? info.progress?.lastEpoch : lastStep;
  const at = clamp(route.integer("at") ?? latest ?? 0n, INT64);
  const { source } = scope;
  const selection = {
    all: scope.selection,
    epoch: { ...source, epoch: at },
    step: { ...source, firstStep: at, lastStep: at },
  }[over];
  const narrowed = over !== "all" || scope.zoom !== undefined || source.rank !== undefined;
  const { data, error, pending } = useCall(
    QueryService.method.getTensorStats,
    narrowed ? { run: info.run.name, selection } : undefined,
    2 * periodFor(info),
  );
  const rows = (narrowed ? data?.tensors : all)?.filter(({ name }) => wanted.has(name));

  const controls = (
    <>
      <Segmented
        label="Summarise over"
        value={over}
        options={{ all: scope.zoom ? "These steps" : "All steps", epoch: "Epoch", step: "Step" }}
        disabled={info.progress?.lastEpoch === undefined && "epoch"}
        onChange={(value) => change({ over: value !== "all" && value, at: undefined })}
      />
      {over !== "all" && <IntegerField parameter="at" label={`Which ${over}`} placeholder={`${latest ?? 0n}`} />}
    </>
  );
  const note =
    over === "all"
      ? scope.zoom && format.steps(scope.zoom.low, scope.zoom.high)
      : `${format.words(over)} ${format.integer(at)}`;
  return (
    <Panel title="Summaries" stale={pending} note={note} controls={controls}>
      <ErrorNotice error={error} />
      {!rows && !error && <Loading />}
      {rows?.length === 0 && (
        <p class="blank">No tensor was recorded there. Jobs often record them only every so many steps.</p>
      )}
      {rows && rows.length > 0 && (
        <Table
          label="Tensor summaries"
          rows={rows}
          columns={COLUMNS}
          keyOf={({ name }) => name}
          classOf={({ name }) => (name === selected ? "selected" : "")}
        />
      )}
    </Panel>
  );
}
