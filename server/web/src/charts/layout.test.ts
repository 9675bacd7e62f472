import assert from "node:assert/strict";
import { test } from "node:test";

import { range } from "../../tests/fixtures.ts";
import { GAP_PX, groupNames, layOut } from "./layout.ts";

const grouped = (names, pins = []) => groupNames(names, pins).map(({ title, names }) => `${title}: ${names.join(" ")}`);
const group = (id, size) => ({ id, title: id, names: range(size).map((i) => `${id}${i}`) });

test("pins lead, then names without a prefix, and the machine's come last", () => {
  const groups = grouped(["system/cpu", "eval/a", "loss", "eval/b/c", "lr", "/odd"], ["lr", "gone"]);
  assert.deepEqual(groups, ["Pinned: lr", "Metrics: loss /odd", "eval: eval/a eval/b/c", "system: system/cpu"]);
});

test("more than three prefixes of one series each share a group", () => {
  assert.deepEqual(grouped(["a/x", "b/x", "c/x"]), ["a: a/x", "b: b/x", "c: c/x"]);
  assert.deepEqual(grouped(["a/x", "b/x", "c/x", "d/x", "system/x"]), ["Others: a/x b/x c/x d/x", "system: system/x"]);
});

test("a prefix cannot be taken for a built-in group", () => {
  const ids = groupNames(["loss", "lr", "main/a", "pinned/a"], ["lr"]).map(({ id }) => id);
  assert.equal(new Set(ids).size, 4);
});

test("every card is laid out once, in the fewest rows, and no row overlaps another", () => {
  for (const most of [1, 2, 3, 5]) {
    const groups = range(12).map((size) => group(`g${size}-`, size + 1));
    const rows = layOut(groups, [], most, 100);
    assert.deepEqual(
      rows.flatMap((row) => row.names ?? []),
      groups.flatMap(({ names }) => names),
    );
    for (const each of groups) {
      assert.equal(rows.filter((row) => row.group === each && row.names).length, Math.ceil(each.names.length / most));
    }
    rows
      .slice(1)
      .forEach(({ top }, i) => assert.equal(top, rows[i].top + rows[i].height + (rows[i].names ? GAP_PX : 0)));
  }
});

test("four cards make a square, and a closed group is only its heading", () => {
  const rows = layOut([group("a", 9), group("b", 4)], ["a"], 3, 100);
  assert.deepEqual(
    rows.map((row) => row.names?.length ?? row.group.id),
    ["a", "b", 2, 2],
  );
});
