import { LINE_COLOURS } from "../state/theme.ts";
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

const MARK_NAMES: [MarkKind, string][] = [
  ["nan", "NaN"],
  ["inf", "Inf"],
  ["alert", "Alert"],
  ["restart", "Restart"],
];

export function MarksKey() {
  return (
    <>
      <span class="key-item">
        <span class="band" />
        Min to max
      </span>
      {MARK_NAMES.map(([kind, name]) => (
        <span class="key-item">
          <MarkIcon kind={kind} />
          {name}
        </span>
      ))}
    </>
  );
}
