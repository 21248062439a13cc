// Permits, against a service that answers each ask as the test says.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { withCost, withPriority } from "breakerd";

import { assumedRate, OwnPermits } from "../dist/own-permits.js";
import { attempt, connect, eventually, fail, fakeService, hold, HOUR, never, repeat, tryCall, view } from "./helpers.mjs";

const quota = (policy) => ({ state: "closed", policy: { max_cost: 100, ...policy } });
const sum = (costs) => costs.reduce((total, cost) => total + cost, 0);
const NONE = { ask_after_ms: HOUR, reason: "rate_limit" };

/** `service.give` answers each want, and `service.wants` lists them. */
async function start(t, fields, give, grant) {
  const service = await fakeService(t, { snapshot: { views: [view(fields)] } });
  Object.assign(service, { give, wants: [] });
  service.answer = ({ breakers: [{ wants = [] } = {}] }) => {
    service.wants.push(...wants);
    const permits = wants.map((want) => ({ priority: want.priority, valid_ms: HOUR, ...service.give(want) }));
    return { grants: [{ name: "dep", generation: "generation1", permits, ...grant }] };
  };
  const client = await connect(t, service);
  const breaker = client.breaker("dep");
  await client.flush();
  return { service, client, breaker };
}

describe("a limited breaker", () => {
  test("asks once for a batch, spends it from memory, and then refuses from memory", async (t) => {
    const { service, client, breaker } = await start(t, quota(), () => ({ count: 10, ...NONE }));
    assert.deepEqual(await repeat(5, () => tryCall(breaker, { cost: 3 })), ["made", "made", "made", "rate_limit", "rate_limit"]);
    const { retryAfterMs } = await attempt(breaker, never, { cost: 2 });
    assert.deepEqual([Math.round(retryAfterMs / 60_000), breaker.state, await tryCall(breaker)], [60, "closed", "made"]);
    await client.flush();
    assert.deepEqual(service.wants.map(({ priority, costs, offered, held }) => [priority, costs, offered, held]), [["normal", [3], 3, 0]]);
    assert.equal(service.total("refused"), 3);
  });

  test("spends permits of its priority or a lower one", async (t) => {
    const { breaker } = await start(t, quota(), ({ priority }) => ({ count: priority === "normal" ? 3 : 0, ...NONE }));
    const results = await repeat(5, (i) => tryCall(breaker, { priority: ["normal", "background", "critical", "normal", "critical"][i] }));
    assert.deepEqual(results, ["made", "rate_limit", "made", "made", "rate_limit"]);
  });

  test("gives a grant to waiting calls by priority and then in order, and asks again within maxWait", async (t) => {
    const { service, breaker } = await start(t, quota({ max_wait_ms: HOUR }), ({ priority }) => ({ count: priority === "background" ? 1 : 0, valid_ms: 0, ask_after_ms: 1 }));
    const order = [];
    const call = (label) => breaker.run(() => order.push(label));
    await Promise.all([withPriority("background", () => call("last")), call("a"), withPriority("critical", () => call("first")), call("b")]);
    assert.deepEqual(order, ["first", "a", "b", "last"]);
    assert.deepEqual(service.wants.slice(0, 3).map(({ priority, costs }) => [priority, costs]), [["critical", [1]], ["normal", [1, 1]], ["background", [1]]]);
  });

  test("refuses a call as soon as no ask can come within maxWait, and when it is open at the first answer", async (t) => {
    for (const [fields, answer, reason] of [[quota({ max_wait_ms: HOUR / 2 }), NONE, "rate_limit"], [{ policy: { max_wait_ms: HOUR } }, { ask_after_ms: 50 }, "open"], [quota(), {}, "rate_limit"]]) {
      const { service, breaker } = await start(t, fields, () => answer);
      assert.deepEqual([await tryCall(breaker), service.wants.length], [reason, 1]);
    }
  });

  test("at a slow pace, asks as soon as a view comes only for critical calls", async (t) => {
    const { service, client, breaker } = await start(t, { state: "closed" }, () => ({ count: 1 }), { generation: "generation2" });
    const { answer } = service;
    service.answer = (body) => ({ ...answer(body), pace_ms: 2000 });
    await tryCall(breaker);
    await client.flush();
    service.push("view", view({ state: "half_open", version: 6, generation: "generation2" }));
    await eventually(() => breaker.state !== "closed");
    assert.deepEqual([await tryCall(breaker), await tryCall(breaker, { priority: "critical" })], ["half_open", "made"]);
    await eventually(async () => (await tryCall(breaker)) === "made");
  });

  test("takes one permit a call when it has no rate limit, and reports at once when asked to", async (t) => {
    const { service, client, breaker } = await start(t, { state: "half_open" }, () => ({ count: 1, ask_after_ms: HOUR, reason: "half_open" }), { prompt: true });
    const { answer } = service;
    service.answer = (body) => ({ ...answer(body), pace_ms: 2000 });
    const call = await breaker.run(async () => {
      await tryCall(client.breaker("paced"));
      return tryCall(breaker);
    }, { cost: 500 });
    assert.deepEqual([call, await tryCall(breaker), service.wants[0].costs], ["made", "half_open", [1]]);
    await eventually(() => service.total("successes") > 0);
    assert.deepEqual(service.posts.find(({ breakers }) => breakers.some(({ successes }) => successes)).breakers.map(({ name }) => name), ["dep"]);
  });

  test("serves a burst that is larger than one want can list", async (t) => {
    const { service, breaker } = await start(t, quota({ max_wait_ms: HOUR }), ({ costs }) => ({ count: sum(costs) }));
    assert.deepEqual(new Set(await Promise.all(Array.from({ length: 600 }, () => tryCall(breaker)))), new Set(["made"]));
    assert.deepEqual(service.wants.slice(0, 3).map(({ costs }) => costs.length), [256, 256, 88]);
  });

  test("reports the permits that expire", async (t) => {
    const { service, breaker } = await start(t, quota(), () => ({ count: 5, valid_ms: 0, ...NONE }));
    assert.deepEqual(await repeat(2, () => tryCall(breaker)), ["made", "rate_limit"]);
    await eventually(() => service.total("unused") === 4);
  });

  test("drops its permits at a new generation, and may ask again at any new version", async (t) => {
    const { service, breaker } = await start(t, quota(), () => ({ count: 2, ...NONE }));
    assert.deepEqual(await repeat(3, () => tryCall(breaker)), ["made", "made", "rate_limit"]);
    service.push("view", view({ ...quota(), version: 6 }));
    await eventually(async () => (await tryCall(breaker)) === "made");
    service.answer = () => ({ grants: [{ name: "dep", generation: "generation2", permits: [{ priority: "normal", ask_after_ms: HOUR }] }] });
    service.push("view", view({ version: 7, generation: "generation2", state: "half_open" }));
    await eventually(() => breaker.state === "half_open");
    assert.equal(await tryCall(breaker), "half_open");
  });

  test("decides its waiting calls again when the view changes", async (t) => {
    for (const [fields, want] of [[{ forced: true, forever: true }, "forced_open"], [{ state: "closed", policy: {} }, "made"], [quota({ max_cost: 1 }), "RangeError"]]) {
      const { service, breaker } = await start(t, quota({ max_wait_ms: 2 * HOUR }), () => NONE);
      const call = tryCall(breaker, { cost: 2 });
      await eventually(() => service.wants.length === 1);
      service.push("view", view({ version: 6, ...fields }));
      assert.equal((await call).name ?? (await call), want);
    }
  });

  test("checks the bulkhead again after a wait", async (t) => {
    const { breaker } = await start(t, quota({ max_concurrent: 1 }), () => ({ count: 2 }));
    hold(breaker);
    assert.equal(await tryCall(breaker), "bulkhead");
  });

  test("in shadow mode makes the calls that it would refuse, without waiting", async (t) => {
    const { service, client, breaker } = await start(t, quota({ shadow: true, max_wait_ms: 2 * HOUR }), () => NONE);
    assert.deepEqual([await tryCall(breaker), await withCost(101, () => attempt(breaker, fail("down")))], ["made", "down"]);
    await client.flush();
    const shadowed = (count) => sum(service.entries().map((entry) => entry.shadowed?.[count] ?? 0));
    assert.deepEqual([service.total("started"), service.total("refused"), ...["refused", "successes", "failures"].map(shadowed)], [0, 2, 2, 1, 1]);
  });

  test("waits for its first view if its code or the service's file may limit it", async (t) => {
    const answer = ({ breakers }) => ({ views: breakers.map(({ name }) => view({ name, left_ms: HOUR })) });
    const client = await connect(t, await fakeService(t, { snapshot: { configured: ["file:*"] }, answer }));
    const breakers = [client.breaker("code", { rateLimit: "5/s" }), client.breaker("file:a"), client.breaker("free")];
    assert.deepEqual(await Promise.all(breakers.map((breaker) => tryCall(breaker))), ["open", "open", "made"]);
  });

  test("with no answer and no rate, probes on its local circuit until the service is back", async (t) => {
    const { service, client, breaker } = await start(t, {}, () => NONE);
    let resume;
    service.answer = () => new Promise((resolve) => (resume = resolve));
    assert.deepEqual([await tryCall(breaker), breaker.state], ["made", "closed"]);
    assert.match(client.lines.join("\n"), /did not answer in time/);
    await eventually(() => resume);
    service.answer = () => undefined;
    resume();
    await eventually(() => breaker.state === "open");
  });

  test("with no answer, goes on at the rate that it was given, and then says so", async (t) => {
    const { service, client, breaker } = await start(t, quota({ max_wait_ms: HOUR }), () => NONE, { own_rate: { per_second: 100, max_per_second: 100 } });
    service.answer = () => ({ status: 403 });
    const began = performance.now();
    await Promise.all(Array.from({ length: 21 }, () => breaker.run(() => "made")));
    assert.ok(performance.now() - began >= 200, "21 calls at 100 a second take 200 ms or more");
    service.answer = () => undefined;
    await client.flush();
    assert.equal(service.entries().at(-1).own_per_second, 100);
  });
});

test("a breaker's own permits rise with successes, halve with failures, and are saved for a tenth of a second", (t) => {
  t.mock.method(Math, "random", () => 0.5);
  const own = new OwnPermits({ per_second: 40, max_per_second: 100 }, 0);
  const savedAt = (time) => {
    let taken = 0;
    while (own.take(1, time)) taken++;
    return taken;
  };
  assert.deepEqual([savedAt(12), savedAt(13), savedAt(10_000)], [0, 1, 4]);
  for (let i = 0; i < 80; i++) own.noteOutcome(true, 10_000);
  assert.equal(savedAt(20_000), 8);
  for (let i = 0; i < 80; i++) own.noteOutcome(true, 20_000);
  assert.equal(savedAt(30_000), 10);
  own.noteOutcome(false, 30_000);
  assert.equal(savedAt(40_000), 5);
  own.noteOutcome(false, 40_000);
  assert.equal(savedAt(50_000), 4);
  // A costly call is admitted, and its debt is paid off before the next.
  assert.deepEqual([own.take(50, 60_000), own.take(1, 61_150), own.take(1, 61_151)], [true, false, true]);
});

test("a breaker that was never given a rate takes a tenth of the limit", () => {
  assert.deepEqual([assumedRate({ permits: 200, seconds: 10 }, 200), assumedRate(undefined, 600)], [{ per_second: 2, max_per_second: 2 }, { per_second: 1, max_per_second: 1 }]);
});
