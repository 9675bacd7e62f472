import type { Alert, Evidence } from "@proto/watchdog";
import { useMemo } from "preact/hooks";

import type { RunInfo } from "../../api/run_info.ts";
import * as format from "../../format.ts";
import { Facts } from "../../plot/tooltip.tsx";
import { change, useRoute } from "../../state/route.ts";
import { Icon } from "../../ui/icon.tsx";
import { Panel } from "../../ui/panel.tsx";
import { CauseDetails } from "./cause.tsx";
import { inGroups } from "./grouping.ts";
import { LeadUp } from "./lead_up.tsx";
import { linkAround } from "./links.ts";

function AlertEvidence({ info, alert, evidence }: { info: RunInfo; alert: Alert; evidence: Evidence }) {
  const { measure, value, limit, baseline, ranks, leadUp } = evidence;
  const level = useMemo(
    () => (limit !== undefined && Number.isFinite(limit) ? { value: limit, label: "The rule's limit" } : undefined),
    [limit],
  );
  return (
    <div class="evidence">
      <div>
        <Facts
          rows={[
            [format.words(measure || "value"), format.number(value)],
            ["Limit", limit !== undefined && format.number(limit)],
            ["Usual", baseline !== undefined && format.number(baseline)],
            [ranks.length > 1 ? "Ranks" : "Rank", ranks.length > 0 ? ranks.join(", ") : String(alert.rank)],
            ["Raised", format.time(alert.timeMs)],
            ["Over", alert.resolvedTimeMs > 0n && format.time(alert.resolvedTimeMs)],
          ]}
        />
        <a href={linkAround(info, alert.attemptId, alert.step, alert.tensor ? alert.name : undefined)}>
          See the {alert.tensor ? "layers" : "charts"} then
        </a>
      </div>
      {alert.cause && (
        <div>
          <p>
            <strong>{alert.cause.summary}</strong>
          </p>
          <CauseDetails cause={alert.cause} />
        </div>
      )}
      {leadUp.length > 1 && (
        <LeadUp name={`Before alert ${alert.number}`} samples={leadUp} level={level} height={190} />
      )}
    </div>
  );
}

function Item({ info, alert, open }: { info: RunInfo; alert: Alert; open: boolean }) {
  const earlier = alert.attemptId !== "" && alert.attemptId !== info.details.attempts.at(-1)?.id;
  const over = earlier || alert.resolvedTimeMs > 0n;
  const tone = over ? "" : alert.stopped || alert.rule.startsWith("non_finite") ? "danger" : "warning";
  const outcome = earlier ? "Earlier attempt" : alert.stopped ? "Asked to stop" : over ? "Over" : "";
  return (
    <li class={alert.symptomOf > 0n ? "symptom" : undefined}>
      <button type="button" aria-expanded={open} onClick={() => change({ alert: open ? 0 : alert.number })}>
        <Icon name="chevron" />
        <span>
          <span class={`badge ${tone}`}>{format.words(alert.rule)}</span>
        </span>
        <span class="wrap">{alert.message}</span>
        <span class="muted">{[outcome, format.ago(alert.timeMs)].filter(Boolean).join(" · ")}</span>
      </button>
      {open && alert.evidence && <AlertEvidence info={info} alert={alert} evidence={alert.evidence} />}
    </li>
  );
}

/** With `openLatest`, the latest alert shows its evidence until another is chosen. */
export function Alerts({ info, openLatest }: { info: RunInfo; openLatest: boolean }) {
  const open = useRoute().integer("alert") ?? (openLatest ? info.alerts.at(-1)?.number : undefined);
  return (
    <Panel title="Alerts" note="The latest first, with its symptoms under it">
      <ul class="alerts">
        {inGroups(info.alerts).map((alert) => (
          <Item key={String(alert.number)} info={info} alert={alert} open={alert.number === open} />
        ))}
      </ul>
    </Panel>
  );
}
