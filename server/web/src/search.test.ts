import assert from "node:assert/strict";
import { test } from "node:test";

import { range, seeded } from "../tests/fixtures.ts";
import { readConfig } from "./config.ts";
import { matcher, runMatcher } from "./search.ts";

const NAMES = ["train/loss", "eval/Loss", "eval/cer", "lr", "a-b", "x.y", "xzy"];
const found = (query) => NAMES.filter((name) => matcher(query)(name));

test("every word must be in the text, in any order and case", () => {
  assert.deepEqual(found("LOSS"), ["train/loss", "eval/Loss"]);
  assert.deepEqual(found(" loss \t eval "), ["eval/Loss"]);
  assert.deepEqual(found(""), NAMES);
});

test("a word after a minus must be absent, and any other minus is text", () => {
  assert.deepEqual(found("eval -loss"), ["eval/cer"]);
  assert.deepEqual(found("loss -t*n"), ["eval/Loss"]);
  assert.deepEqual(found("-"), ["a-b"]);
  assert.deepEqual(found("a-b"), ["a-b"]);
});

test("no character but the star is special", () => {
  assert.deepEqual(found("x.y"), ["x.y"]);
  assert.deepEqual(found("(["), []);
});

test("stars match as .* does in a regular expression", () => {
  const random = seeded(1);
  const text = (letters, most) =>
    range(Math.ceil(random() * most))
      .map(() => letters[Math.floor(random() * letters.length)])
      .join("");
  for (let i = 0; i < 2000; ++i) {
    const [pattern, name] = [text("ab*", 6), text("ab", 8)];
    assert.equal(matcher(pattern)(name), new RegExp(pattern.replaceAll("*", ".*")).test(name), `${pattern} ${name}`);
  }
});

const RUNS = {
  small: '{"lr": 0.0003, "layers": 2, "optim": {"Name": "Adam"}, "seed": 9007199254740993}',
  large: '{"lr": 0.00035, "layers": 24, "optim": {"Name": "AdamW"}, "seed": 9007199254740992}',
};
const runs = (query) =>
  Object.keys(RUNS).filter((name) => runMatcher(query)({ name, tags: [`tag-${name[0]}`] }, readConfig(RUNS[name])));

test("a run is found by its name, its tags and its config", () => {
  assert.deepEqual(runs("sma"), ["small"]);
  assert.deepEqual(runs("tag-l"), ["large"]);
  assert.deepEqual(runs("adamw"), ["large"]);
  assert.deepEqual(runs(""), ["small", "large"]);
});

test("key=value takes the whole value, unless it has a star", () => {
  assert.deepEqual(runs("layers=2"), ["small"]);
  assert.deepEqual(runs("-layers=2"), ["large"]);
  assert.deepEqual(runs("optim.name=adam"), ["small"]);
  assert.deepEqual(runs("optim.name=adam*"), ["small", "large"]);
});

test("key=value compares numbers as numbers, and long integers by every digit", () => {
  assert.deepEqual(runs("lr=3e-4"), ["small"]);
  assert.deepEqual(runs("layers=24.0"), ["large"]);
  assert.deepEqual(runs("seed=9007199254740993"), ["small"]);
});
