import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";

import * as format from "../format.ts";
import { change, type Route, useRoute } from "../state/route.ts";
import { Icon } from "./icon.tsx";

type SortKey = string | number | bigint | undefined;

export interface Column<T> {
  title: ComponentChildren;
  cell: (row: T) => ComponentChildren;
  /** The column's name in the address, and what it sorts by. */
  sort?: { id: string; by: (row: T) => SortKey };
  /** "rest" takes all spare width, and "optional" is left out of a narrow window. */
  kind?: "number" | "tight" | "wide" | "rest" | "optional";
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
export function sorted<T>(rows: T[], columns: Column<T>[], route: Route): T[] {
  const order = route.text("sort");
  const by = columns.find(({ sort }) => sort?.id === order.replace(/^-/, ""))?.sort?.by;
  return by ? rows.toSorted((a, b) => compare(by(a), by(b), order.startsWith("-") ? -1 : 1)) : rows;
}

function Heading<T>({ column: { title, sort, kind } }: { column: Column<T> }) {
  const order = useRoute().text("sort");
  const direction = sort && (order === sort.id ? "ascending" : order === `-${sort.id}` ? "descending" : undefined);
  const next = sort && (direction === "ascending" ? `-${sort.id}` : !direction && sort.id);
  return (
    <th scope="col" class={kind} aria-sort={direction}>
      {sort ? (
        <button type="button" class="sorter" onClick={() => change({ sort: next })}>
          <span class="name">{title}</span>
          <Icon name="chevron" />
        </button>
      ) : (
        title
      )}
    </th>
  );
}

interface Props<T> {
  label: string;
  rows: T[];
  columns: Column<T>[];
  keyOf: (row: T) => string;
  classOf?: (row: T) => string;
  page?: number;
}

/** It shows a page of rows, and more on request. */
export function Table<T>({ label, rows, columns, keyOf, classOf, page = 100 }: Props<T>) {
  const [limit, setLimit] = useState(page);
  const ordered = sorted(rows, columns, useRoute());
  return (
    <>
      <div class="table-scroll">
        <table aria-label={label}>
          <thead>
            <tr>
              {columns.map((column) => (
                <Heading column={column} />
              ))}
            </tr>
          </thead>
          <tbody>
            {ordered.slice(0, limit).map((row) => (
              <tr key={keyOf(row)} class={classOf?.(row)}>
                {columns.map((column) => (
                  <td class={column.kind}>{column.cell(row)}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {rows.length > limit && (
        <p class="table-more">
          <span class="muted">
            {format.integer(limit)} of {format.integer(rows.length)}
          </span>
          <button type="button" class="button" onClick={() => setLimit(4 * limit)}>
            Show more
          </button>
        </p>
      )}
    </>
  );
}
