import { useLayoutEffect, useRef, useState } from "preact/hooks";

import { Store } from "../state/store.ts";
import { ApiError, connected } from "./http.ts";

/** How often to ask about a run that is running, and about anything else. */
export const LIVE_MS = 1000;
export const IDLE_MS = 5000;
export const ONCE = Infinity;

/** Errors that may be over at any moment, and how soon to ask again after one. */
const PASSING = ["UNREACHABLE", "UNAVAILABLE", "NOT_FOUND"];
const RETRY_MS = 2000;
/** A slow query waits so many times its own length, so that an open page leaves the server to ingest. */
const REST_FACTOR = 4;
const LONGEST_REST_MS = 15_000;

export interface Polled<T> {
  /** The latest answer. It outlasts an error, and a change of the question until that is answered. */
  data?: T;
  error?: ApiError;
  /** The present question has no answer yet. */
  pending: boolean;
}

const refreshes = new Store(0);

/** Makes every poll ask again now. */
export function refresh(): void {
  refreshes.set(refreshes.get() + 1);
}

connected.subscribe(() => {
  if (connected.get()) refresh();
});

/**
 * Calls `load` now, whenever it changes, and every `periodMs` while the page is visible. Calls never overlap.
 * `load` is given the latest answer, and may return it to say that nothing has changed. A change of `cue` calls it
 * again too, but lets a call that is under way finish.
 */
export function usePoll<T>(
  load: (signal: AbortSignal, previous?: T) => Promise<T>,
  periodMs: number | ((answer: T) => number),
  cue?: string,
): Polled<T> {
  const [state, setState] = useState<{ data?: T; error?: ApiError; answered?: typeof load }>({});
  const latest = useRef<T | undefined>(undefined);
  const period = useRef(periodMs);
  period.current = periodMs;
  const prompt = useRef<(() => void) | undefined>(undefined);
  useLayoutEffect(() => prompt.current?.(), [cue]);

  useLayoutEffect(() => {
    const abort = new AbortController();
    let timer: ReturnType<typeof setTimeout> | undefined;
    let [busy, settled] = [false, false];
    let prompts = 0;

    function pauseAfter(error: ApiError | undefined): number {
      const given = period.current;
      const usual = typeof given === "number" ? given : latest.current === undefined ? RETRY_MS : given(latest.current);
      if (!error) return usual;
      return PASSING.includes(error.code) ? RETRY_MS : Math.max(usual, RETRY_MS);
    }
    async function ask() {
      clearTimeout(timer);
      busy = true;
      const [began, promptsBefore] = [performance.now(), prompts];
      const { data, error } = await load(abort.signal, latest.current).then(
        (data) => ({ data, error: undefined }),
        (error: unknown) => ({ data: latest.current, error: ApiError.from(error) }),
      );
      if (abort.signal.aborted) return;
      latest.current = data;
      setState((old) =>
        old.answered === load && old.data === data && old.error === error ? old : { data, error, answered: load },
      );
      const wait = Math.max(pauseAfter(error), Math.min(REST_FACTOR * (performance.now() - began), LONGEST_REST_MS));
      [busy, settled] = [false, wait === ONCE];
      if (!settled) timer = setTimeout(askAgain, prompts > promptsBefore && !error ? 0 : wait);
    }
    function askAgain() {
      if (busy) prompts += 1;
      else if (!settled && !document.hidden) void ask();
    }

    void ask();
    prompt.current = askAgain;
    const unsubscribe = refreshes.subscribe(askAgain);
    return () => {
      abort.abort();
      clearTimeout(timer);
      unsubscribe();
    };
  }, [load]);

  const pending = state.answered !== load;
  return { data: state.data, error: pending ? undefined : state.error, pending };
}
