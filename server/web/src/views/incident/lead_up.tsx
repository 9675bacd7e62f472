import type { Sample } from "@proto/watchdog";
import { useMemo } from "preact/hooks";

import { pointAt } from "../../charts/line.ts";
import { LineChart } from "../../charts/line_chart.tsx";
import type { Level } from "../../charts/paint.ts";
import { Measured } from "../../ui/panel.tsx";

/** Values that spread by more than this factor get a log scale. */
const WIDEST_LINEAR = 50;

interface Props {
  name: string;
  /** These two must stay the same objects while their content does. */
  samples: Pick<Sample, "step" | "value">[];
  level?: Level;
  height: number;
}

/** The few values before something went wrong. */
export function LeadUp({ name, samples, level, height }: Props) {
  const lines = useMemo(
    () => [{ label: name, style: 0, buckets: samples.map(({ step, value }) => pointAt(step, value)), marks: [] }],
    [name, samples],
  );
  const values = [...samples.map(({ value }) => value), level?.value ?? NaN].filter(Number.isFinite);
  const log = Math.min(...values) > 0 && Math.max(...values) > WIDEST_LINEAR * Math.min(...values);
  return (
    <Measured>
      {(width) => (
        <LineChart {...{ name, lines, level, width, height }} settings={{ axis: "step", log, trim: false }} />
      )}
    </Measured>
  );
}
