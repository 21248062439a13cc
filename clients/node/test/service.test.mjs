// What the conformance suite cannot make the real service do.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { attempt, connect, eventually, fail, fakeService, HOUR, startClient, untilAborted } from "./helpers.mjs";

const view = (fields) => ({ name: "dep", version: 5, generation: "generation1", state: "open", ...fields });
const forcedOpen = { views: [view({ forced: true, forever: true })] };
const halfOpen = { views: [view({ state: "half_open" })] };
const never = () => new Promise(() => undefined);
const total = (service, count) => service.entries().reduce((sum, entry) => sum + (entry[count] ?? 0), 0);

function waitsForAView(client) {
  let waited = false;
  setImmediate(() => (waited = true));
  return client.breaker("dep").run(() => waited);
}

describe("against a service", { concurrency: true }, () => {
  test("calls wait for the first snapshot, and only briefly if none comes", async (t) => {
    const client = startClient(t, await fakeService(t, { snapshot: null }));
    assert.deepEqual([await waitsForAView(client), await waitsForAView(client)], [true, false]);
  });

  test("a store that takes no writes is obeyed, and counts as cut off", async (t) => {
    const client = startClient(t, await fakeService(t, { snapshot: { ...forcedOpen, read_only: true } }));
    await eventually(() => /takes no writes/.test(client.status.error));
    assert.deepEqual([client.status.connected, client.breaker("dep").state], [false, "open"]);
  });

  test("a report that is refused or rejected shows in the status and fails a flush", async (t) => {
    const service = await fakeService(t);
    const client = await connect(t, service);
    for (const reply of [{ status: 403, detail: "no entry" }, { rejected: [{ name: "dep", detail: "no entry" }] }]) {
      service.answer = () => reply;
      await client.breaker("dep").run(() => 1);
      await assert.rejects(client.flush(), /a report was not counted.*no entry/);
      assert.match(client.status.error.message, /no entry/);
    }
    assert.equal(client.lines.filter((line) => line.includes("no entry")).length, 1);
    service.answer = () => ({ views: forcedOpen.views });
    await client.breaker("dep").run(() => 1);
    await client.flush();
    assert.deepEqual([client.status.error, client.breaker("dep").state], [undefined, "open"]);
  });

  test("a replica that has been replaced by an older one is sent the report again, without the new fields", async (t) => {
    const service = await fakeService(t, { answer: (body) => (body.stream ? { status: 400 } : { protocol: undefined }) });
    const client = await connect(t, service);
    await attempt(client.breaker("dep", { minCalls: 5, hangAfter: HOUR }), fail());
    await client.flush();
    assert.deepEqual(service.entries().at(-1), { name: "dep", policy: { min_calls: 5 }, started: 1, failures: 1, failure_run: 1 });
  });

  test("reports keep to the pace that the service asks for", async (t) => {
    const arrivals = [];
    const service = await fakeService(t, { answer: () => (arrivals.push(performance.now()), { pace_ms: 1500 }) });
    const breaker = (await connect(t, service)).breaker("dep");
    const began = performance.now();
    await eventually(() => breaker.run(() => arrivals.length >= 2));
    assert.ok(arrivals[1] - began >= 1490, `two reports in ${arrivals[1] - began} ms`);
  });

  test("each call has the timeout that was in force when it began", async (t) => {
    const service = await fakeService(t);
    const breaker = (await connect(t, service)).breaker("dep", { callTimeout: HOUR });
    const stop = new AbortController();
    t.after(() => stop.abort());
    const patient = attempt(breaker, untilAborted, { signal: stop.signal });
    service.push("view", view({ state: "closed", live: { call_timeout: "10ms" } }));
    await eventually(async () => (await attempt(breaker, () => sleep(50)))?.name === "TimeoutError");
    const calls = [attempt(breaker, never), sleep(5).then(() => attempt(breaker, never))];
    assert.deepEqual((await Promise.all(calls)).map(({ name }) => name), ["TimeoutError", "TimeoutError"]);
    stop.abort("still running");
    assert.equal(await patient, "still running");
  });

  test("a wiped store is told of every breaker again", async (t) => {
    const service = await fakeService(t, { snapshot: { identity: "first" } });
    const client = await connect(t, service);
    client.breaker("dep");
    await client.flush();
    service.push("snapshot", { protocol: 2, identity: "second", views: [] });
    await eventually(() => service.entries().length === 2);
    assert.equal(service.watches.length, 1);
  });

  test("a probe with no answer is made on the local circuit, and its lease is reported all the same", async (t) => {
    const service = await fakeService(t, { snapshot: halfOpen, answer: (body) => body.lease && never() });
    const client = await connect(t, service);
    assert.equal(await client.breaker("dep").run(() => "made"), "made");
    await eventually(() => service.entries().some((entry) => entry.lease && entry.successes === 1));
    assert.match(client.lines.join("\n"), /asking to probe dep: .* did not answer in time/);
  });

  test("a caller who leaves while asking gives the lease back", async (t) => {
    const caller = new AbortController();
    const service = await fakeService(t, { snapshot: halfOpen, answer: (body) => body.lease && { probe: true, view: halfOpen.views[0] } });
    const client = await connect(t, service);
    const call = attempt(client.breaker("dep"), () => "made", { signal: caller.signal });
    caller.abort("gone");
    assert.equal(await call, "gone");
    await eventually(() => service.entries().some((entry) => entry.lease && entry.ignored === 1));
  });

  test("close gives up on a service that does not answer, and breakers go on without it", async (t) => {
    const service = await fakeService(t, { answer: never });
    const client = await connect(t, service);
    const breaker = client.breaker("dep", { minCalls: 1 });
    await assert.rejects(client.flush({ signal: AbortSignal.timeout(5) }), { name: "TimeoutError" });
    await Promise.all([client.close(), client.close()]);
    await assert.rejects(client.flush(), /closed/);
    await attempt(breaker, fail());
    assert.deepEqual([breaker.state, client.status.connected], ["open", false]);
  });

  test("a logger that throws or rejects has no effect, and is told no error's text", async (t) => {
    const [service, lines] = [await fakeService(t), []];
    const logger = { warn: (line) => assert.fail(lines.push(line)), info: fail() };
    const breaker = (await connect(t, service, { logger })).breaker("dep");
    for (let i = 0; i < 3; i++) assert.equal(await breaker.run(fail(new Error("hunter2")), { fallback: () => "spare" }), "spare");
    service.push("view", view({ left_ms: HOUR }));
    service.push("view", view({ version: 6, state: "closed" }));
    await eventually(() => lines.length >= 2);
    assert.deepEqual(lines, ["breakerd: dep is using a fallback (failure; 1 so far)", "breakerd: dep is open, and was closed"]);
  });
});

test("a share and a ramp each admit their part of the calls", async (t) => {
  const views = [view({ name: "share", state: "half_open", share_ppm: 250_000, step: 1 }), view({ name: "ramp", state: "closed", ramp_ms: 6 * HOUR, ramp_left_ms: 5 * HOUR })];
  const service = await fakeService(t, { snapshot: { views } });
  const client = await connect(t, service);
  for (const name of ["share", "ramp"]) {
    const breaker = client.breaker(name);
    for (let i = 0; i < 1000; i++) await attempt(breaker, () => 1);
    const { successes } = breaker.stats;
    assert.ok(Math.abs(successes - 250) < 90, `${name} admitted ${successes} of 1000`);
  }
  await client.flush();
  assert.deepEqual([total(service, "successes") + total(service, "refused"), total(service, "stale")], [2000, 0]);
});

test("a busy breaker's latencies stand for all of its calls", async (t) => {
  const service = await fakeService(t);
  const client = await connect(t, service);
  for (let i = 0; i < 5000; i++) await client.breaker("dep").run(() => i);
  await client.flush();
  const timed = service.entries().flatMap(({ latency = {} }) => Object.values(latency)).reduce((sum, calls) => sum + calls);
  assert.ok(timed > 4500 && timed <= 5000, `${timed} of 5000`);
});

test("a breaker that fails does not wait behind a burst of new names", async (t) => {
  const service = await fakeService(t);
  const client = await connect(t, service);
  for (let i = 0; i < 1000; i++) client.breaker(`burst-${i}`);
  service.answer = async () => {
    service.answer = () => undefined;
    await attempt(client.breaker("stripe"), fail());
    await sleep(110); // a slow reply, past the 100 ms after which the client looks again
  };
  await client.flush();
  assert.deepEqual([service.posts[1].breakers[0].name, service.entries().length], ["stripe", 1001]);
});

test("after a suspension, the first call waits for a new snapshot", async (t) => {
  const service = await fakeService(t);
  const client = await connect(t, service);
  const wall = Date.now;
  Date.now = () => wall() + HOUR;
  t.after(() => (Date.now = wall));
  service.snapshot = null;
  assert.ok(await waitsForAView(client));
  await eventually(() => service.watches.length === 2);
  assert.deepEqual(client.lines, []);
});
