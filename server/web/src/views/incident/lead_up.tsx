import type { Sample } from "@proto/watchdog";
import { useMemo } from "preact/hooks";

import { pointAt } from "../../charts/line.ts";
import { StepChart } from "../../charts/line_chart.tsx";
import type { ReferenceLine } from "../../charts/paint.ts";

/** Values that spread by more than this factor get a log scale. */
const WIDEST_LINEAR = 50;

interface Props {
  name: string;
  /** These two must stay the same objects while their content does. */
  samples: Pick<Sample, "step" | "value">[];
  level?: ReferenceLine;
  height: number;
}

/** The few values before something went wrong. */
export function LeadUp({ name, samples, level, height }: Props) {
  const buckets = useMemo(() => samples.map(({ step, value }) => pointAt(step, value)), [samples]);
  const values = [...samples.map(({ value }) => value), level?.value ?? NaN].filter(Number.isFinite);
  const log = Math.min(...values) > 0 && Math.max(...values) > WIDEST_LINEAR * Math.min(...values);
  return <StepChart {...{ name, buckets, log, level, height }} />;
}
