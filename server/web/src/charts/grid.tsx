import { useLayoutEffect, useMemo, useState } from "preact/hooks";

import type { RunInfo } from "../api/run_info.ts";
import * as format from "../format.ts";
import { toggle, useRoute } from "../state/route.ts";
import { Icon } from "../ui/icon.tsx";
import { ErrorNotice } from "../ui/notices.tsx";
import { useWidth } from "../ui/size.ts";
import { Card } from "./card.tsx";
import { useChartCache } from "./cache.ts";
import { GAP_PX, type Group, groupNames, layOut, type Row } from "./layout.ts";
import type { ChartSettings } from "./settings.ts";

const NARROWEST_CARD_PX = 380;
/** Rows within so much of the window are drawn too, and so many beyond those are fetched. */
const BEYOND_PX = 150;
const ROWS_AHEAD = 3;

/** The indexes of the rows in the window. */
function useRowsInSight(container: HTMLElement | null, rows: Row[]): { first: number; end: number } {
  const [range, setRange] = useState({ first: 0, end: 0 });
  useLayoutEffect(() => {
    if (!container) return;
    const look = () => {
      const top = -container.getBoundingClientRect().top;
      const first = Math.max(
        rows.findIndex((row) => row.top + row.height >= top - BEYOND_PX),
        0,
      );
      const end = rows.findLastIndex((row) => row.top <= top + innerHeight + BEYOND_PX) + 1;
      setRange((old) => (old.first === first && old.end === end ? old : { first, end }));
    };
    look();
    const abort = new AbortController();
    for (const type of ["scroll", "resize"]) addEventListener(type, look, { passive: true, signal: abort.signal });
    // What lies above may grow or shrink.
    const observer = new ResizeObserver(look);
    observer.observe(document.body);
    return () => {
      abort.abort();
      observer.disconnect();
    };
  }, [container, rows]);
  return range;
}

function Heading({ group, open }: { group: Group; open: boolean }) {
  return (
    <h2 class="group-heading">
      <button type="button" aria-expanded={open} onClick={() => toggle("closed", group.id)}>
        <Icon name="chevron" />
        <span class="name">{group.title}</span>
        <span class="muted">{format.integer(group.names.length)}</span>
      </button>
    </h2>
  );
}

/** A chart of each name, with a line for each run. */
export function ChartGrid({ runs, names, settings }: { runs: RunInfo[]; names: string[]; settings: ChartSettings }) {
  const route = useRoute();
  const [container, width, measure] = useWidth();
  const enlarged = route.text("chart");
  const groups = useMemo(() => groupNames(names, route.list("pin")), [names, route]);

  const largest = groups.reduce((most, group) => Math.max(most, group.names.length), 1);
  const fitting = Math.max(Math.floor((width + GAP_PX) / (NARROWEST_CARD_PX + GAP_PX)), 1);
  const columns = enlarged ? 1 : Math.min(fitting, largest);
  const rows = useMemo((): Row[] => {
    if (!enlarged) return layOut(groups, route.list("closed"), columns, columns < fitting ? 280 : 250);
    const height = Math.min(Math.max(innerHeight - 290, 320), width);
    return [{ top: 0, height, group: { id: "enlarged", title: "", names: [] }, columns: 1, names: [enlarged] }];
  }, [groups, route, columns, fitting, enlarged, width]);

  const { first, end } = useRowsInSight(width > 0 ? container : null, rows);
  const inSight = rows.slice(first, end);
  const nearby = rows.slice(Math.max(first - ROWS_AHEAD, 0), end && end + ROWS_AHEAD);
  const namesOf = (some: Row[]) => some.flatMap((row) => ("names" in row ? row.names : []));
  const wanted = { inSight: namesOf(inSight), nearby: namesOf(nearby) };
  const widthOf = (across: number) => Math.floor((width - GAP_PX * (across - 1)) / across);
  const cache = useChartCache(runs, wanted, settings, widthOf(columns));
  const [pins, closed, last] = [route.list("pin"), route.list("closed"), rows.at(-1)];
  return (
    <>
      <ErrorNotice error={cache.error} />
      <div class="chart-grid" ref={measure} style={{ height: `${last ? last.top + last.height : 0}px` }}>
        {inSight.flatMap((row) => {
          const box = (left: number, across: number) => ({
            top: `${row.top}px`,
            height: `${row.height}px`,
            left: `${left}px`,
            width: `${across}px`,
          });
          if (!("names" in row)) {
            return (
              <div key={`heading ${row.group.id}`} style={box(0, width)}>
                <Heading group={row.group} open={!closed.includes(row.group.id)} />
              </div>
            );
          }
          const across = widthOf(row.columns);
          return row.names.map((name, column) => (
            <div key={`card ${name}`} style={box(column * (across + GAP_PX), across)}>
              <Card
                {...{ name, runs, settings }}
                charts={cache.data?.get(name)?.charts}
                width={across}
                height={row.height}
                pinned={pins.includes(name)}
                enlarged={name === enlarged}
              />
            </div>
          ));
        })}
      </div>
    </>
  );
}
