import type { Chart } from "@proto/query";
import { useMemo } from "preact/hooks";

import type { RunInfo } from "../api/run_info.ts";
import * as format from "../format.ts";
import { change, toggle } from "../state/route.ts";
import { useStore } from "../state/store.ts";
import { IconButton } from "../ui/controls.tsx";
import { readingsAt } from "./cursor.ts";
import { MarkIcon } from "./keys.tsx";
import { highlighted } from "./legend.tsx";
import { type Line, linesOf, valueText } from "./line.ts";
import { LineChart, sharedCursor } from "./line_chart.tsx";
import { type ChartSettings, zoomTo } from "./settings.ts";
import { wholeSpan } from "./timeline.ts";

/** The card's height and width beyond its chart's, as charts.css has them. */
export const CARD_CHROME = { height: 44, width: 10 };

interface Props {
  name: string;
  /** Undefined until they arrive. */
  charts?: Chart[];
  runs: RunInfo[];
  settings: ChartSettings;
  width: number;
  height: number;
  pinned: boolean;
  enlarged: boolean;
}

/** The value at the shared cursor, or else the latest. */
function Value({ name, line }: { name: string; line: Line }) {
  const cursor = useStore(sharedCursor);
  const bucket = cursor === undefined ? undefined : readingsAt([line], cursor)[0]?.bucket;
  const value = bucket ? bucket.mean : line.latest;
  const inBytes = name.endsWith("_bytes") && Number.isFinite(value);
  const latest = line.latest === undefined ? "" : format.number(line.latest);
  return (
    <span class={`value ${bucket ? "pointed" : ""}`} title={bucket ? "At the cursor" : "The latest value"}>
      {inBytes ? format.bytes(value ?? 0) : bucket ? valueText(bucket, 4) : latest}
    </span>
  );
}

function NonFinite({ lines }: { lines: Line[] }) {
  const total = (column: "nans" | "infs") =>
    lines.reduce((sum, line) => line.buckets.reduce((inner, bucket) => inner + bucket[column], sum), 0n);
  const counts = [
    ["nan", "NaN", total("nans")],
    ["inf", "Inf", total("infs")],
  ] as const;
  return counts.map(
    ([kind, word, count]) =>
      count > 0n && (
        <span class="badge danger">
          <MarkIcon kind={kind} />
          {format.integer(count)} {word}
        </span>
      ),
  );
}

export function Card({ name, charts, runs, settings, width, height, pinned, enlarged }: Props) {
  const plain = useMemo(() => charts && linesOf(charts, runs, settings), [charts, runs, settings]);
  const favourite = useStore(highlighted);
  const lines = useMemo(
    () => (favourite === undefined ? plain : plain?.map((line) => ({ ...line, faded: line.run !== favourite }))),
    [plain, favourite],
  );
  const whole = useMemo(() => wholeSpan(settings.axis, runs), [settings, runs]);
  return (
    <figure class="chart-card" aria-label={name} aria-busy={!lines}>
      <figcaption>
        <h3 class="name" title={name}>
          {name}
        </h3>
        <span class="card-actions">
          <IconButton icon="pin" label="Pin to the top" pressed={pinned} onClick={() => toggle("pin", name)} />
          <IconButton
            icon={enlarged ? "shrink" : "enlarge"}
            label={enlarged ? "Back to all charts" : "Enlarge"}
            onClick={() => change({ chart: enlarged ? undefined : name }, "push")}
          />
        </span>
        {lines && <NonFinite lines={lines} />}
        {runs.length === 1 && lines?.length === 1 && lines[0] && <Value name={name} line={lines[0]} />}
      </figcaption>
      {lines && (
        <LineChart
          {...{ name, lines, settings, whole }}
          width={width - CARD_CHROME.width}
          height={height - CARD_CHROME.height}
          onZoom={(span) => zoomTo(span, whole)}
          onReset={() => zoomTo(undefined)}
        />
      )}
    </figure>
  );
}
