// What all views of one run share: its heading and tabs.

import { Health } from "@proto/watchdog";
import type { ComponentType } from "preact";
import { useMemo, useRef } from "preact/hooks";

import { identityOf, type RunInfo, useRunInfo } from "../../api/run_info.ts";
import { ChartBoard } from "../../charts/board.tsx";
import { readConfig } from "../../config.ts";
import * as format from "../../format.ts";
import { change, link, Route, useRoute } from "../../state/route.ts";
import { Select } from "../../ui/controls.tsx";
import { Empty, ErrorNotice, Loading, Notice } from "../../ui/notices.tsx";
import { HealthBadge, ProgressText, RunName, StateBadge, stateId, Tags } from "../../ui/status.tsx";
import { useTitle } from "../../ui/title.ts";
import { ExamplesView } from "../decoding/examples.tsx";
import { IncidentView } from "../incident/view.tsx";
import { TensorsView } from "../tensors/view.tsx";
import { DetailsView } from "./details.tsx";
import { StopButton } from "./stop.tsx";

function ChartsView({ info }: { info: RunInfo }) {
  return <ChartBoard runs={useMemo(() => [info], [info])} />;
}

export const RUN_VIEWS = new Map<string, ComponentType<{ info: RunInfo }>>([
  ["charts", ChartsView],
  ["tensors", TensorsView],
  ["incident", IncidentView],
  ["decoding", ExamplesView],
  ["details", DetailsView],
]);

function Heading({ info }: { info: RunInfo }) {
  const { run, progress, health } = info;
  const config = useMemo(() => readConfig(run.configJson), [run.configJson]);
  return (
    <div class="page-heading">
      <h1>
        <RunName name={run.name} />
      </h1>
      <div class="run-status">
        <StateBadge state={run.state} />
        <HealthBadge health={health} state={run.state} />
        <ProgressText progress={progress} state={run.state} config={config} />
        {progress && (
          <span class="muted hint" title="From the first point to the latest">
            {format.duration(progress.lastTimeMs - progress.firstTimeMs)}
          </span>
        )}
        <Tags tags={run.tags.slice(0, 5)} />
      </div>
      <StopButton run={run} />
    </div>
  );
}

/** Each tab comes back as it was left, but for the attempt and the range of steps, which follow the user. */
function Tabs({ info: { run, health, details, attemptId } }: { info: RunInfo }) {
  const route = useRoute();
  const left = useRef(new Map<string, Route>()).current.set(route.view, route);
  const bySteps = (each: Route) => each.view === "tensors" || (each.view === "charts" && each.text("x") === "");
  const linkTo = (view: string) => {
    const target = left.get(view) ?? Route.parse(link(view, { run: run.name }));
    const zoom = [route, target].every(bySteps) && { from: route.text("from"), to: route.text("to") };
    return target.with({ attempt: attemptId, ...zoom }).href;
  };
  const attempts = details.attempts.map(({ id, state }, i): [string, string] => [
    id,
    `Attempt ${i + 1}: ${stateId(state)}`,
  ]);
  const unchosen = route.view === "incident" ? "The latest attempt" : "All attempts, joined";
  return (
    <div class="tab-row">
      <nav class="tabs" aria-label="Views of the run">
        {Array.from(RUN_VIEWS.keys(), (view) => (
          <a href={linkTo(view)} aria-current={view === route.view && "page"}>
            {format.words(view)}
            {view === "incident" && health && health.alertCount > 0 && (
              <span class={`count ${health.health === Health.CRITICAL ? "danger" : ""}`}>{health.alertCount}</span>
            )}
          </a>
        ))}
      </nav>
      {attempts.length > 1 && route.view !== "details" && (
        <Select
          label="Attempt"
          value={attemptId ?? ""}
          options={[["", unchosen], ...attempts.reverse()]}
          onChange={(attempt) => change({ attempt }, "push")}
        />
      )}
    </div>
  );
}

export function RunPage({ name }: { name: string }) {
  const route = useRoute();
  useTitle(`${name} · ${format.words(route.view)}`);
  const { data, error } = useRunInfo([name], route.text("x") === "epoch");
  const [loaded, attempt, View] = [data?.[0], route.text("attempt"), RUN_VIEWS.get(route.view)];
  const info = useMemo(
    () => loaded && { ...loaded, attemptId: loaded.details.attempts.find(({ id }) => id === attempt)?.id },
    [loaded, attempt],
  );
  if (error?.code === "NOT_FOUND") {
    return (
      <Empty title="There is no such run">
        <p>
          This page will show <strong class="name-inline">{name}</strong> as soon as a job starts it.
        </p>
        <a href={link("runs")}>See all runs</a>
      </Empty>
    );
  }
  if (!info || !View) return error ? <ErrorNotice error={error} /> : <Loading />;
  const { gapCount } = info.details;
  return (
    <>
      <Heading info={info} />
      <Tabs info={info} />
      <ErrorNotice error={error} />
      {gapCount > 0n && route.view !== "details" && (
        <Notice tone="warning">
          Some of what was logged is not stored.{" "}
          <a href={link("details", { run: name })}>See {format.count(gapCount, "gap")}</a>
        </Notice>
      )}
      <View key={identityOf(info.run)} info={info} />
    </>
  );
}
