// The local circuit, with values worked out from its rules.

import assert from "node:assert/strict";
import { test } from "node:test";

import { attempt, fail, fakeTime, hold, offlineBreaker, repeat, tryCall } from "./helpers.mjs";

const failTimes = (breaker, times) => repeat(times, () => attempt(breaker, fail()));
const cooldownOf = async (breaker) => (await attempt(breaker, () => "made")).retryAfterMs;

test("with no policy, 12 failures in a row open it once they span 100 ms, for about 2 s and with no backoff", async (t) => {
  const move = fakeTime(t);
  const [early, short, breaker] = [offlineBreaker(), offlineBreaker(), offlineBreaker()];
  await Promise.all([failTimes(early, 12), failTimes(short, 10), failTimes(breaker, 11)]);
  move(100);
  await Promise.all([failTimes(short, 1), failTimes(breaker, 1)]);
  assert.deepEqual([early.state, short.state, breaker.state], ["closed", "closed", "open"]);
  for (let probe = 0; probe < 3; probe++) {
    const cooldown = await cooldownOf(breaker);
    assert.ok(cooldown >= 1600 && cooldown <= 2400, `a cooldown of ${cooldown} ms`);
    move(cooldown);
    await failTimes(breaker, 1);
  }
});

test("with no policy, a run of failures must match the slow calls still running, and one that was chosen need not", async (t) => {
  const move = fakeTime(t);
  for (const [options, opensAt] of [[{}, 15], [{ consecutiveFailures: 12 }, 12]]) {
    const breaker = offlineBreaker(options);
    for (let i = 0; i < 15; i++) hold(breaker);
    const states = await repeat(opensAt, async () => {
      move(20);
      await failTimes(breaker, 1);
      return breaker.state;
    });
    assert.deepEqual(states.slice(-2), ["closed", "open"]);
  }
});

test("with no policy, it opens at 90% of 20 calls, and with failurePercent off never", async (t) => {
  fakeTime(t);
  for (const [options, successes, state] of [[{}, 2, "open"], [{}, 3, "closed"], [{ failurePercent: false }, 0, "closed"], [{ failurePercent: 50 }, 10, "closed"]]) {
    const breaker = offlineBreaker(options);
    await repeat(successes, () => tryCall(breaker));
    await failTimes(breaker, 20 - successes);
    assert.equal(breaker.state, state);
  }
});

test("adaptive: false or a setting of window mode chooses its thresholds, unless adaptive is true", async (t) => {
  fakeTime(t);
  for (const [options, state] of [[{ adaptive: false }, "open"], [{ ramp: false }, "open"], [{ adaptive: true, minCalls: 1 }, "closed"], [{ hangAfter: 1000 }, "closed"]]) {
    const breaker = offlineBreaker(options);
    await repeat(10, () => tryCall(breaker));
    await failTimes(breaker, 10);
    assert.equal(breaker.state, state, JSON.stringify(options));
  }
});

test("failures leave the window", async (t) => {
  const move = fakeTime(t);
  const breaker = offlineBreaker({ failureCount: 2, window: 1000 });
  const states = await repeat(3, async (i) => {
    move([0, 1001, 999][i]);
    await failTimes(breaker, 1);
    return breaker.state;
  });
  assert.deepEqual(states, ["closed", "closed", "open"]);
});

test("failureCount: 1 opens it at the first failure, as opossum's errorThresholdPercentage: 0 does", async () => {
  const breaker = offlineBreaker({ failureCount: 1 });
  await repeat(50, () => tryCall(breaker));
  await failTimes(breaker, 1);
  assert.equal(breaker.state, "open");
});

test("each failed probe multiplies the cooldown up to its cap, and a good one starts it afresh", async (t) => {
  const move = fakeTime(t);
  const breaker = offlineBreaker({ minCalls: 1, cooldown: 1000, jitterPercent: 0, backoff: 3, maxCooldown: 5000 });
  const failAndWait = async () => {
    await failTimes(breaker, 1);
    const cooldown = await cooldownOf(breaker);
    move(cooldown);
    return cooldown;
  };
  assert.deepEqual(await repeat(4, failAndWait), [1000, 3000, 5000, 5000]);
  assert.equal(await tryCall(breaker), "made");
  assert.equal(await failAndWait(), 1000);
});

test("a trip is announced even if its cooldown is over at once", async (t) => {
  let time = Date.now();
  t.mock.method(Date, "now", () => (time += 10));
  const [breaker, heard] = [offlineBreaker({ minCalls: 1, cooldown: 1 }), []];
  for (const event of ["open", "halfOpen"]) breaker.on(event, () => heard.push(event));
  await failTimes(breaker, 1);
  assert.deepEqual(heard, ["open", "halfOpen"]);
});

test("only the probe settles it, and one that is ignored is followed by another at once", async (t) => {
  const move = fakeTime(t);
  const breaker = offlineBreaker({ consecutiveFailures: 1, cooldown: 1000, classify: (error) => error.verdict ?? "failure" });
  const old = hold(breaker);
  await failTimes(breaker, 1);
  move(1200);
  const probe = hold(breaker);
  await old.succeed();
  assert.equal(await tryCall(breaker), "half_open");
  await probe.fail({ verdict: "ignored" });
  assert.deepEqual([breaker.state, await tryCall(breaker), breaker.state], ["half_open", "made", "closed"]);
});

test("the longer Retry-After wins, even from a call that was in flight at the trip", async (t) => {
  const move = fakeTime(t);
  for (const delay of [0, 1200]) {
    const breaker = offlineBreaker({ consecutiveFailures: 1, cooldown: 1000 });
    const inFlight = hold(breaker);
    await attempt(breaker, fail({ retryAfterMs: 1000 }));
    move(delay);
    assert.equal(breaker.state, delay ? "half_open" : "open");
    await inFlight.fail({ retryAfterMs: 20_000 });
    assert.equal(await cooldownOf(breaker), 20_000);
  }
});

test("12 stuck calls open it, and the success of one closes it and shows that they are only slow", async (t) => {
  const move = fakeTime(t);
  const breaker = offlineBreaker();
  const getStuck = (count) => {
    const calls = Array.from({ length: count }, () => hold(breaker));
    move(10_000);
    return calls;
  };
  const [first] = getStuck(11);
  assert.equal(breaker.state, "closed");
  getStuck(1);
  assert.equal(breaker.state, "open");
  await first.succeed();
  getStuck(12);
  assert.deepEqual([breaker.state, breaker.stats.failures], ["closed", 0]);
});

test("stuck calls do not open it while others succeed", async (t) => {
  const move = fakeTime(t);
  const breaker = offlineBreaker();
  for (let i = 0; i < 30; i++) hold(breaker);
  await tryCall(breaker);
  move(10_000);
  assert.equal(breaker.state, "closed");
});

test("a probe that is stuck starts a new cooldown", async (t) => {
  const move = fakeTime(t);
  const breaker = offlineBreaker({ minCalls: 1, cooldown: 1000, jitterPercent: 0 });
  await failTimes(breaker, 1);
  move(1000);
  hold(breaker);
  move(10_000);
  assert.equal(await tryCall(breaker), "local_open");
  move(2000);
  assert.equal(await tryCall(breaker), "made");
});
