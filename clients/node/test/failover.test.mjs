// Failover: which dependencies are tried, and which error is given.

import assert from "node:assert/strict";
import { test } from "node:test";

import { failover, RefusedError } from "breakerd";
import { TestClient } from "breakerd/testing";

import { hold } from "./helpers.mjs";

const classify = (error) => (error.message.endsWith("declined") ? "success" : "failure");

for (const [east, west, idempotent, wantTried, want] of [
  ["ok", "ok", true, "east", "east"],
  ["open", "ok", false, "west", "west"],
  ["down", "ok", true, "east west", "west"],
  ["down", "ok", false, "east", "east is down"],
  ["declined", "ok", true, "east", "east is declined"],
  ["aborted", "ok", true, "east", "east is aborted"],
  ["refused inside", "ok", false, "east", "open"],
  ["down", "down", true, "east west", "west is down"],
  ["down", "open", true, "east", "east is down"],
  ["open", "full", true, "", "bulkhead"],
  ["full", "open", true, "", "bulkhead"],
]) {
  test(`failover with east ${east}, west ${west} and idempotent ${idempotent}`, async () => {
    const [client, conditions, tried, caller] = [new TestClient(), { east, west }, [], new AbortController()];
    const breakers = ["east", "west"].map((name) => client.breaker(name, { maxConcurrent: 1, classify }));
    for (const breaker of breakers) {
      if (conditions[breaker.name] === "open") client.forceOpen(breaker.name);
      if (conditions[breaker.name] === "full") hold(breaker);
    }
    const got = await failover(breakers, async (name) => {
      tried.push(name);
      if (conditions[name] === "ok") return name;
      if (conditions[name] === "aborted") caller.abort();
      throw conditions[name] === "refused inside" ? new RefusedError("inner", "open", 0) : new Error(`${name} is ${conditions[name]}`);
    }, { idempotent, signal: caller.signal }).catch((error) => error.reason ?? error.message);
    assert.deepEqual([tried.join(" "), got], [wantTried, want]);
  });
}

test("failover passes a cost on, and explains bad arguments", async () => {
  const client = new TestClient();
  const breakers = ["east", "west"].map((name) => client.breaker(name, { rateLimit: "10/h" }));
  const ask = () => failover(breakers, (name) => name, { cost: 7 });
  assert.deepEqual([await ask(), await ask()], ["east", "west"]);
  await assert.rejects(failover([], ask), /array of breakers/);
  await assert.rejects(failover(["east"], ask), /array of breakers/);
  await assert.rejects(failover(breakers, ask, { retry: true }), /no option "retry"/);
});
