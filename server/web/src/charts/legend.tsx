import { useLayoutEffect } from "preact/hooks";

import type { RunInfo } from "../api/run_info.ts";
import { toggle } from "../state/route.ts";
import { Store } from "../state/store.ts";
import { RunName } from "../ui/status.tsx";
import { Swatch } from "./keys.tsx";

/** The run whose lines stand out. */
export const highlighted = new Store<string | undefined>(undefined);

/** Pointing at a run highlights it, and a click hides or shows it. */
export function Legend({ runs, hidden }: { runs: RunInfo[]; hidden: string[] }) {
  const clear = () => highlighted.set(undefined);
  useLayoutEffect(() => () => highlighted.set(undefined), []);
  return (
    <div class="legend" role="group" aria-label="Runs that are drawn">
      {runs.map(({ run: { name } }, place) => {
        const shown = !hidden.includes(name);
        const highlight = () => highlighted.set(shown ? name : undefined);
        const flip = () => {
          clear();
          toggle("hide", name);
        };
        return (
          <button
            type="button"
            key={name}
            aria-pressed={shown}
            onClick={flip}
            onMouseEnter={highlight}
            onMouseLeave={clear}
            onFocus={highlight}
            onBlur={clear}
          >
            <Swatch style={place} />
            <RunName name={name} />
          </button>
        );
      })}
    </div>
  );
}
