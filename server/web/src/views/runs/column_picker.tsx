import { useState } from "preact/hooks";

import { matcher } from "../../search.ts";
import { change } from "../../state/route.ts";
import { Icon } from "../../ui/icon.tsx";
import type { Choice } from "./column_choice.ts";

const MOST_OFFERED = 50;

export function ColumnPicker({ offered, chosen }: { offered: Choice; chosen: Choice }) {
  const [query, setQuery] = useState("");
  const matches = matcher(query);
  const section = (title: string, kind: keyof Choice) => {
    // A series that is not among the first of any run can be added by its whole name.
    const typed = kind === "values" && query.trim() ? [query.trim()] : [];
    const names = [...new Set([...offered[kind], ...chosen[kind]])].filter((name) => matches(name));
    const flip = (name: string) => {
      const rest = chosen[kind].filter((other) => other !== name);
      const next = { ...chosen, [kind]: rest.length < chosen[kind].length ? rest : [...rest, name] };
      change({ columns: true, value: next.values, key: next.keys });
    };
    return (
      <fieldset>
        <legend>{title}</legend>
        {[...new Set([...names.slice(0, MOST_OFFERED), ...typed])].map((name) => (
          <label key={name}>
            <input type="checkbox" checked={chosen[kind].includes(name)} onChange={() => flip(name)} />
            <span class="name">{name}</span>
          </label>
        ))}
      </fieldset>
    );
  };
  return (
    <>
      <button type="button" class="button" popovertarget="columns">
        Columns
        <Icon name="chevron" />
      </button>
      <div id="columns" class="picker" popover="auto">
        <input
          type="text"
          aria-label="Find a column"
          placeholder="Find a series or a config key"
          value={query}
          onInput={(event) => setQuery(event.currentTarget.value)}
        />
        {section("Latest value", "values")}
        {offered.keys.length > 0 && section("Config", "keys")}
      </div>
    </>
  );
}
