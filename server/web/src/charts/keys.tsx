import { LINE_COLOURS, type RampKind, STOPS } from "../plot/colours.ts";
import { usePalette } from "../state/theme.ts";
import { dashOf, MARK_SHAPES, type MarkKind } from "./paint.ts";

export function lineColour(style: number): string {
  return `var(--line-${style % LINE_COLOURS})`;
}

export function Swatch({ style }: { style: number }) {
  return (
    <svg class="swatch" viewBox="0 0 16 8" aria-hidden="true" style={{ color: lineColour(style) }}>
      <path d="M0 4H16" stroke="currentColor" stroke-width="3" stroke-dasharray={dashOf(style).join(" ")} />
    </svg>
  );
}

export function MarkIcon({ kind }: { kind: MarkKind }) {
  return (
    <svg class={`mark ${kind}`} viewBox="-6 -6 12 12" aria-hidden="true">
      <path d={MARK_SHAPES[kind]} fill="currentColor" />
    </svg>
  );
}

export function RampKey({ kind, low, high }: { kind: RampKind; low: string; high: string }) {
  const stops = STOPS[kind][usePalette().dark ? "dark" : "light"];
  return (
    <span class="key-item">
      {low}
      <span class="ramp" style={{ background: `linear-gradient(90deg, ${stops.join(", ")})` }} />
      {high}
    </span>
  );
}

const MARK_NAMES: Record<MarkKind, string> = { nan: "NaN", inf: "Inf", alert: "Alert", restart: "Restart" };

export function MarksKey() {
  return (
    <>
      <span class="key-item">
        <span class="band" />
        Min to max
      </span>
      {Object.entries(MARK_NAMES).map(([kind, name]) => (
        <span class="key-item">
          <MarkIcon kind={kind as MarkKind} />
          {name}
        </span>
      ))}
    </>
  );
}
