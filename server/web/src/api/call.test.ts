import assert from "node:assert/strict";
import { test } from "node:test";

import { QueryService } from "@proto/query";

import { fakeServer } from "../../tests/fixtures.ts";
import { call } from "./call.ts";
import { connected, refusals } from "./http.ts";

const { getCharts } = QueryService.method;

test("steps travel exactly, NaN is read, and a newer server's fields are passed over", async (t) => {
  const reply = { charts: [{ firstSteps: ["9007199254740993"], means: ["NaN"], addedLater: 1 }] };
  const requests = fakeServer(t, { GetCharts: () => reply });
  const { charts } = await call(getCharts, { selection: { firstStep: 2n ** 53n + 1n } });
  assert.deepEqual(requests.GetCharts, [{ selection: { firstStep: "9007199254740993" } }]);
  assert.deepEqual([charts[0].firstSteps, charts[0].means], [[2n ** 53n + 1n], [NaN]]);
});

test("a refusal keeps its code and its message, and one that wants a token is counted", async (t) => {
  const refusal = { code: "UNAUTHENTICATED", message: "no token" };
  fakeServer(t, { GetCharts: () => Response.json(refusal, { status: 401 }) });
  const before = refusals.get();
  await assert.rejects(call(getCharts, {}), refusal);
  assert.deepEqual([refusals.get(), connected.get()], [before + 1, true]);
});

test("a proxy's error page or a failed connection means that the server is unreachable, until it answers", async (t) => {
  let answer;
  fakeServer(t, { GetCharts: () => answer() });
  const refuse = () => {
    throw new TypeError("Failed to fetch");
  };
  for (const failure of [() => new Response("<h1>Bad Gateway</h1>", { status: 502 }), refuse]) {
    answer = failure;
    await assert.rejects(call(getCharts, {}), { code: "UNREACHABLE" });
    assert.equal(connected.get(), false);
    answer = () => ({});
    await call(getCharts, {});
    assert.equal(connected.get(), true);
  }
});
