// A run's config, attempts, ranks and gaps.

import type { Attempt, Gap, RankStatus } from "@proto/run";
import { useMemo } from "preact/hooks";

import type { RunInfo } from "../../api/run_info.ts";
import { readConfig } from "../../config.ts";
import * as format from "../../format.ts";
import { Facts } from "../../plot/tooltip.tsx";
import { matcher } from "../../search.ts";
import { link, useRoute } from "../../state/route.ts";
import { Search } from "../../ui/controls.tsx";
import { Panel } from "../../ui/panel.tsx";
import { StateBadge, Tags } from "../../ui/status.tsx";
import { type Column, Name, Table } from "../../ui/table.tsx";

const SETTING_COLUMNS: Column<[string, string]>[] = [
  { title: "Key", cell: ([key]) => <Name text={key} /> },
  { title: "Value", kind: "rest", cell: ([, value]) => <span class="setting wrap">{value}</span> },
];

const ATTEMPT_COLUMNS: Column<Attempt>[] = [
  { title: "Attempt", kind: "wide", cell: ({ id }) => <Name text={id} kind="setting" /> },
  { title: "State", cell: ({ state }) => <StateBadge state={state} /> },
  { title: "Started", cell: ({ startTimeMs }) => format.time(startTimeMs) },
  { title: "Ranks", kind: "number", cell: ({ worldSize }) => format.integer(worldSize) },
  {
    title: "Resumed at",
    kind: "number",
    cell: ({ resumeStep }) => (resumeStep === undefined ? <span class="absent">–</span> : format.integer(resumeStep)),
  },
];

function attemptNotes(name: string): Column<Attempt> {
  return {
    title: "Notes",
    kind: "rest",
    cell: ({ run, configChanges }) => (
      <>
        {run !== name && (
          <div class="wrap">
            In <a href={link("charts", { run })}>{run}</a>
          </div>
        )}
        {configChanges.map(({ key, before, after }) => (
          <div class="setting wrap">{`${key}: ${before} → ${after}`}</div>
        ))}
      </>
    ),
  };
}

const RANK_COLUMNS: Column<RankStatus>[] = [
  { title: "Rank", kind: "number", cell: ({ rank }) => rank },
  { title: "State", cell: ({ state }) => <StateBadge state={state} /> },
  { title: "Host", cell: ({ host }) => <span class="name">{host}</span> },
  { title: "Process", kind: "number", cell: ({ pid }) => pid },
  { title: "Last heard", cell: ({ lastSeenTimeMs }) => format.ago(lastSeenTimeMs) },
  { title: "Message", kind: "rest", cell: ({ message }) => <span class="wrap">{message}</span> },
];

const GAP_COLUMNS: Column<Gap>[] = [
  { title: "Rank", kind: "number", cell: ({ rank }) => rank },
  { title: "Points", kind: "number", cell: ({ points }) => format.integer(points) },
  { title: "Tensors", kind: "number", cell: ({ tensors }) => format.integer(tensors) },
  { title: "Evaluations", kind: "number", cell: ({ evaluations }) => format.integer(evaluations) },
  { title: "Cause", kind: "rest", cell: ({ reason }) => <span class="wrap">{reason}</span> },
];

export function DetailsView({ info: { run, details, allAttempts, series } }: { info: RunInfo }) {
  const matches = matcher(useRoute().text("q"));
  const config = useMemo(() => [...readConfig(run.configJson)], [run.configJson]);
  const { attempts, gaps, gapCount, supersededCount, pendingEvaluations } = details;
  const ranks = attempts.at(-1)?.ranks ?? [];
  return (
    <div class="columns">
      <div class="stack">
        <Panel title="Run">
          <Facts
            rows={[
              ["Id", <span class="setting">{run.id}</span>],
              ["Created", format.time(run.createdTimeMs)],
              ["Last heard", format.time(run.updatedTimeMs)],
              ["Series", format.integer(series.length)],
              ["Tags", run.tags.length > 0 && <Tags tags={run.tags} />],
              ["Hidden by restarts", supersededCount > 0n && format.count(supersededCount, "point")],
              ["Still to decode", pendingEvaluations > 0n && format.count(pendingEvaluations, "evaluation")],
              ["Asked to stop", run.stop?.reason],
            ]}
          />
        </Panel>
        <Panel title="Config" controls={config.length > 0 && <Search label="Filter the config" />}>
          {config.length === 0 ? (
            <p class="blank">The job gave no config.</p>
          ) : (
            <Table
              label="Config"
              rows={config.filter((entry) => matches(entry.join("=")))}
              columns={SETTING_COLUMNS}
              keyOf={([key]) => key}
            />
          )}
        </Panel>
      </div>
      <div class="stack">
        {gaps.length > 0 && (
          <Panel
            title="Gaps"
            note={`${format.count(gapCount, "time")}, the server rejected something or a client dropped it`}
          >
            <Table
              label="Gaps"
              rows={gaps}
              columns={GAP_COLUMNS}
              keyOf={(gap) => `${gap.writerId} ${gap.firstNumber} ${gap.reason}`}
            />
          </Panel>
        )}
        <Panel title="Attempts" note="Each launch under this name, the latest first">
          {attempts.length === 0 ? (
            <p class="blank">Only side jobs, such as an import, have logged to this run.</p>
          ) : (
            <Table
              label="Attempts"
              rows={allAttempts.toReversed()}
              columns={[...ATTEMPT_COLUMNS, attemptNotes(run.name)]}
              keyOf={({ id }) => id}
            />
          )}
        </Panel>
        {ranks.length > 0 && (
          <Panel title="Ranks" note="Of the latest attempt">
            <Table label="Ranks" rows={ranks} columns={RANK_COLUMNS} keyOf={({ rank }) => String(rank)} />
          </Panel>
        )}
      </div>
    </div>
  );
}
