import assert from "node:assert/strict";
import { getEventListeners, once } from "node:events";
import { get } from "node:http";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";

import { refusalOf, RefusedError } from "breakerd";
import { TestClient } from "breakerd/testing";

import { attempt, eventually, fail, HOUR, never, offlineBreaker, outcomes, serve, untilAborted } from "./helpers.mjs";

const errorWith = (properties) => Object.assign(new Error("password=hunter2"), properties);

/** A signal that times out when the test says. */
function deadline() {
  const controller = new AbortController();
  return { signal: controller.signal, pass: () => controller.abort(new DOMException("too late", "TimeoutError")) };
}

test("run gives the function's result or its error, whether or not it is async", async () => {
  const breaker = offlineBreaker();
  assert.equal(await breaker.run(({ signal }) => signal.aborted), false);
  assert.equal(await breaker.run(async () => 7), 7);
  assert.equal(await attempt(breaker, fail(null)), null);
  await assert.rejects(breaker.run(() => JSON.parse("{")), SyntaxError);
  assert.deepEqual(outcomes(breaker), { successes: 2, other: 2 });
});

test("a refusal says why and for how long, and an error's retryAfterMs lengthens that", async () => {
  const breaker = offlineBreaker({ minCalls: 1, cooldown: 1000, maxCooldown: HOUR });
  await attempt(breaker, fail(new Error("wrapped", { cause: errorWith({ retryAfterMs: HOUR / 2 + 0.5 }) })));
  const refusal = await attempt(breaker, () => assert.fail("the call was made"));
  assert.ok(refusal instanceof RefusedError);
  assert.deepEqual([refusal.breaker, refusal.reason, Math.ceil(refusal.retryAfterMs / 60_000)], ["dep", "local_open", 30]);
  assert.equal(breaker.stats.refusals.local_open, 1);
});

test("a failure's kind comes from its code or its own label, and never from its text", async () => {
  const loop = errorWith({});
  loop.cause = loop;
  for (const [error, kind] of [
    [errorWith({ code: "ENOTFOUND" }), "dns"],
    [errorWith({ code: "ETIMEDOUT", syscall: "connect" }), "connect"],
    [errorWith({ code: "UND_ERR_HEADERS_TIMEOUT" }), "timeout"],
    [errorWith({ cause: errorWith({ code: "CERT_HAS_EXPIRED" }) }), "tls"],
    [errorWith({ code: "ECONNRESET" }), "connection_lost"],
    [errorWith({ code: "ECONNRESET", failureKind: "quota" }), "quota"],
    [errorWith({ failureKind: "no label" }), "other"],
    [errorWith({ name: "AbortError", cause: { name: "TimeoutError" } }), "timeout"],
    [errorWith({ name: "AbortError" }), "timeout"],
    [new Error("wrapped", { cause: new RefusedError("inner", "open", 1) }), "ignored"],
    [loop, "other"],
  ]) {
    const breaker = offlineBreaker();
    await attempt(breaker, fail(error));
    assert.deepEqual(outcomes(breaker), { [kind]: 1 });
  }
});

test("the classifier decides what an error means, and its own mistakes do not replace the error", async () => {
  const breaker = offlineBreaker({ classify: (error) => error.verdict() });
  for (const verdict of [() => "success", () => "ignored", () => "failure", () => true, fail(), undefined]) {
    const error = errorWith({ verdict });
    assert.equal(await attempt(breaker, fail(error)), error);
  }
  assert.deepEqual(outcomes(breaker), { successes: 1, ignored: 1, other: 4 });
});

test("callTimeout aborts the signal and rejects, even if the function never ends", async () => {
  const breaker = offlineBreaker({ callTimeout: 5, maxConcurrent: 1, classify: () => "ignored" });
  let context;
  await assert.rejects(breaker.run(untilAborted), { name: "TimeoutError" });
  await assert.rejects(breaker.run((given) => new Promise(() => (context = given))), { name: "TimeoutError" });
  assert.equal(context.signal.reason.name, "TimeoutError");
  assert.deepEqual(outcomes(breaker), { timeout: 2 });
});

test("the caller's abort is ignored, its timeout is a failure, and its signal keeps no listener", async () => {
  for (const callTimeout of [false, HOUR]) {
    const breaker = offlineBreaker({ callTimeout });
    const [cancelled, late] = [new AbortController(), deadline()];
    await breaker.run(({ signal }) => signal, { signal: late.signal });
    assert.equal(getEventListeners(late.signal, "abort").length, 0);
    const calls = [cancelled, late].map(({ signal }) => attempt(breaker, untilAborted, { signal, fallback: () => "fallback" }));
    cancelled.abort("no longer needed");
    late.pass();
    assert.deepEqual(await Promise.all(calls), ["no longer needed", "fallback"]);
    assert.equal(await attempt(breaker, () => "made", { signal: cancelled.signal }), "no longer needed");
    assert.deepEqual(outcomes(breaker), { successes: 1, ignored: 1, timeout: 1 });
  }
});

test("listeners that calls leave on their signal neither pile up nor cause a warning", async (t) => {
  const [breaker, warn] = [offlineBreaker(), t.mock.method(process, "emitWarning")];
  let most = 0;
  for (let i = 0; i < 600; i++) {
    await breaker.run(({ signal }) => {
      signal.addEventListener("abort", () => i);
      most = Math.max(most, getEventListeners(signal, "abort").length);
    });
  }
  assert.deepEqual([most < 200, warn.mock.callCount()], [true, 0]);
});

test("timed calls that share a signal cause no warning, and all hear its abort", async (t) => {
  const [breaker, caller, warn] = [offlineBreaker({ callTimeout: HOUR }), new AbortController(), t.mock.method(process, "emitWarning")];
  const calls = Array.from({ length: 20 }, () => attempt(breaker, untilAborted, { signal: caller.signal }));
  assert.equal(getEventListeners(caller.signal, "abort").length, 1);
  caller.abort("gone");
  assert.deepEqual(await Promise.all(calls), Array(20).fill("gone"));
  assert.deepEqual([warn.mock.callCount(), getEventListeners(caller.signal, "abort").length], [0, 0]);
});

test("a function that gives up on a hung dependency by its own abort has failed", async (t) => {
  const [url, breaker] = [await serve(t, never), offlineBreaker()];
  await assert.rejects(breaker.run(() => {
    const own = new AbortController();
    setTimeout(() => own.abort(), 5);
    return fetch(url, { signal: own.signal });
  }), { name: "AbortError" });
  assert.deepEqual(outcomes(breaker), { timeout: 1 });
});

test("a result that stands for work still to come is an error, and no success", async (t) => {
  const [url, breaker] = [await serve(t, (request) => request.destroy()), offlineBreaker({ maxConcurrent: 1 })];
  async function* rows() {
    yield await fail()();
  }
  const deferred = [[rows, /a generator/], [async () => rows(), /a generator/], [function* () { yield 1; }, /a generator/],
    [() => [1, 2].map(fail()), /Promise.all/], [() => get(url), /a promise of its response/]];
  for (const [fn, message] of deferred) await assert.rejects(breaker.run(fn, { fallback: () => "spare" }), { name: "TypeError", message });
  assert.deepEqual(outcomes(breaker), { ignored: 5 });
  await breaker.run(() => ({ stream: rows() }));
  assert.deepEqual(await breaker.run(() => [1]), [1]);
  assert.deepEqual(outcomes(breaker), { ignored: 5, successes: 2 });
});

test("a group of errors is judged by what it holds", async () => {
  const [declined, reset, refusal] = [errorWith({ code: "declined" }), errorWith({ code: "ECONNRESET" }), new RefusedError("inner", "open", 1)];
  for (const [errors, want] of [
    [[declined, declined], "successes"], [[declined, reset], "connection_lost"], [[refusal, refusal], "ignored"],
    [[refusal, new AggregateError([declined])], "successes"], [[], "other"],
  ]) {
    const breaker = offlineBreaker({ classify: ({ code }) => (code === "declined" ? "success" : "failure") });
    await attempt(breaker, () => Promise.any(errors.map((error) => Promise.reject(error))));
    assert.deepEqual(outcomes(breaker), { [want]: 1 });
  }
});

test("refusalOf finds a refusal that is wrapped, and nothing else", () => {
  const refusal = new RefusedError("dep", "open", 1);
  assert.deepEqual([refusal, new Error("", { cause: refusal }), new Error(), null].map(refusalOf), [refusal, refusal, undefined, undefined]);
});

test("with hangAfter, a deadline that is shorter proves nothing", async () => {
  const [breaker, late] = [offlineBreaker({ hangAfter: HOUR }), deadline()];
  const call = attempt(breaker, untilAborted, { signal: late.signal });
  late.pass();
  await call;
  assert.deepEqual(outcomes(breaker), { ignored: 1 });
});

test("a hung call fails once, while it runs, and a hung probe opens the circuit again", async () => {
  const breaker = offlineBreaker({ hangAfter: 5, minCalls: 1, cooldown: 1, maxCooldown: 1 });
  for (const hang of [1, 2]) {
    let finish;
    const call = breaker.run(() => new Promise((resolve) => (finish = resolve)));
    await eventually(() => breaker.stats.failures === hang && breaker.state === "half_open");
    finish("late");
    assert.equal(await call, "late");
    assert.deepEqual(outcomes(breaker), { hang });
  }
});

test("a call that is still running holds back a rate only if it started before one that has finished", async () => {
  for (const [runningFirst, state] of [[true, "closed"], [false, "open"]]) {
    const breaker = offlineBreaker({ failurePercent: 100, minCalls: 1 });
    const starts = [() => void breaker.run(() => new Promise(() => undefined)), () => attempt(breaker, fail())];
    await Promise.all((runningFirst ? starts : starts.reverse()).map((start) => start()));
    assert.equal(breaker.state, state);
  }
});

test("slow calls open the circuit", async () => {
  const breaker = offlineBreaker({ slowCall: 2, minCalls: 1 });
  await breaker.run(() => new Promise((resolve) => setTimeout(resolve, 5)));
  assert.equal(breaker.state, "open");
});

test("the bulkhead refuses calls past maxConcurrent, and shadow mode makes them", async () => {
  for (const [shadow, third] of [[false, "bulkhead"], [true, "made"]]) {
    const breaker = offlineBreaker({ maxConcurrent: 2, shadow });
    const call = () => breaker.run(() => nextTurn("made")).catch(({ reason }) => reason);
    assert.deepEqual(await Promise.all([call(), call(), call()]), ["made", "made", third]);
    assert.deepEqual(await Promise.all([call(), call()]), ["made", "made"]);
    assert.equal(breaker.stats.refusals.bulkhead, 1);
  }
});

test("a fallback runs on a failure or a refusal, and not for an answer", async () => {
  const breaker = offlineBreaker({ minCalls: 2, classify: (error) => (error === "declined" ? "success" : "failure") });
  const fallback = async (cause) => `fallback for ${cause.reason ?? cause}`;
  assert.equal(await attempt(breaker, fail("declined"), { fallback }), "declined");
  assert.equal(await breaker.run(fail("down"), { fallback }), "fallback for down");
  assert.equal(await breaker.run(fail("down"), { fallback }), "fallback for local_open");
  assert.equal(breaker.stats.fallbacks, 2);
});

test("an inner call on the same breaker is part of the probe, and another call is not", async () => {
  const breaker = offlineBreaker({ minCalls: 1, cooldown: 1, probeLease: HOUR });
  await attempt(breaker, fail());
  await eventually(() => breaker.state === "half_open");
  const probe = breaker.run(() => nextTurn().then(() => breaker.run(() => "inner")));
  assert.equal((await attempt(breaker, () => "made")).reason, "half_open");
  assert.equal(await probe, "inner");
  assert.deepEqual([breaker.state, outcomes(breaker)], ["closed", { successes: 1, other: 1 }]);
});

test("a cooldown ends for a loop that never lets a timer run", async () => {
  const breaker = offlineBreaker({ minCalls: 1, cooldown: 2 });
  let result = await attempt(breaker, fail());
  for (let i = 0; i < 100_000 && result !== "made"; i++) result = await attempt(breaker, () => "made");
  assert.equal(result, "made");
});

test("listeners hear each change in order, whatever another listener does", async () => {
  const client = new TestClient();
  const breaker = client.breaker("dep", { minCalls: 1, cooldown: 1 });
  const heard = [];
  client.on("change", () => assert.fail("a listener throws")).on("change", fail()).on("change", ({ to }) => heard.push(to));
  for (const event of ["open", "halfOpen", "close"]) breaker.once(event, () => heard.push(event));
  const opened = once(breaker, "open");
  assert.equal(await attempt(breaker, fail("down")), "down");
  assert.deepEqual(await opened, [{ name: "dep", from: "closed", to: "open", local: true }]);
  await eventually(() => heard.includes("half_open"));
  await breaker.run(() => "well");
  client.forceOpen("dep");
  await nextTurn();
  assert.deepEqual(heard, ["open", "open", "halfOpen", "half_open", "close", "closed", "open"]);
});
