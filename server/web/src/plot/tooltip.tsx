import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

import type { Spot } from "./frame.tsx";

const GAP_PX = 14;

export const percentOf = (fraction: number) => `${100 * fraction}%`;

/** Beside a spot of a Frame, on the side with more room, and within the window. */
export function Tooltip({ spot, children }: { spot: Spot; children: ComponentChildren }) {
  const element = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const area = element.current?.parentElement?.getBoundingClientRect();
    if (!element.current || !area) return;
    const { offsetWidth: width, offsetHeight: height, style } = element.current;
    const beside = spot.x * area.width + (spot.x > 0.5 ? -width - GAP_PX : GAP_PX);
    const rightmost = document.documentElement.clientWidth - area.left - width - 4;
    const top = Math.min((1 - spot.y) * area.height - height / 2, area.height - height);
    style.translate = `${Math.max(4 - area.left, Math.min(beside, rightmost))}px ${Math.max(top, 0)}px`;
  });
  return (
    <div class="tooltip" role="status" ref={element}>
      {children}
    </div>
  );
}

/** Labels and their values, in a tooltip or a panel. */
export function Facts({ rows }: { rows: [string, ComponentChildren][] }) {
  const given = rows.filter(([, value]) => value !== undefined && value !== false && value !== "");
  return <dl class="facts">{given.flatMap(([label, value]) => [<dt>{label}</dt>, <dd>{value}</dd>])}</dl>;
}

/** Outlines part of a Frame, given in fractions from its top left corner. */
export function Outline(box: { left: number; right: number; top: number; bottom: number; kind?: string }) {
  const inset = [box.top, 1 - box.right, 1 - box.bottom, box.left].map(percentOf).join(" ");
  return <div class={`outline ${box.kind ?? ""}`} style={{ inset }} />;
}
