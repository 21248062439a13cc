// The real `openai` package, against a mock of its API on loopback.

import assert from "node:assert/strict";
import { test } from "node:test";

import { refusalOf, withCost } from "breakerd";
import { openaiFetch } from "breakerd/openai";
import { TestClient } from "breakerd/testing";
import OpenAI from "openai";

import { attempt, eventually, outcomes, serve } from "./helpers.mjs";

/** The mock gives each of `replies` in turn: a status, "hang" or "stream". */
async function start(t, replies, policy, sdkOptions) {
  const seen = { requests: 0, attempts: 0 };
  const url = await serve(t, (_, response) => {
    const reply = replies[seen.requests++];
    if (reply === "stream") response.writeHead(200, { "content-type": "text/event-stream" }).write('data: {"id":"part"}\n\n');
    else if (reply !== "hang") response.writeHead(reply, { "content-type": "application/json", "retry-after-ms": "1" }).end('{"id":"done"}');
  });
  const client = new TestClient();
  const breaker = client.breaker("openai", policy);
  const guarded = openaiFetch(breaker);
  const fetch = (...args) => (seen.attempts++, guarded(...args));
  const openai = new OpenAI({ baseURL: url, apiKey: "test", fetch, ...sdkOptions });
  const ask = (body, options) => openai.chat.completions.create({ model: "m", messages: [], ...body }, options).catch((error) => error);
  return { client, breaker, seen, ask };
}

test("each of the SDK's attempts counts, and a throttled one says so", async (t) => {
  const { breaker, ask } = await start(t, [429, 500, 200]);
  assert.equal((await ask()).id, "done");
  assert.deepEqual(outcomes(breaker), { http_429: 1, http_500: 1, successes: 1 });
});

test("a refusal is not retried, and refusalOf recognises it", async (t) => {
  const { client, seen, ask } = await start(t, []);
  client.forceOpen("openai");
  const error = await ask();
  assert.deepEqual([refusalOf(error)?.reason, error.status, seen], ["forced_open", 503, { requests: 0, attempts: 1 }]);
  const outer = client.breaker("outer");
  await attempt(outer, () => Promise.reject(error));
  assert.deepEqual(outcomes(outer), { ignored: 1 });
});

test("each attempt takes its cost, and the provider's own 429 is no refusal", async (t) => {
  const { seen, ask } = await start(t, [429, 429, 429], { rateLimit: "100/h" });
  const error = await withCost(40, ask);
  assert.deepEqual([refusalOf(error)?.reason, error.status, seen], ["rate_limit", 429, { requests: 2, attempts: 3 }]);
  const throttled = await ask({}, { maxRetries: 0 });
  assert.deepEqual([throttled.status, refusalOf(throttled)], [429, undefined]);
});

test("a cost that the limit can never grant is not retried either", async (t) => {
  const { seen, ask } = await start(t, [], { rateLimit: "100/h" });
  const error = await withCost(101, ask);
  assert.match(error.message, /split the call/);
  assert.deepEqual([refusalOf(error), seen.attempts], [undefined, 1]);
});

test("the SDK's timeout is a failure, and the caller's abort is not", async (t) => {
  const { breaker, seen, ask } = await start(t, ["hang", "hang"], {}, { maxRetries: 0 });
  const caller = new AbortController();
  const cancelled = ask({}, { signal: caller.signal });
  await eventually(() => seen.requests === 1);
  caller.abort();
  assert.ok((await cancelled) instanceof OpenAI.APIUserAbortError);
  assert.ok((await ask({}, { timeout: 1000 })) instanceof OpenAI.APIConnectionTimeoutError);
  assert.deepEqual(outcomes(breaker), { ignored: 1, timeout: 1 });
});

test("a stream that the caller leaves is a success", async (t) => {
  const { breaker, ask } = await start(t, ["stream"]);
  for await (const part of await ask({ stream: true })) {
    assert.equal(part.id, "part");
    break;
  }
  await eventually(() => breaker.stats.successes === 1);
  assert.deepEqual(outcomes(breaker), { successes: 1 });
});
