import { RunState } from "@proto/run";
import type { Cause } from "@proto/watchdog";

import type { RunInfo } from "../../api/run_info.ts";
import * as format from "../../format.ts";

/** With no NaN to explain: a known cause, or how the attempt ended, or else what is amiss, or else that nothing is. */
export function outcomeOf({ details, alerts }: RunInfo, attemptId: string, cause?: Pick<Cause, "kind" | "summary">) {
  const attempt = details.attempts.find(({ id }) => id === attemptId);
  const culprits = attempt?.ranks.filter(({ state }) => state === attempt.state) ?? [];
  if (cause && cause.kind !== "crash") {
    const isDown = cause.kind === "hung_rank" || attempt?.state === RunState.FAILED || attempt?.state === RunState.LOST;
    return { tone: isDown ? "danger" : "warning", headline: cause.summary, detail: attempt?.failure };
  }
  if (attempt?.state === RunState.FAILED) {
    const alone = culprits.length === 1 && culprits[0]?.rank === attempt.failedRank;
    const headline = `The job failed ${alone ? "" : "first "}on rank ${attempt.failedRank ?? 0}`;
    return { tone: "danger", headline, detail: attempt.failure };
  }
  if (attempt?.state === RunState.LOST) {
    const who = culprits.length > 1 ? `${format.integer(culprits.length)} ranks, from rank` : "rank";
    const detail = `Last heard at ${format.time(culprits[0]?.lastSeenTimeMs ?? 0n)}. It was killed, or cannot reach the server.`;
    return { tone: "danger", headline: `The job went silent on ${who} ${culprits[0]?.rank ?? 0}`, detail };
  }
  const own = alerts.filter((alert) => alert.attemptId === attemptId || alert.attemptId === "");
  const open = own.findLast((alert) => alert.resolvedTimeMs === 0n);
  if (open) return { tone: "warning", headline: open.message };
  const calm = own.length > 0 ? "Every alert is over" : "Nothing has gone wrong";
  return { tone: "", headline: details.attempts.length > 1 ? `${calm} in this attempt` : calm };
}
