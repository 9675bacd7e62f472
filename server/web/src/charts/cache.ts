// Fetches the charts that are in sight, and keeps those that were.

import { type Chart, QueryService } from "@proto/query";
import { useCallback, useRef } from "preact/hooks";

import { call, fingerprint } from "../api/call.ts";
import { LIVE_MS, type Polled, usePoll } from "../api/poll.ts";
import { periodFor, ranksOf, type RunInfo } from "../api/run_info.ts";
import type { ChartSettings } from "./settings.ts";
import { timelineOf } from "./timeline.ts";

const MOST_KEPT = 300;
/** However many runs and ranks there are, a chart has about so many buckets in all. */
const BUCKETS_IN_A_CHART = 6000;
const FEWEST_BUCKETS = 16;
const BUCKETS_IN_A_CALL = 200_000;

interface Entry {
  /** One for each run and rank. It stays the same array until its content changes. */
  charts: Chart[];
  question: string;
  fetchedAt: number;
}

export type ChartCache = ReadonlyMap<string, Entry>;

function sameColumn(a: readonly unknown[], b: readonly unknown[]): boolean {
  return a.length === b.length && a.every((value, i) => Object.is(value, b[i]));
}

function sameChart(a: Chart, b: Chart | undefined): boolean {
  const columns = ["lastSteps", "lastTimesMs", "counts", "means"] as const;
  return a.run === b?.run && a.rank === b.rank && columns.every((column) => sameColumn(a[column], b[column]));
}

function chunks<T>(items: T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, i) => items.slice(i * size, (i + 1) * size));
}

export function requestsFor(runs: RunInfo[], { axis, zoom, byRank }: ChartSettings, widthPx: number) {
  const lines = runs.reduce((sum, info) => sum + (byRank ? ranksOf(info) : 1), 0);
  const forWidth = Math.ceil(widthPx / 200) * 200;
  const buckets = Math.max(Math.min(forWidth, Math.floor(BUCKETS_IN_A_CHART / lines)), FEWEST_BUCKETS);
  return {
    namesInACall: Math.max(Math.floor(BUCKETS_IN_A_CALL / (lines * buckets)), 1),
    requests: runs.flatMap((info) => {
      const timeline = timelineOf(axis, info);
      if (!timeline) return [];
      const selection = { ...(zoom && timeline.select(zoom)), attemptId: info.attemptId ?? "" };
      return { runs: [info.run.name], selection, buckets, splitByRank: byRank, includeLandmarks: true };
    }),
  };
}

export interface Wanted {
  inSight: string[];
  /** Those and some more, which are fetched once so as to be ready for a scroll. */
  nearby: string[];
}

export function useChartCache(
  runs: RunInfo[],
  names: Wanted,
  settings: ChartSettings,
  widthPx: number,
): Polled<ChartCache> {
  const plan = useRef(requestsFor(runs, settings, widthPx));
  plan.current = requestsFor(runs, settings, widthPx);
  const question = fingerprint(plan.current);
  const wanted = useRef(names);
  wanted.current = names;

  const load = useCallback(
    async (signal: AbortSignal, previous: ChartCache = new Map()) => {
      const fetchedAt = performance.now();
      const { inSight, nearby } = wanted.current;
      const missing = (name: string) => previous.get(name)?.question !== question;
      const aged = (name: string) => fetchedAt - (previous.get(name)?.fetchedAt ?? 0) >= LIVE_MS;
      // What the user waits for comes first and alone.
      const due = [inSight.filter(missing), nearby.filter(missing), inSight.filter(aged)].find(
        (some) => some.length > 0,
      );
      if (!due) return previous;
      const { requests, namesInACall } = plan.current;
      const replies = await Promise.all(
        requests.flatMap((request) =>
          chunks(due, namesInACall).map((names) => call(QueryService.method.getCharts, { ...request, names }, signal)),
        ),
      );
      const fetched = Map.groupBy(
        replies.flatMap((reply) => reply.charts),
        (chart) => chart.name,
      );

      const cache = new Map(previous);
      for (const name of due) {
        const [charts, old] = [fetched.get(name) ?? [], previous.get(name)?.charts];
        const same = old?.length === charts.length && charts.every((chart, i) => sameChart(chart, old[i]));
        cache.delete(name);
        cache.set(name, { charts: same ? old : charts, question, fetchedAt });
      }
      for (const name of cache.keys()) {
        if (cache.size > MOST_KEPT && !nearby.includes(name)) cache.delete(name);
      }
      return cache;
    },
    [question],
  );
  const period = (cache: ChartCache) =>
    names.nearby.every((name) => cache.get(name)?.question === question) ? periodFor(...runs) : 0;
  return usePoll<ChartCache>(load, period, JSON.stringify(names.inSight));
}
