// What a chart's tooltip says.

import * as format from "../format.ts";
import { Facts } from "../plot/tooltip.tsx";
import type { Reading } from "./cursor.ts";
import { MarkIcon, Swatch } from "./keys.tsx";
import { type Bucket, type Mark, valueText } from "./line.ts";

const MOST_LINES = 12;
const MOST_MARKS = 3;
const DIGITS = 7;

function One({ bucket }: { bucket: Bucket }) {
  const { min, max, mean, drawn, count, nans, infs } = bucket;
  const many = count > 1n;
  return (
    <Facts
      rows={[
        [many ? "Mean" : "Value", <strong>{valueText(bucket, DIGITS)}</strong>],
        ["Smoothed", Number.isFinite(mean) && drawn !== mean && format.number(drawn, DIGITS)],
        ["Max", min < max && format.number(max, DIGITS)],
        ["Min", min < max && format.number(min, DIGITS)],
        ["Points", many && format.integer(count)],
        ["NaN", many && nans > 0n && format.integer(nans)],
        ["Inf", many && infs > 0n && format.integer(infs)],
      ]}
    />
  );
}

/** What the line's own value does not tell: the values behind it, and its step if that is not the heading's. */
function aside({ min, max, drawn, firstStep, lastStep }: Bucket, heading: Bucket): string {
  const values =
    min < max
      ? `${format.number(min, 3)} to ${format.number(max, 3)}`
      : min === max && min !== drawn && `raw ${format.number(min)}`;
  const elsewhere = firstStep > heading.lastStep || lastStep < heading.firstStep;
  return [values, elsewhere && `at step ${format.integer(firstStep)}`].filter(Boolean).join(" ");
}

/** Highest first, as the lines lie, after any that are not finite. */
function Several({ readings, heading }: { readings: Reading[]; heading: Bucket }) {
  const height = ({ bucket }: Reading) => (Number.isNaN(bucket.drawn) ? Number.MAX_VALUE : bucket.drawn);
  const shown = readings.toSorted((a, b) => height(b) - height(a)).slice(0, MOST_LINES);
  return (
    <div class="readings">
      {shown.flatMap(({ line, bucket }) => [
        <Swatch style={line.style} />,
        <span class="name">{line.label}</span>,
        <strong>{Number.isNaN(bucket.drawn) ? valueText(bucket, 5) : format.number(bucket.drawn, 5)}</strong>,
        <span class="muted">
          {aside(bucket, heading)} {bucket.count > 1n && bucket.nans > 0n && <MarkIcon kind="nan" />}
          {bucket.count > 1n && bucket.infs > 0n && <MarkIcon kind="inf" />}
        </span>,
      ])}
      {readings.length > shown.length && <p class="muted">and {readings.length - shown.length} lower</p>}
    </div>
  );
}

export function Readout(props: { readings: Reading[]; cursor: bigint; several: boolean; marks: Mark[] }) {
  const { readings, cursor, several } = props;
  const bucket = (readings.find((reading) => reading.bucket.x === cursor) ?? readings[0])?.bucket;
  if (!bucket) return null;
  const marks = [...new Map(props.marks.map((mark) => [mark.text, mark])).values()];
  return (
    <>
      <h4>
        {format.steps(bucket.firstStep, bucket.lastStep)}
        {bucket.epoch !== undefined && <span class="muted"> · epoch {format.integer(bucket.epoch)}</span>}
      </h4>
      {several ? <Several readings={readings} heading={bucket} /> : <One bucket={bucket} />}
      {marks.slice(0, MOST_MARKS).map(({ kind, text }) => (
        <p class="event">
          <MarkIcon kind={kind} />
          {text}
        </p>
      ))}
      {marks.length > MOST_MARKS && <p class="muted">and {marks.length - MOST_MARKS} more</p>}
      {!several && bucket.timeMs !== undefined && <p class="muted">{format.time(bucket.timeMs)}</p>}
    </>
  );
}
