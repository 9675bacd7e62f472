// What the unit tests share.

import assert from "node:assert/strict";

import { create } from "@bufbuild/protobuf";
import { ChartSchema } from "@proto/query";
import { GetRunResponseSchema, RunSchema } from "@proto/run";
import { TensorSummarySchema } from "@proto/tensor";

import { pointAt } from "../src/charts/line.ts";
import { readSettings } from "../src/charts/settings.ts";
import { Route } from "../src/state/route.ts";

export const range = (length) => Array.from({ length }, (_, i) => i);
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const span = (low, high) => ({ low: BigInt(low), high: BigInt(high) });
export const route = (query = "") => Route.parse(`#/view?${query}`);
export const settings = (query = "") => readSettings(route(query));

/** The same numbers between 0 and 1 on every run. */
export function seeded(seed) {
  let state = seed * 104_729;
  return () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
}

export function assertClose(actual, expected, tolerance = 1e-9) {
  assert.ok(Math.abs(actual - expected) <= tolerance, `${actual} is not within ${tolerance} of ${expected}`);
}

/** With a bucket for each value. */
export function lineOf(values, stepOf = (i) => i) {
  return { label: "", style: 0, marks: [], buckets: values.map((value, i) => pointAt(BigInt(stepOf(i)), value)) };
}

/** With a point at each step, whose value is the step. */
export function chartOf(steps, more = {}) {
  const exact = steps.map(BigInt);
  const columns = { firstSteps: exact, lastSteps: exact, mins: steps, maxes: steps, means: steps };
  return create(ChartSchema, { run: "a", name: "loss", ...columns, counts: steps.map(() => 1n), ...more });
}

export function runInfo({ name = "a", attempts = [], ...more } = {}) {
  return { run: create(RunSchema, { name }), details: create(GetRunResponseSchema, { attempts }), alerts: [], ...more };
}

/** As tensor.proto defines it. */
export function summaryOf(values) {
  const finite = values.filter(Number.isFinite);
  const mean = sum(finite) / finite.length;
  const count = (wanted) => BigInt(values.filter((value) => Object.is(value, wanted)).length);
  const binOf = (size) => {
    const exponent = Math.floor(Math.log2(size));
    return 32 * exponent + Math.floor((size / 2 ** exponent - 1) * 32);
  };
  const side = (sign) => {
    const all = finite.filter((value) => Math.sign(value) === sign).map((value) => binOf(Math.abs(value)));
    const bins = [...new Set(all)].sort((a, b) => a - b);
    return [bins, bins.map((bin) => BigInt(all.filter((each) => each === bin).length))];
  };
  const [[negativeBins, negativeCounts], [positiveBins, positiveCounts]] = [side(-1), side(1)];
  return create(TensorSummarySchema, {
    count: BigInt(values.length),
    nanCount: count(NaN),
    posInfCount: count(Infinity),
    negInfCount: count(-Infinity),
    zeroCount: count(0),
    min: finite.length > 0 ? Math.min(...finite) : NaN,
    max: finite.length > 0 ? Math.max(...finite) : NaN,
    mean,
    std: Math.sqrt(sum(finite.map((value) => (value - mean) ** 2)) / finite.length),
    histogram: { negativeBins, negativeCounts, positiveBins, positiveCounts },
  });
}

/** Answers the JSON API in place of `fetch` for one test, and returns the requests of each method. */
export function fakeServer(test, methods) {
  const requests = Object.fromEntries(Object.keys(methods).map((name) => [name, []]));
  test.mock.method(globalThis, "fetch", (path, { body }) => {
    const [name, request] = [path.replace("api/v1/", ""), JSON.parse(body)];
    requests[name].push(request);
    const reply = methods[name](request);
    return Promise.resolve(reply instanceof Response ? reply : Response.json(reply));
  });
  return requests;
}
