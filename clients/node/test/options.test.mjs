import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";

import { Client } from "breakerd";
import { TestClient } from "breakerd/testing";

import { filePolicy, matches } from "../dist/names.js";
import { connect, fakeService, offlineBreaker } from "./helpers.mjs";

const servers = ["127.0.0.1:1"];

test("a client's bad options fail at once, and give no secret away", () => {
  for (const [options, complaint] of [
    [{}, /no servers.*BREAKERD_SERVER/],
    [null, /must be an object/],
    [{ server: "x" }, /no option "server"; did you mean "servers"/],
    [{ servers: "http://127.0.0.1:1" }, /array of URLs/],
    [{ servers: ["ftp://127.0.0.1"] }, /server 1 is not a URL/],
    [{ servers: [...servers, "http://me:hunter2@127.0.0.1"] }, /server 2 cannot hold a user/],
    [{ servers: ["http://127.0.0.1/?key=hunter2"] }, /not a URL/],
    [{ servers, token: "hunter2\nmore" }, /cannot go in a header/],
    [{ servers, instance: "é".repeat(101) }, /over 200 bytes/],
    [{ servers, match: ["a b"] }, /not a breaker's pattern/],
    [{ servers, logger: console.log }, /info and warn/],
    [{ servers, logger: null }, /info and warn/],
    [{ servers, tls: { cert: "hunter2" } }, /PEM/],
  ]) {
    assert.throws(() => new Client(options), (error) => complaint.test(error.message) && !inspect(error).includes("hunter2"), inspect(options));
  }
});

test("a BREAKERD_DISABLED that is neither true nor false is an error", (t) => {
  process.env.BREAKERD_DISABLED = "maybe";
  t.after(() => delete process.env.BREAKERD_DISABLED);
  assert.throws(() => new Client({ servers }), /BREAKERD_DISABLED: 'maybe'/);
});

test("a breaker's bad options fail at once, and say what to give", async () => {
  for (const [options, complaint] of [
    [{ timeout: 100 }, /did you mean "callTimeout"/],
    [{ failure_percent: 10 }, /did you mean "failurePercent"/],
    [{ colour: 1 }, /expected one of window, /],
    [{ failurePercent: 0.5 }, /failurePercent is 0.5; give a whole number from 1 to 100, or 0 for off/],
    [{ cooldown: "30s" }, /cooldown is '30s'; give whole milliseconds/],
    [{ cooldown: false }, /from 1 to 86400000$/],
    [{ backoff: NaN }, /a multiplier from 1 to 100/],
    [{ adaptive: "yes" }, /true or false/],
    [{ classify: "ignored" }, /must be a function/],
  ]) {
    assert.throws(() => offlineBreaker(options), { name: "TypeError", message: complaint });
  }
  for (const name of ["", "-a", "a/b", "a\n", "a".repeat(201), undefined]) assert.throws(() => new TestClient().breaker(name), /not a breaker's name/);
  const breaker = offlineBreaker();
  await assert.rejects(breaker.run(Promise.resolve()), /run takes a function/);
  await assert.rejects(breaker.run(() => 1, { signal: new AbortController() }), /must be an AbortSignal/);
  await assert.rejects(breaker.run(() => 1, { fallback: 0 }), /must be a function/);
  assert.throws(() => breaker.wrapFetch(fetch), /must be an object/);
});

test("a name gives one breaker, whose options may be repeated but not changed", () => {
  const client = new TestClient();
  const options = () => ({ minCalls: 5, backoff: 1.15, shadow: false, classify: () => "ignored" });
  const breaker = client.breaker("dep", options());
  assert.equal(client.breaker("dep"), breaker);
  assert.equal(client.breaker("dep", options()), breaker);
  assert.throws(() => client.breaker("dep", { minCalls: 6 }), /another policy/);
  assert.throws(() => client.breaker("dep", { classify: () => "success" }), /another classifier/);
});

test("match narrows the stream, and the names that may be used", async (t) => {
  const service = await fakeService(t);
  const client = await connect(t, service, { match: ["stripe:*", "db"], token: "hunter2" });
  assert.equal(service.watches[0], "/v1/watch?match=stripe%3A*&match=db");
  assert.throws(() => client.breaker("mail"), /fits no pattern/);
  assert.doesNotMatch(inspect([client, client.breaker("stripe:eu")], { depth: 20, showHidden: true }), /hunter2/);
});

test("the most specific pattern of the config file wins each field", () => {
  const fits = (pattern) => ["a", "aa", "ab:ba", "b"].filter((name) => matches(pattern, name));
  assert.deepEqual(["*", "a", "a*a", "*b*b*"].map(fits), [["a", "aa", "ab:ba", "b"], ["a"], ["aa", "ab:ba"], ["ab:ba"]]);
  const policies = new Map(Object.entries({ "db:*": { probes: 3 }, "*:eu": { probes: 2, ramp: 2 }, "*b:e*": { ramp: 9, minCalls: 4 }, "*": { minCalls: 1, window: 10 } }));
  assert.deepEqual(filePolicy(policies, "db:eu"), { probes: 2, ramp: 2, minCalls: 4, window: 10 });
});
