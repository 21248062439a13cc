import assert from "node:assert/strict";
import { test } from "node:test";

import { attempt, eventually, fail, HOUR, offlineBreaker, outcomes, serve } from "./helpers.mjs";

const routes = {
  "/ok": (response) => response.writeHead(200, "Fine", { "set-cookie": ["a=1", "b=2"] }).end("hello"),
  "/moved": (response) => response.writeHead(302, { location: "/ok" }).end(),
  "/big": (response) => response.end(Buffer.alloc(1 << 20)),
  "/hang": () => undefined,
  "/reset": (response) => response.destroy(),
  "/cut": (response) => response.writeHead(200, { "content-length": 10 }).write("x", () => response.destroy()),
  "/stall": (response) => response.writeHead(200, { "content-length": 10 }).write("x"),
  "/trickle": (response) => {
    const drip = setInterval(() => response.write("x"), 5);
    response.writeHead(200, { "content-length": 1 << 20 }).on("close", () => clearInterval(drip));
  },
  "/events": (response) => response.writeHead(200, { "content-type": "text/event-stream" }).write("data: 1\n\n"),
};

/** Gives a guarded fetch that takes a route or a status, with the headers to answer with as its query. */
async function start(t, options, fetchOptions) {
  const responses = [];
  const url = await serve(t, (request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://127.0.0.1");
    responses.push(response);
    if (routes[pathname]) routes[pathname](response);
    else response.writeHead(Number(pathname.slice(1)), Object.fromEntries(searchParams)).end();
  });
  const breaker = offlineBreaker(options);
  const guarded = breaker.wrapFetch(fetchOptions);
  return { url, breaker, guarded, responses, get: (path, init) => guarded(url + path, init) };
}

const text = (response) => response.text();

test("a guarded response is like the one that fetch gives", async (t) => {
  const { url, guarded } = await start(t);
  const response = await guarded(new Request(`${url}/moved`));
  for (const r of [response.clone(), response]) {
    assert.ok(r instanceof Response);
    assert.deepEqual([r.url, r.redirected, r.statusText, r.headers.getSetCookie(), await r.text()], [`${url}/ok`, true, "Fine", ["a=1", "b=2"], "hello"]);
  }
});

test("429 and 5xx are failures, unless a classifier says otherwise, and every response is returned", async (t) => {
  for (const [classify, want] of [
    [undefined, { successes: 2, http_429: 1, http_503: 1, http_999: 1 }],
    [({ status }) => (status === 404 ? "failure" : "ignored"), { ignored: 4, http_404: 1 }],
  ]) {
    const { breaker, get } = await start(t, {}, { classify });
    for (const status of [204, 404, 429, 503, 999]) {
      const response = await get(`/${status}`);
      assert.deepEqual([response.status, await response.text()], [status, ""]);
    }
    assert.deepEqual(outcomes(breaker), want);
  }
});

test("Retry-After, in seconds or as a date, is a floor on the cooldown", async (t) => {
  for (const query of ["retry-after=600", "retry-after=Sun, 06 Nov 1994 08:10:00 GMT&date=Sun, 06 Nov 1994 08:00:00 GMT"]) {
    const { get } = await start(t, { minCalls: 1, cooldown: 1, maxCooldown: HOUR });
    await get(`/503?${query}`);
    await assert.rejects(get("/ok"), ({ retryAfterMs }) => Math.ceil(retryAfterMs / 60_000) === 10);
  }
});

test("a network error, a body that breaks off and a timeout are failures", async (t) => {
  for (const [path, options, kind] of [["/reset", {}, "connection_lost"], ["/cut", {}, "connection_lost"], ["/hang", { callTimeout: 20 }, "timeout"]]) {
    const { breaker, get } = await start(t, options);
    await assert.rejects(get(path).then(text));
    assert.deepEqual(outcomes(breaker), { [kind]: 1 });
  }
});

test("a body that stalls fails at callTimeout or hangAfter, and one that keeps coming only at callTimeout", async (t) => {
  await Promise.all([
    ["/stall", { callTimeout: 500 }, "timeout"], ["/stall", { hangAfter: 500 }, "hang"],
    ["/trickle", { callTimeout: 500 }, "timeout"], ["/trickle", { hangAfter: 12_000 }, "successes"],
  ].map(async ([path, options, kind]) => {
    const { breaker, get } = await start(t, options);
    get(path).then(text).catch(() => undefined);
    await eventually(() => breaker.stats.failures + breaker.stats.successes > 0);
    assert.deepEqual(outcomes(breaker), { [kind]: 1 });
  }));
});

test("a request that cannot be sent is ignored", async (t) => {
  const { breaker, guarded, url } = await start(t);
  const body = new ReadableStream({ pull: (controller) => controller.error(new Error("the file has gone")) });
  const requests = [
    ["not a URL"], ["ftp://127.0.0.1/"], [`${url}/ok`, { headers: { "a b": "c" } }], [`${url}/ok`, { headers: { "transfer-encoding": "odd" } }],
    [`${url}/ok`, { body: "a GET has none" }], [`${url}/hang`, { method: "POST", body, duplex: "half" }],
  ];
  for (const request of requests) await assert.rejects(guarded(...request));
  assert.deepEqual(outcomes(breaker), { ignored: requests.length });
});

test("a streamed request body is sent whole", async (t) => {
  const url = await serve(t, (request, response) => request.pipe(response));
  const response = await offlineBreaker().wrapFetch()(url, { method: "POST", body: new Blob(["hello"]).stream(), duplex: "half" });
  assert.equal(await response.text(), "hello");
});

test("the slot is held until the body ends or is cancelled, which a small one does unread", async (t) => {
  const { breaker, get } = await start(t, { maxConcurrent: 1 });
  await get("/ok");
  await eventually(() => breaker.stats.successes === 1);
  const big = await get("/big");
  await assert.rejects(get("/ok"), { reason: "bulkhead" });
  await big.body.cancel();
  assert.equal((await (await get("/big")).arrayBuffer()).byteLength, 1 << 20);
  assert.deepEqual(outcomes(breaker), { successes: 3 });
});

test("the caller's abort reaches the request, and is how it leaves a stream", async (t) => {
  const { breaker, guarded, url, responses } = await start(t, { callTimeout: HOUR });
  const [early, late] = [new AbortController(), new AbortController()];
  const hanging = guarded(new Request(`${url}/hang`, { signal: early.signal }));
  await eventually(() => responses.length === 1);
  early.abort();
  await assert.rejects(hanging, { name: "AbortError" });
  const stream = await guarded(`${url}/events`, { signal: late.signal });
  late.abort();
  await assert.rejects(stream.text(), { name: "AbortError" });
  assert.deepEqual(outcomes(breaker), { successes: 1, ignored: 1 });
});

test("a healthy stream holds no probe, and adds a failure if it soon breaks", async (t) => {
  const { breaker, get, responses } = await start(t, { minCalls: 1, cooldown: 1 });
  await attempt(breaker, fail());
  await eventually(() => breaker.state === "half_open");
  const stream = await get("/events");
  await eventually(() => breaker.state === "closed");
  responses[0].destroy();
  await assert.rejects(stream.text());
  assert.deepEqual(outcomes(breaker), { successes: 1, other: 1, connection_lost: 1 });
});
