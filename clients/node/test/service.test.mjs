// What the conformance suite cannot make the real service do.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { attempt, connect, eventually, fail, fakeService, hold, HOUR, never, repeat, startClient, tryCall, untilAborted, view } from "./helpers.mjs";

const forcedOpen = { views: [view({ forced: true, forever: true })] };

/** Sends a view, and waits until the client has read it. */
async function push(service, client, fields) {
  const marker = client.breaker(`marker${Math.random()}`);
  service.push("view", view(fields));
  service.push("view", view({ name: marker.name, forced: true, forever: true }));
  await eventually(() => marker.state === "open");
}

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

  test("a store that takes no writes is obeyed, and counts as disconnected", async (t) => {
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

  test("a report that gets a 5xx is sent again unchanged, and one that is lost is followed by another", async (t) => {
    const statuses = [503, 400];
    const service = await fakeService(t, { answer: () => ({ status: statuses.shift() }) });
    (await connect(t, service)).breaker("dep");
    await eventually(() => service.posts.length === 3);
    assert.deepEqual(service.posts[0], service.posts[1]);
    assert.deepEqual(service.posts.map(({ sequence, stream }) => [sequence, stream]), [[1, 1], [1, 1], [2, 1]]);
  });

  test("an older view is obeyed only if it answers a later report", async (t) => {
    const service = await fakeService(t, { snapshot: forcedOpen });
    const client = await connect(t, service);
    const [breaker, older] = [client.breaker("dep"), { version: 4, state: "closed", generation: "generation0" }];
    await push(service, client, older);
    assert.equal(await tryCall(breaker), "forced_open");
    service.answer = () => ({ views: [view(older)] });
    await client.flush();
    assert.equal(await tryCall(breaker), "made");
  });

  test("a name that a snapshot lacks is closed, and keeps its policy", async (t) => {
    const service = await fakeService(t, { snapshot: { views: [view({ left_ms: HOUR, policy: { max_concurrent: 1 } })] } });
    const breaker = (await connect(t, service)).breaker("dep");
    assert.equal(await tryCall(breaker), "open");
    service.push("snapshot", { views: [] });
    await eventually(() => breaker.state === "closed");
    hold(breaker);
    assert.equal(await tryCall(breaker), "bulkhead");
  });

  test("the first standing override in force applies, unless the breaker has its own", async (t) => {
    const standing = [{ match: "a*", state: "closed", starts_in_ms: HOUR }, { match: "ab", state: "closed" }, { match: "a*", state: "open" }, { match: "later", state: "open", starts_in_ms: 50 }];
    const views = [view({ name: "ab", left_ms: HOUR }), view({ name: "ac", state: "closed", forced: true, forever: true })];
    const client = await connect(t, await fakeService(t, { snapshot: { standing, views } }));
    assert.deepEqual(await Promise.all(["a", "ab", "ac", "b"].map((name) => tryCall(client.breaker(name)))), ["forced_open", "made", "made", "made"]);
    await eventually(() => client.breaker("later").state === "open");
  });

  test("a view that cannot be read leaves the breaker to its local circuit, at its full strictness", async (t) => {
    const client = await connect(t, await fakeService(t, { snapshot: { views: [view({ state: "ajar" })] } }));
    const failHalf = async (breaker) => {
      await tryCall(breaker);
      await attempt(breaker, fail());
      return breaker.state;
    };
    assert.deepEqual(await Promise.all(["dep", "other"].map((name) => failHalf(client.breaker(name, { minCalls: 2 })))), ["open", "closed"]);
  });

  test("an entry counts the calls, and those from before a change of state as late", async (t) => {
    const service = await fakeService(t, { snapshot: { views: [view({ state: "closed" })] } });
    const client = await connect(t, service);
    const breaker = client.breaker("dep");
    const [early, failing] = [hold(breaker), hold(breaker)];
    await push(service, client, { version: 6, state: "closed", generation: "generation2" });
    await client.flush();
    service.posts.length = 0;
    hold(breaker);
    await early.succeed();
    await failing.fail(Object.assign(new Error(), { failureKind: "throttled", retryAfterMs: 7 }));
    await tryCall(breaker);
    await attempt(breaker, fail());
    hold(breaker);
    await client.flush();
    const [{ latency, ...entry }] = service.entries();
    assert.equal(Object.values(latency).reduce((sum, calls) => sum + calls), 2);
    assert.deepEqual(entry, {
      name: "dep", policy: {}, generation: "generation2", version: 6, started: 4, successes: 1, failures: 1, failure_run: 1,
      late: { successes: 1, failures: 1 }, kinds: { throttled: 1, other: 1 }, retry_after_ms: 7, running: 2, just_started: 1,
    });
  });

  test("stuck calls are reported for as long as they run, and so is their end", async (t) => {
    const service = await fakeService(t);
    const breaker = (await connect(t, service)).breaker("dep", { hangAfter: 5 });
    const call = hold(breaker);
    await eventually(() => service.entries().filter(({ running, stuck }) => running === 1 && stuck === 1).length >= 2);
    await call.succeed();
    await eventually(() => service.entries().at(-1).running === undefined);
    assert.deepEqual([service.total("failures"), service.total("successes")], [1, 0]);
  });

  test("the service hears when the local circuit opens, and that the client is leaving", async (t) => {
    const service = await fakeService(t);
    const client = await connect(t, service);
    await attempt(client.breaker("dep", { minCalls: 1 }), fail());
    await eventually(() => service.entries().some((entry) => entry.locally_open));
    await client.close();
    assert.deepEqual(service.posts.map(({ leaving }) => leaving).filter(Boolean), [service.posts.at(-1).leaving]);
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
    service.push("view", view({ state: "closed", policy: { call_timeout_ms: 10 } }));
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
    service.push("snapshot", { identity: "second", views: [] });
    await eventually(() => service.entries().length === 2);
    assert.equal(service.watches.length, 1);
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

test("a ramp admits its part of the calls", async (t) => {
  const service = await fakeService(t, { snapshot: { views: [view({ state: "closed", ramp_ms: 6 * HOUR, ramp_left_ms: 5 * HOUR })] } });
  const client = await connect(t, service);
  const made = (await repeat(1000, () => tryCall(client.breaker("dep")))).filter((result) => result === "made").length;
  assert.ok(Math.abs(made - 250) < 90, `${made} of 1000 were admitted`);
  await client.flush();
  assert.deepEqual([service.total("successes"), service.total("refused")], [made, 1000 - made]);
});

test("a busy breaker's latencies stand for all of its calls", async (t) => {
  const service = await fakeService(t);
  const client = await connect(t, service);
  for (let i = 0; i < 5000; i++) await client.breaker("dep").run(() => i);
  await client.flush();
  const timed = service.entries().flatMap(({ latency = {} }) => Object.values(latency)).reduce((sum, calls) => sum + calls);
  assert.equal(timed, 5000);
});

test("a breaker that fails does not wait behind a burst of new names", async (t) => {
  const service = await fakeService(t);
  const client = await connect(t, service);
  for (let i = 0; i < 1000; i++) client.breaker(`burst-${i}`);
  service.answer = async () => {
    service.answer = () => undefined;
    await attempt(client.breaker("stripe"), fail());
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
