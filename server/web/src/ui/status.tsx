// How a run is doing, wherever one is named.

import type { Progress } from "@proto/overview";
import { RunState } from "@proto/run";
import { Health, type RunHealth } from "@proto/watchdog";

import { type Config, shareDone } from "../config.ts";
import * as format from "../format.ts";
import { link } from "../state/route.ts";
import { Icon } from "./icon.tsx";

export function stateName(state: RunState): string {
  return format.words(RunState[state]);
}

export const stateId = (state: RunState) => stateName(state).toLowerCase();

export function StateBadge({ state }: { state: RunState }) {
  return <span class={`state ${stateId(state)}`}>{stateName(state)}</span>;
}

export function HealthBadge({ health, state }: { health?: RunHealth; state: RunState }) {
  if (!health || health.health === Health.UNSPECIFIED) return null;
  const untroubled = health.health === Health.OK || health.health === Health.RECOVERED;
  if (untroubled && (state === RunState.FAILED || state === RunState.LOST)) {
    return (
      <a class="badge danger" href={link("incident", { run: health.run })}>
        <Icon name="alert" />
        {state === RunState.FAILED ? "Crashed" : "Silent"}
      </a>
    );
  }
  if (health.health === Health.OK || !health.alert) {
    return (
      <span class="healthy">
        <Icon name="check" />
        Healthy
      </span>
    );
  }
  const over = health.health === Health.RECOVERED;
  const tone = over ? "" : health.health === Health.CRITICAL ? "danger" : "warning";
  return (
    <a class={`badge ${tone}`} href={link("incident", { run: health.run })} title={health.alert.message}>
      <Icon name={over ? "check" : "alert"} />
      {over ? "Recovered" : format.words(health.alert.rule)}
      {!over && health.alertCount > 1 && ` +${health.alertCount - 1}`}
    </a>
  );
}

export function ProgressText({ progress, state, config }: { progress?: Progress; state: RunState; config: Config }) {
  if (!progress) return <span class="muted">No points</span>;
  const planned = state === RunState.FINISHED ? undefined : shareDone(progress, config);
  return (
    <span class="progress">
      <span>
        Step {format.integer(progress.lastStep)}
        {progress.lastEpoch !== undefined && <span class="muted"> · epoch {format.integer(progress.lastEpoch)}</span>}
      </span>
      {planned && <progress value={planned.share} title={planned.text} />}
    </span>
  );
}

export function RunName({ name }: { name: string }) {
  const cut = name.indexOf("/") + 1;
  return (
    <span class="name" title={name}>
      <span class="project">{name.slice(0, cut)}</span>
      {name.slice(cut)}
    </span>
  );
}

export function Tags({ tags }: { tags: string[] }) {
  return tags.map((tag) => <span class="tag name">{tag}</span>);
}
