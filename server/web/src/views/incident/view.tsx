// `outfeed why` as a page, with the alerts and the tensors that the server has kept.

import { type GetWhyResponse, type RawTensor, WatchdogService } from "@proto/watchdog";

import { useCall } from "../../api/call.ts";
import { IDLE_MS } from "../../api/poll.ts";
import { periodFor, type RunInfo } from "../../api/run_info.ts";
import * as format from "../../format.ts";
import { Icon } from "../../ui/icon.tsx";
import { ErrorNotice, Loading } from "../../ui/notices.tsx";
import { Panel } from "../../ui/panel.tsx";
import { type Column, Name, Table } from "../../ui/table.tsx";
import { dtypeName } from "../tensors/summary.ts";
import { Alerts } from "./alerts.tsx";
import { CauseDetails } from "./cause.tsx";
import { Download } from "./download.tsx";
import { Origin } from "./origin.tsx";
import { outcomeOf } from "./outcome.ts";

function KeptTensors({ run }: { run: string }) {
  const { data, error } = useCall(WatchdogService.method.listRawTensors, { run }, IDLE_MS);
  const columns: Column<RawTensor>[] = [
    {
      title: "Tensor",
      kind: "wide",
      cell: ({ name, offending }) => (
        <span class="run-cell">
          <Name text={name} />
          {offending && <span class="badge danger">Non-finite</span>}
        </span>
      ),
    },
    { title: "Dtype", cell: ({ dtype }) => <span class="muted">{dtypeName(dtype)}</span> },
    { title: "Shape", cell: ({ shape }) => <span class="muted">{format.shape(shape)}</span> },
    { title: "Step", kind: "number", cell: ({ step }) => format.integer(step) },
    { title: "Rank", kind: "number", cell: ({ rank }) => rank },
    { title: "Size", kind: "number", cell: ({ sizeBytes }) => format.bytes(sizeBytes) },
    {
      title: "",
      kind: "number",
      cell: ({ id }) => (
        <Download run={run} id={id}>
          .npy
        </Download>
      ),
    },
  ];
  if (!data?.tensors.length) return <ErrorNotice error={error} />;
  return (
    <Panel title="Kept tensors" note="Whole, as the job sent them">
      <Table label="Kept tensors" rows={data.tensors} columns={columns} keyOf={({ id }) => id} page={5} />
    </Panel>
  );
}

function Outcome({ info, why }: { info: RunInfo; why: GetWhyResponse }) {
  const { tone, headline, detail } = outcomeOf(info, why.attemptId, why.cause);
  return (
    <section class={`panel verdict ${tone}`} aria-label="What went wrong">
      <Icon name={tone ? "alert" : "check"} />
      <div>
        <h2>{headline}</h2>
        {detail && <p class="wrap">{detail}</p>}
        {why.cause ? (
          <CauseDetails cause={why.cause} />
        ) : (
          <p class="muted">{why.incident.length > 0 ? "Its cause is not known." : why.message}</p>
        )}
      </div>
    </section>
  );
}

export function IncidentView({ info }: { info: RunInfo }) {
  const { run, alerts, attemptId } = info;
  const { data: why, error } = useCall(WatchdogService.method.getWhy, { run: run.name, attemptId }, periodFor(info));
  if (!why && !error) return <Loading />;
  return (
    <div class="stack spaced">
      <ErrorNotice error={error} />
      {why && (why.origin ? <Origin info={info} why={why} origin={why.origin} /> : <Outcome info={info} why={why} />)}
      {alerts.length > 0 && <Alerts info={info} openLatest={!why?.origin && !why?.cause} />}
      <KeptTensors run={run.name} />
    </div>
  );
}
