import type { ComponentChildren } from "preact";

import { useWidth } from "./size.ts";

interface Props {
  title: string;
  note?: ComponentChildren;
  controls?: ComponentChildren;
  /** What it holds answers an earlier question. */
  stale?: boolean;
  children: ComponentChildren;
}

export function Panel({ title, note, controls, stale, children }: Props) {
  return (
    <section class="panel" aria-label={title} aria-busy={stale}>
      <header>
        <div>
          <h2>{title}</h2>
          {note && <span class="muted">{note}</span>}
        </div>
        {controls && <div class="toolbar">{controls}</div>}
      </header>
      {children}
    </section>
  );
}

/** Tells what it holds how wide to be. */
export function Measured({ children }: { children: (width: number) => ComponentChildren }) {
  const [, width, measure] = useWidth();
  return (
    <div class="measured" ref={measure}>
      {width > 0 && children(width)}
    </div>
  );
}
