// `outfeed why` as a page, with the alerts and the tensors that the server has kept.

import { RunState } from "@proto/run";
import { type GetWhyResponse, type RawTensor, WatchdogService } from "@proto/watchdog";

import { useCall } from "../../api/call.ts";
import { IDLE_MS } from "../../api/poll.ts";
import { periodFor, type RunFacts } from "../../api/run_facts.ts";
import * as format from "../../format.ts";

import { Icon } from "../../ui/icon.tsx";
import { ErrorNotice, Loading } from "../../ui/notices.tsx";
import { Panel } from "../../ui/panel.tsx";
import { type Column, Table } from "../../ui/table.tsx";
import { dtypeName } from "../tensors/summary.ts";
import { Alerts } from "./alerts.tsx";
import { Download } from "./download.tsx";
import { Origin } from "./origin.tsx";

function KeptTensors({ run }: { run: string }) {
  const { data, error } = useCall(WatchdogService.method.listRawTensors, { run }, IDLE_MS);
  const columns: Column<RawTensor>[] = [
    {
      title: "Tensor",
      kind: "wide",
      cell: ({ name, offending }) => (
        <span class="run-cell">
          <span class="name" title={name}>
            {name}
          </span>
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

/** With no NaN to explain: how the attempt ended, or else what is amiss, or else that nothing is. */
function Outcome({ facts: { details, alerts }, why }: { facts: RunFacts; why: GetWhyResponse }) {
  const attempt = details.attempts.find(({ id }) => id === why.attemptId);
  const culprits = attempt?.ranks.filter(({ state }) => state === attempt.state) ?? [];
  const own = alerts.filter(({ attemptId }) => attemptId === why.attemptId || attemptId === "");
  const open = own.findLast((alert) => alert.resolvedTimeMs === 0n);
  const who = `${culprits.length > 1 ? `${format.integer(culprits.length)} ranks, from rank` : "rank"} ${culprits[0]?.rank ?? 0}`;

  const calm = own.length > 0 ? "Every alert is over" : "Nothing has gone wrong";
  let [tone, headline, detail] = ["", details.attempts.length > 1 ? `${calm} in this attempt` : calm, ""];
  if (attempt?.state === RunState.FAILED) {
    const alone = culprits.length === 1 && culprits[0]?.rank === attempt.failedRank;
    const where = `${alone ? "" : "first "}on rank ${attempt.failedRank ?? 0}`;
    [tone, headline, detail] = ["danger", `The job failed ${where}`, attempt.failure];
  } else if (attempt?.state === RunState.LOST) {
    const since = `Last heard at ${format.time(culprits[0]?.lastSeenTimeMs ?? 0n)}. It was killed, or cannot reach the server.`;
    [tone, headline, detail] = ["danger", `The job went silent on ${who}`, since];
  } else if (open) {
    [tone, headline] = ["warning", open.message];
  }
  return (
    <section class={`panel verdict ${tone}`} aria-label="What went wrong">
      <Icon name={tone ? "alert" : "check"} />
      <div>
        <h2>{headline}</h2>
        {detail && <p class="wrap">{detail}</p>}
        <p class="muted">{why.message}</p>
      </div>
    </section>
  );
}

export function IncidentView({ facts }: { facts: RunFacts }) {
  const { run, alerts, attemptId } = facts;
  const { data: why, error } = useCall(WatchdogService.method.getWhy, { run: run.name, attemptId }, periodFor(facts));
  if (!why && !error) return <Loading />;
  return (
    <div class="stack spaced">
      <ErrorNotice error={error} />
      {why &&
        (why.origin ? <Origin facts={facts} why={why} origin={why.origin} /> : <Outcome facts={facts} why={why} />)}
      {alerts.length > 0 && <Alerts facts={facts} openLatest={!why?.origin} />}
      <KeptTensors run={run.name} />
    </div>
  );
}
