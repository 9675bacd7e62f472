import type { Route } from "../state/route.ts";

type SortKey = string | number | bigint | undefined;

export interface Sortable<T> {
  /** The column's name in the address, and what it sorts by. */
  sort?: { id: string; by: (row: T) => SortKey };
}

const NATURAL = new Intl.Collator("en", { numeric: true });

function compare(a: SortKey, b: SortKey, direction: number): number {
  // Whichever the direction, NaN comes after the numbers, and what is absent comes last.
  const rank = (key: SortKey) => (key === undefined ? 3 : Number.isNaN(key) ? 2 : typeof key === "string" ? 1 : 0);
  if (rank(a) !== rank(b) || a === undefined || b === undefined) return rank(a) - rank(b);
  if (typeof a === "string" && typeof b === "string") return direction * NATURAL.compare(a, b);
  return direction * (a < b ? -1 : Number(a > b));
}

/** In the order that the address gives, as sort=COLUMN or sort=-COLUMN. */
export function sorted<T>(rows: T[], columns: Sortable<T>[], route: Route): T[] {
  const order = route.text("sort");
  const by = columns.find(({ sort }) => sort?.id === order.replace(/^-/, ""))?.sort?.by;
  return by ? rows.toSorted((a, b) => compare(by(a), by(b), order.startsWith("-") ? -1 : 1)) : rows;
}
