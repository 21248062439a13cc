import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";

import { Client } from "breakerd";
import { TestClient } from "breakerd/testing";

import { matches } from "../dist/names.js";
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
    [{ rateLimit: 20 }, /rateLimit: 20 has no period; write "20\/s" for a second/],
    [{ rateLimit: "20" }, /has no period/],
    [{ rateLimit: "20/fortnight" }, /not whole seconds up to a day; write "20\/s", "20\/m"/],
    [{ rateLimit: "20/500ms" }, /not whole seconds/],
    [{ rateLimit: "20/2d" }, /up to a day/],
    [{ rateLimit: "1,5/s" }, /is not a limit; write a whole number and a period/],
    [{ rateLimit: "-1/s" }, /is not a limit/],
    [{ rateLimit: null }, /is not a limit/],
    [{ rateLimit: "0/s" }, /out of range; give 1 to 1000000000 in a period, or "off"/],
    [{ maxWait: "2s" }, /whole milliseconds/],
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

test("a star in a pattern stands for any run of characters", () => {
  const fits = (pattern) => ["a", "aa", "ab:ba", "b"].filter((name) => matches(pattern, name));
  assert.deepEqual(["*", "a", "a*a", "*b*b*"].map(fits), [["a", "aa", "ab:ba", "b"], ["a"], ["aa", "ab:ba"], ["ab:ba"]]);
});

test("the service is told the policy in code, without what is the process's own", async (t) => {
  const service = await fakeService(t);
  const client = await connect(t, service);
  const policies = [
    [undefined, {}],
    [{ callTimeout: 5, maxConcurrent: 5, shadow: false }, {}],
    [{ adaptive: false, shadow: true, backoff: 1.15, ramp: false, maxWait: 2000 }, { adaptive: false, shadow: true, backoff: 1.15, ramp: "0ms", max_wait: "2000ms" }],
    ...Object.entries({ "20/s": "20/s", " 20/S ": "20/s", "20 per second": "20/s", "1,200/min": "1200/60s", "100/10s": "100/10s", "5 per 2 hours": "5/7200s", "1/d": "1/86400s", off: "off" })
      .map(([rateLimit, sent]) => [{ rateLimit }, { rate_limit: sent }]),
  ];
  policies.forEach(([options], i) => client.breaker(`dep${i}`, options));
  await client.flush();
  assert.deepEqual(policies.map((_, i) => service.entries().find(({ name }) => name === `dep${i}`).policy), policies.map(([, sent]) => sent));
});
