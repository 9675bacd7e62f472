import { type ListEpochsResponse, OverviewService, type Progress } from "@proto/overview";
import { QueryService, type Series } from "@proto/query";
import { type Attempt, type GetRunResponse, type Run, RunService, RunState } from "@proto/run";
import { type Alert, type RunHealth, WatchdogService } from "@proto/watchdog";
import { useCallback } from "preact/hooks";

import { call, fingerprint } from "./call.ts";
import { ApiError } from "./http.ts";
import { IDLE_MS, LIVE_MS, type Polled, usePoll } from "./poll.ts";

/** What the views of a run share. */
export interface RunInfo {
  run: Run;
  /** With only the run's own attempts. */
  details: GetRunResponse;
  /** Those of the earlier runs of its name too. */
  allAttempts: Attempt[];
  progress?: Progress;
  health?: RunHealth;
  alerts: Alert[];
  /** Good for their names. Their counts and steps may be old. */
  series: Series[];
  /** Only if asked for. */
  epochs?: ListEpochsResponse;
  /** Its data may be changing: a side job or an evaluation can add to a run that has ended. */
  live: boolean;
  /** The one attempt that the user looks at. Otherwise it is the run as its restarts have left it. */
  attemptId?: string;
}

/** It changes when another run takes the name. */
export function identityOf({ id, createdTimeMs }: Run): string {
  return `${id} ${createdTimeMs}`;
}

export function ranksOf({ details }: RunInfo): number {
  return Math.max(1, ...details.attempts.map((attempt) => attempt.worldSize));
}

const readTimes = new WeakMap<RunInfo, number>();

async function loadInfo(run: string, withEpochs: boolean, signal: AbortSignal, old?: RunInfo): Promise<RunInfo> {
  const listSeries = async () => (await call(QueryService.method.listSeries, { run }, signal)).series;
  const [details, { overviews }, health, { alerts }, epochs, series] = await Promise.all([
    call(RunService.method.getRun, { run }, signal),
    call(OverviewService.method.getOverviews, { runs: [run] }, signal),
    call(WatchdogService.method.getRunHealth, { runs: [run] }, signal),
    call(WatchdogService.method.listAlerts, { run }, signal),
    withEpochs ? call(OverviewService.method.listEpochs, { run }, signal) : undefined,
    old?.series ?? listSeries(),
  ]);
  const [overview] = overviews;
  if (!details.run || !overview) throw new ApiError("NOT_FOUND", `there is no run named "${run}"`);
  // Names are only ever added, and a listing of thousands is too long to fetch every second.
  const outdated =
    old && (identityOf(old.run) !== identityOf(details.run) || BigInt(series.length) !== overview.seriesCount);
  const { name } = details.run;
  const moved = old !== undefined && old.progress?.lastTimeMs !== overview.progress?.lastTimeMs;
  const info = {
    run: details.run,
    details: { ...details, attempts: details.attempts.filter((attempt) => attempt.run === name) },
    allAttempts: details.attempts,
    progress: overview.progress,
    health: health.runs[0],
    alerts,
    series: outdated ? await listSeries() : series,
    epochs,
    live: details.run.state === RunState.RUNNING || details.pendingEvaluations > 0n || moved,
  };
  // The same object while nothing changes, so that no chart is drawn again.
  const content = (each: RunInfo) => fingerprint({ ...each, run: undefined, series: undefined });
  const result = old?.series === info.series && content(old) === content(info) ? old : info;
  readTimes.set(result, performance.now());
  return result;
}

export function periodFor(...runs: RunInfo[]): number {
  return runs.some((info) => info.live) ? LIVE_MS : IDLE_MS;
}

/** Leaves out the runs that do not exist, and fails if that is all of them. */
export function useRunInfo(names: string[], withEpochs: boolean): Polled<RunInfo[]> {
  const key = JSON.stringify(names);
  const load = useCallback(
    async (signal: AbortSignal, previous: RunInfo[] = []) => {
      const all = JSON.parse(key) as string[];
      const outcomes = await Promise.all(
        all.map(async (name) => {
          const old = previous.find((info) => info.run.name === name);
          // One live run does not have all that it is compared with read at its pace.
          const resting =
            all.length > 1 && old?.live === false && performance.now() - (readTimes.get(old) ?? 0) < IDLE_MS;
          if (resting && withEpochs === (old.epochs !== undefined)) return old;
          return loadInfo(name, withEpochs, signal, old).catch((error: unknown) => {
            if (error instanceof ApiError && error.code === "NOT_FOUND") return error;
            throw error;
          });
        }),
      );
      const found = outcomes.flatMap((outcome) => (outcome instanceof ApiError ? [] : [outcome]));
      if (found.length === 0 && outcomes[0] instanceof ApiError) throw outcomes[0];
      return found.length > 0 && found.length === previous.length && found.every((info, i) => info === previous[i])
        ? previous
        : found;
    },
    [key, withEpochs],
  );
  return usePoll<RunInfo[]>(load, (runs) => periodFor(...runs));
}
