import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";

import * as format from "../format.ts";
import { change, useRoute } from "../state/route.ts";
import { Icon } from "./icon.tsx";
import { type Sortable, sorted } from "./sorting.ts";

export interface Column<T> extends Sortable<T> {
  title: ComponentChildren;
  cell: (row: T) => ComponentChildren;
  /** "rest" takes all spare width, and "optional" is left out of a narrow window. */
  kind?: "number" | "tight" | "wide" | "rest" | "optional";
}

/** Text that may be cut short, and is then read by pointing at it. */
export function Name({ text, kind = "" }: { text?: string; kind?: string }) {
  return (
    <span class={`name ${kind}`} title={text}>
      {text ?? "–"}
    </span>
  );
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
