// Where the first NaN or infinity came from.

import { QueryService } from "@proto/query";
import { type GetWhyResponse, type NonFiniteValue, Phase } from "@proto/watchdog";
import { useMemo } from "preact/hooks";

import { useCall } from "../../api/call.ts";
import { IDLE_MS } from "../../api/poll.ts";
import type { RunInfo } from "../../api/run_info.ts";
import { bucketsOf } from "../../charts/line.ts";
import { StepChart } from "../../charts/line_chart.tsx";
import { selectSteps } from "../../charts/timeline.ts";
import * as format from "../../format.ts";
import { Facts } from "../../plot/tooltip.tsx";
import { Icon } from "../../ui/icon.tsx";
import { ErrorNotice } from "../../ui/notices.tsx";
import { Panel } from "../../ui/panel.tsx";
import { type Column, Table } from "../../ui/table.tsx";
import { dtypeName, nonFiniteCount } from "../tensors/summary.ts";
import { CauseDetails } from "./cause.tsx";
import { Download } from "./download.tsx";
import { LeadUp } from "./lead_up.tsx";
import { linkAround } from "./links.ts";

const CHART_PX = 250;
const LOSS_STEPS = 200n;
/** The dtype's limit is drawn if the values came within this factor of it. */
const LIMIT_IN_SIGHT = 1e6;

const PHASES: Record<Phase, string> = {
  [Phase.UNSPECIFIED]: "",
  [Phase.FORWARD]: "Forward pass",
  [Phase.LOSS]: "Loss",
  [Phase.BACKWARD]: "Backward pass",
  [Phase.REDUCED]: "Reduced gradients",
  [Phase.UPDATE]: "Weight update",
};

function extent({ value, summary }: NonFiniteValue): string {
  if (!summary) return format.number(value);
  return `${format.number(value)} in ${format.integer(nonFiniteCount(summary))} of ${format.count(summary.count, "value")}`;
}

function Verdict({ info, why, origin }: { info: RunInfo; why: GetWhyResponse; origin: NonFiniteValue }) {
  const [headline, ...rest] = [...(why.cause ? [why.cause.summary] : []), ...why.originMessage.split("\n")];
  const isTensor = origin.phase !== Phase.LOSS;
  return (
    <section class="panel verdict danger" aria-label="What went wrong">
      <Icon name="alert" />
      <div>
        <h2>{headline}</h2>
        {why.cause && <CauseDetails cause={why.cause} />}
        {rest.map((line) => (
          <p>{line}</p>
        ))}
        <div class="toolbar">
          {why.rawTensorId && (
            <Download run={info.run.name} id={why.rawTensorId} primary>
              Download the tensor
            </Download>
          )}
          {isTensor && (
            <a class="button" href={linkAround(info, why.attemptId, origin.step, origin.name)}>
              See all layers then
            </a>
          )}
          <a class="button" href={linkAround(info, why.attemptId, origin.step)}>
            See the charts then
          </a>
        </div>
      </div>
      <Facts
        rows={[
          ["Origin", <strong>{origin.name}</strong>],
          ["Phase", PHASES[origin.phase]],
          ["Step", format.integer(origin.step)],
          ["Rank", String(origin.rank)],
          [
            "Tensor",
            isTensor &&
              [dtypeName(origin.dtype), origin.summary && format.shape(origin.shape)].filter(Boolean).join(", "),
          ],
        ]}
      />
    </section>
  );
}

function OriginChart({ why, origin }: { why: GetWhyResponse; origin: NonFiniteValue }) {
  const samples = useMemo(() => [...why.leadUp, origin], [why, origin]);
  const level = useMemo(() => {
    const near = why.dtypeLimit > 0 && why.leadUp.some(({ value }) => value * LIMIT_IN_SIGHT > why.dtypeLimit);
    return near
      ? { value: why.dtypeLimit, label: `${dtypeName(origin.dtype)} ends at ${format.number(why.dtypeLimit, 5)}` }
      : undefined;
  }, [why, origin]);
  return (
    <Panel title={origin.name} note={`Largest magnitude on rank ${origin.rank}`}>
      <LeadUp name={origin.name} samples={samples} level={level} height={CHART_PX} />
    </Panel>
  );
}

function LossChart({ run, attemptId, loss }: { run: string; attemptId: string; loss: NonFiniteValue }) {
  const { name, rank, step } = loss;
  const selection = { attemptId, rank, ...selectSteps({ low: step - LOSS_STEPS, high: step }) };
  const { data, error } = useCall(QueryService.method.getCharts, { runs: [run], names: [name], selection }, IDLE_MS);
  const buckets = useMemo(() => data?.charts.flatMap((chart) => bucketsOf(chart)), [data]);
  const log = data?.charts.every((chart) => chart.mins.every((min) => !(min <= 0))) ?? false;
  return (
    <Panel title={name} note={`On rank ${rank}`}>
      <ErrorNotice error={error} />
      {buckets && <StepChart {...{ name, buckets, log }} height={CHART_PX} />}
    </Panel>
  );
}

export function Origin({ info, why, origin }: { info: RunInfo; why: GetWhyResponse; origin: NonFiniteValue }) {
  const columns: Column<NonFiniteValue>[] = [
    { title: "Order", kind: "number", cell: (value) => <span class="muted">{why.spread.indexOf(value) + 1}</span> },
    {
      title: "Tensor",
      cell: ({ name, step }) => (
        <a class="name" title={name} href={linkAround(info, why.attemptId, step, name)}>
          {name}
        </a>
      ),
    },
    { title: "Phase", cell: ({ phase }) => PHASES[phase] },
    { title: "Held", kind: "rest", cell: extent },
  ];
  return (
    <>
      <Verdict {...{ info, why, origin }} />
      <div class="columns even">
        {origin.phase !== Phase.LOSS && <OriginChart why={why} origin={origin} />}
        {why.upstream && (
          <Panel title={why.upstream} note="Upstream: its largest magnitude">
            <LeadUp name={why.upstream} samples={why.upstreamLeadUp} height={CHART_PX} />
          </Panel>
        )}
        {why.loss && <LossChart run={info.run.name} attemptId={why.attemptId} loss={why.loss} />}
      </div>
      {why.spread.length > 1 && (
        <Panel title="How it spread" note={`Within step ${format.integer(origin.step)} on rank ${origin.rank}`}>
          <Table
            label="How it spread"
            rows={why.spread}
            columns={columns}
            keyOf={(value) => String(why.spread.indexOf(value))}
            page={8}
          />
        </Panel>
      )}
    </>
  );
}
