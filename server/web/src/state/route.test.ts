import assert from "node:assert/strict";
import { test } from "node:test";

import { route } from "../../tests/fixtures.ts";
import { change, link, readAddress, Route, toggle } from "./route.ts";

test("an address without a view is the list of runs", () => {
  for (const hash of ["", "#", "#/", "#/?q=a"]) assert.equal(Route.parse(hash).view, "runs");
  assert.equal(Route.parse("#/charts?q=a?b").view, "charts");
});

test("any name survives a link, and slashes stay readable", () => {
  for (const run of ["a b+c", "a&run=b#c?d", "%2F", "ü/😀", "line\nbreak"]) {
    assert.deepEqual(Route.parse(link("charts", { run })).list("run"), [run]);
  }
  assert.equal(link("compare", { run: ["p/a", "p/b"], log: true, from: 0n }), "#/compare?run=p/a&run=p/b&log=1&from=0");
});

test("undefined, false and empty text remove a parameter, and the first route stays", () => {
  const first = route("a=1&b=1&c=1&d=1&e=1");
  assert.equal(first.with({ a: undefined, b: false, c: "", d: [] }).href, "#/view?e=1");
  assert.equal(first.flag("a"), true);
});

test("an integer is exact, and anything else is none", () => {
  assert.equal(route("n=-9007199254740993").integer("n"), -9007199254740993n);
  for (const text of ["", "1.5", "1e3", "0x10", "9".repeat(31)])
    assert.equal(route(`n=${text}`).integer("n"), undefined);
});

test("a list has no repeats, and an unknown choice is the first", () => {
  assert.deepEqual(route("r=b&r=a&r=b").list("r"), ["b", "a"]);
  assert.equal(route("x=time").choice("x", ["step", "time"]), "time");
  assert.equal(route("x=other").choice("x", ["step", "time"]), "step");
});

test("a change is written to the history, unless it changes nothing", (t) => {
  const written = [];
  const record = (how) => (_state, _title, href) => written.push(`${how} ${href}`);
  globalThis.location = { hash: "#/charts?pin=a" };
  globalThis.history = { pushState: record("push"), replaceState: record("replace") };
  t.after(() => delete globalThis.location && delete globalThis.history);
  readAddress();
  toggle("pin", "b");
  toggle("pin", "a");
  change({ from: 1n }, "push");
  change({ from: "1" }, "push");
  assert.deepEqual(written, ["replace #/charts?pin=a&pin=b", "replace #/charts?pin=b", "push #/charts?pin=b&from=1"]);
});
