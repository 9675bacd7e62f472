// Loads the table of runs.

import { type Overview, OverviewService } from "@proto/overview";
import { type Run, RunService, RunState } from "@proto/run";
import { type RunHealth, WatchdogService } from "@proto/watchdog";
import { useCallback } from "preact/hooks";

import { call } from "../../api/call.ts";
import { type Polled, usePoll } from "../../api/poll.ts";
import { type Config, readConfig } from "../../config.ts";

const PERIOD_MS = 2000;
/** Only a side job changes a run that has ended. */
const ENDED_PERIOD_MS = 30_000;
/** So many overviews are read at a time, so that the first rows fill in at once. */
const RUNS_IN_A_ROUND = 100;
const FIRST_NAMES = 12;
const MOST_VALUE_COLUMNS = 100;

export interface RunRow {
  run: Run;
  config: Config;
  overview?: Overview;
  health?: RunHealth;
  /** When those two were read, and for which state of the run and which names. */
  read?: { at: number; version: string; names: string[] };
}

const versionOf = (run: Run) => `${run.name} ${run.state} ${run.updatedTimeMs}`;

async function listAll(signal: AbortSignal): Promise<Run[]> {
  const runs: Run[] = [];
  let pageToken = "";
  do {
    const page = await call(RunService.method.listRuns, { pageToken }, signal);
    runs.push(...page.runs);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return runs.sort((a, b) => Number(b.createdTimeMs - a.createdTimeMs));
}

function outdated({ run, read }: RunRow, names: string[]): boolean {
  return read?.version !== versionOf(run) || names.some((name) => !read.names.includes(name));
}

export async function loadListing(names: string[], signal: AbortSignal, previous: RunRow[]): Promise<RunRow[]> {
  const known = new Map(previous.map((row) => [row.run.id, row]));
  const listing = (await listAll(signal)).map((run): RunRow => {
    const old = known.get(run.id);
    return { ...old, run, config: old?.run.configJson === run.configJson ? old.config : readConfig(run.configJson) };
  });
  const at = performance.now();
  const urgency = (row: RunRow) => {
    const age = at - (row.read?.at ?? 0);
    if (outdated(row, names)) return Number.MAX_VALUE;
    return row.run.state === RunState.RUNNING ? age / PERIOD_MS + 1 : age / ENDED_PERIOD_MS;
  };
  const due = listing.filter((row) => urgency(row) >= 1).sort((a, b) => urgency(b) - urgency(a));
  const round = new Map(due.slice(0, RUNS_IN_A_ROUND).map((row) => [row.run.name, row]));
  if (round.size === 0) return listing;

  const runs = [...round.keys()];
  const [{ overviews }, healths] = await Promise.all([
    call(OverviewService.method.getOverviews, { runs, names, firstNames: FIRST_NAMES }, signal),
    call(WatchdogService.method.getRunHealth, { runs }, signal),
  ]);
  for (const [name, row] of round) {
    row.overview = overviews.find((overview) => overview.run === name);
    row.health = healths.runs.find((health) => health.run === name);
    row.read = { at, version: versionOf(row.run), names };
  }
  return listing;
}

/** Newest first. `names` gives the series whose latest values are wanted, besides each run's first few. */
export function useListing(names: string[]): Polled<RunRow[]> {
  const wanted = JSON.stringify(names.slice(0, MOST_VALUE_COLUMNS));
  const load = useCallback(
    (signal: AbortSignal, previous: RunRow[] = []) => loadListing(JSON.parse(wanted) as string[], signal, previous),
    [wanted],
  );
  return usePoll<RunRow[]>(load, (listing) =>
    listing.some((row) => outdated(row, JSON.parse(wanted) as string[])) ? 0 : PERIOD_MS,
  );
}

export function latestValue({ overview }: RunRow, name: string): number | undefined {
  return overview?.latestValues.find((latest) => latest.name === name)?.value;
}
