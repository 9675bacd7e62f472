// Where each heading and card of a page of charts goes. Only those in sight are ever made.

export interface Group {
  /** Unique, and never empty. */
  id: string;
  title: string;
  names: string[];
}

export type Row = { top: number; height: number; group: Group } & (
  { heading: true } | { names: string[]; columns: number }
);

export const GAP_PX = 12;
const HEADING_PX = 34;
/** Past so many, prefixes of one series each share a group, so that they fill its rows. */
const MOST_LONE_GROUPS = 3;

/** By the text before the first slash. Pinned names lead, then those without a prefix; the machine's come last. */
export function groupNames(names: string[], pins: string[]): Group[] {
  const loose = names.filter((name) => !pins.includes(name));
  const byPrefix = Map.groupBy(loose, (name) => name.slice(0, Math.max(name.indexOf("/"), 0)));
  const prefixed = [...byPrefix].flatMap(([title, names]) => (title ? { id: `${title}/`, title, names } : []));
  const lone = prefixed.filter((group) => group.names.length === 1 && group.title !== "system");
  const merged = new Set(lone.length > MOST_LONE_GROUPS ? lone : []);
  return [
    { id: "pinned", title: "Pinned", names: pins.filter((pin) => names.includes(pin)) },
    { id: "main", title: "Metrics", names: byPrefix.get("") ?? [] },
    ...prefixed.filter((group) => !merged.has(group) && group.title !== "system"),
    { id: "others", title: "Others", names: [...merged].flatMap((group) => group.names) },
    ...prefixed.filter((group) => group.title === "system"),
  ].filter((group) => group.names.length > 0);
}

/** In at most so many columns. */
export function layOut(groups: Group[], closed: string[], most: number, cardHeight: number): Row[] {
  const rows: Row[] = [];
  let top = 0;
  for (const group of groups) {
    rows.push({ top, height: HEADING_PX, group, heading: true });
    top += HEADING_PX;
    // The fewest columns that need no more rows, so that four cards make a square.
    const needed = Math.ceil(group.names.length / Math.ceil(group.names.length / most));
    const columns = Math.min(Math.max(needed, 2), most);
    for (let i = 0; i < group.names.length && !closed.includes(group.id); i += columns) {
      rows.push({ top, height: cardHeight, group, columns, names: group.names.slice(i, i + columns) });
      top += cardHeight + GAP_PX;
    }
  }
  return rows;
}
