// The test kit: forcing, its clock, and quotas with no service.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";

import { withCost, withPriority } from "breakerd";
import { TestClient } from "breakerd/testing";

import { attempt, fail, fakeService, fakeTime, HOUR, never, offlineBreaker, outcomes, repeat, runScript, tryCall } from "./helpers.mjs";

test("the test kit forces a breaker, before or after it exists", async () => {
  const client = new TestClient();
  client.forceOpen("dep");
  const breaker = client.breaker("dep", { minCalls: 1 });
  const twice = async () => (await repeat(2, () => attempt(breaker, fail({ reason: "made" }))))[1].reason;
  assert.equal(await twice(), "forced_open");
  client.forceClosed("dep");
  assert.equal(await twice(), "made");
  client.reset("dep");
  assert.equal(await twice(), "local_open");
  client.reset();
  assert.equal(breaker.state, "closed");
});

test("an application that declares its breakers at import is tested with no service, whatever the environment says", async (t) => {
  const service = await fakeService(t);
  const script = (imports) => `
    ${imports.join(";")};
    breakers.forceOpen("stripe");
    console.log(await checkout(() => "paid"));
    breakers.reset();
    console.log(await checkout(() => "paid"));
  `;
  const imports = ['import { breakers } from "breakerd/offline"', 'import { checkout } from "./test/fixtures/app.mjs"'];
  const env = { BREAKERD_SERVER: service.url };
  const runs = [runScript(script(imports)), runScript(script(imports), { ...env, BREAKERD_DISABLED: "true" }), runScript(script(imports.toReversed()), env, ["--import", "breakerd/offline"])];
  for (const { stdout } of await Promise.all(runs)) assert.equal(stdout, "queued: forced_open\npaid\n");
  await assert.rejects(runScript(script(imports.toReversed()), env), /import it first/);
  assert.deepEqual([service.watches, service.posts], [[], []]);
});

const [major, minor] = process.versions.node.split(".").map(Number);
const skip = major === 20 && minor < 11 && "node:test has these fake timers from Node 20.11";

for (const apis of [["setTimeout"], ["setTimeout", "Date"], ["setTimeout", "setInterval", "setImmediate", "Date"]]) {
  test(`fake timers move a cooldown and a timeout, for a breaker that was used before them: ${apis}`, { skip }, async (t) => {
    const breaker = offlineBreaker({ consecutiveFailures: 1, cooldown: 30_000, callTimeout: 5000 });
    await tryCall(breaker);
    t.mock.timers.enable({ apis });
    const move = (ms) => t.mock.timers.tick(ms);
    const call = attempt(breaker, never);
    move(5000);
    move(5000);
    assert.equal(breaker.stats.failures, 1);
    assert.deepEqual([(await call).name, await tryCall(breaker)], ["TimeoutError", "local_open"]);
    move(120_000);
    assert.deepEqual([await tryCall(breaker), breaker.state], ["made", "closed"]);
  });
}

test("no sliding period holds more than the limit, and a reset gives it back", async (t) => {
  const [move, client] = [fakeTime(t), new TestClient()];
  const breaker = client.breaker("dep", { rateLimit: "5/s" });
  assert.equal(await tryCall(breaker, { cost: 2 }), "made");
  move(600);
  assert.deepEqual(await repeat(4, () => tryCall(breaker)), ["made", "made", "made", "rate_limit"]);
  assert.deepEqual(await repeat(2, async (i) => (await attempt(breaker, never, { cost: 2 + i })).retryAfterMs), [400, 1000]);
  move(400);
  assert.deepEqual(await repeat(3, () => tryCall(breaker)), ["made", "made", "rate_limit"]);
  client.reset("dep");
  assert.deepEqual([await tryCall(breaker, { cost: 5 }), breaker.state, breaker.stats.refusals.rate_limit], ["made", "closed", 4]);
});

test("a call's own priority and cost beat those around it, and each leaves the other alone", async (t) => {
  const move = fakeTime(t);
  const [breaker, order] = [offlineBreaker({ rateLimit: "2/s", maxWait: HOUR }), []];
  const call = (label, options) => breaker.run(() => order.push(label), options);
  await withCost(2, () => call("spends all"));
  withPriority("background", () => {
    void call("background");
    void call("normal", { priority: "normal" });
    void withCost(2, () => nextTurn().then(() => call("critical, 2", { priority: "critical" })));
  });
  await nextTurn();
  const served = await repeat(2, async () => {
    move(1000);
    await nextTurn();
    return order.splice(0);
  });
  assert.deepEqual(served, [["spends all", "critical, 2"], ["normal", "background"]]);
});

test("a call that could not be served within maxWait is refused at once, and one that is passed over at its end", async (t) => {
  const move = fakeTime(t);
  const [hurried, breaker] = [500, 1500].map((maxWait) => offlineBreaker({ rateLimit: "1/s", maxWait }));
  assert.deepEqual(await repeat(2, () => tryCall(hurried)), ["made", "rate_limit"]);
  const calls = ["normal", "normal", "critical"].map((priority) => tryCall(breaker, { priority }));
  move(1000);
  assert.deepEqual(await Promise.all(calls), ["made", "rate_limit", "made"]);
});

test("a cancelled call gives up its place, and counts as nothing", async () => {
  const [breaker, caller] = [offlineBreaker({ rateLimit: "3/h", maxWait: 2 * HOUR }), new AbortController()];
  await tryCall(breaker);
  const calls = [tryCall(breaker, { cost: 3, signal: caller.signal }), tryCall(breaker)];
  await nextTurn();
  assert.deepEqual(outcomes(breaker), { successes: 1 });
  caller.abort("gone");
  assert.deepEqual(await Promise.all(calls), ["gone", "made"]);
  assert.deepEqual([outcomes(breaker), breaker.stats.refusals.rate_limit], [{ successes: 2 }, 0]);
});

test("at most 10,000 calls wait, and closing the client frees them", async () => {
  const client = new TestClient();
  const breaker = client.breaker("dep", { rateLimit: "1/h", maxWait: 2 * HOUR });
  const calls = Array.from({ length: 10_002 }, () => tryCall(breaker));
  assert.deepEqual([await calls[0], await calls.at(-1), breaker.stats.refusals.rate_limit], ["made", "rate_limit", 1]);
  await client.close();
  assert.deepEqual(new Set(await Promise.all([...calls.slice(1), tryCall(breaker)])), new Set(["rate_limit"]));
});

test("a bad priority or cost says what to write, uses no fallback, and counts as nothing", async () => {
  const breaker = offlineBreaker({ rateLimit: "20/s" });
  const before = breaker.stats;
  for (const [options, message] of [
    [{ priority: "high" }, /priority is 'high'; write critical, normal or background/], [{ priority: 1 }, /priority is 1/],
    ...[-1, 0, 1.5, "2", NaN, 2e9].map((cost) => [{ cost }, /write a whole number from 1 to 1000000000/]),
    [{ cost: 21 }, /allows only 20 in its period; split the call/],
  ]) {
    await assert.rejects(breaker.run(never, { ...options, fallback: () => "spare" }), message);
    await assert.rejects(breaker.wrapFetch({ fetch: never })("/", {}, options), message);
  }
  assert.throws(() => withPriority("urgent", never), /write critical/);
  assert.throws(() => withCost(0, never), /whole number/);
  assert.throws(() => withCost(1, Promise.resolve()), /takes a function/);
  assert.deepEqual(breaker.stats, before);
  const outer = offlineBreaker();
  await attempt(outer, () => breaker.run(never, { cost: 21 }));
  assert.deepEqual(outcomes(outer), { ignored: 1 });
});
