import assert from "node:assert/strict";
import { test } from "node:test";

import { configKeys, differs, readConfig, shareDone, sortKey } from "./config.ts";

const read = (value) => readConfig(JSON.stringify(value));

test("nested keys become dotted paths, while lists and empty objects stay whole", () => {
  const config = read({ a: { b: { c: 1 }, d: [1, { e: 2 }] }, f: {}, g: null, h: true });
  assert.deepEqual(Object.fromEntries(config), { "a.b.c": "1", "a.d": '[1,{"e":2}]', f: "{}", g: "null", h: "true" });
  assert.equal(readConfig("").size, 0);
});

test("an integer that a double cannot hold keeps its digits", () => {
  const config = readConfig('{"seed": 18446744073709551615, "seeds": [-9007199254740993]}');
  assert.deepEqual([...config.values()], ["18446744073709551615", "[-9007199254740993]"]);
});

test("text is quoted only where it could be taken for another type", () => {
  for (const text of ["1", "-0.5", "3e-4", "true", "null", "[1]", "{}", '"a"', ""]) {
    assert.equal(read({ text }).get("text"), JSON.stringify(text));
  }
  for (const text of ["adam", "v1", "two words"]) assert.equal(read({ text }).get("text"), text);
});

test("a key differs if its value, its type or its presence does", () => {
  const configs = [read({ same: 1, value: 1, type: 1, gone: 1 }), read({ same: 1, value: 2, type: "1", added: 1 })];
  assert.deepEqual(configKeys(configs), ["same", "value", "type", "gone", "added"]);
  const differing = configKeys(configs).filter((key) => differs(configs, key));
  assert.deepEqual(differing, ["value", "type", "gone", "added"]);
});

test("numbers sort as numbers", () => {
  assert.deepEqual(["1e-3", "10", '"10"', "adam", undefined].map(sortKey), [0.001, 10, '"10"', "adam", undefined]);
});

test("progress is measured against the surest total that the run has not passed", () => {
  const done = (config) => shareDone({ lastStep: 250n, lastEpoch: 2n }, read(config));
  assert.deepEqual(done({ steps: 500, trainer: { max_steps: 1000 } }), {
    share: 0.25,
    text: "25% of trainer.max_steps",
  });
  assert.deepEqual(done({ max_steps: -1, steps: 100, epochs: 4 }), { share: 0.5, text: "50% of epochs" });
  assert.equal(done({ warmup: { steps: 500 } }), undefined);
  assert.equal(shareDone({ lastStep: 1n }, read({ epochs: 4 })), undefined);
});
