// A guarded fetch changes nothing but admission: the server receives, and the caller gets, what they would without it.

import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { gzipSync } from "node:zlib";

import { withCost } from "breakerd";

import { connect, eventually, fakeService, HOUR, offlineBreaker, outcomes, serve, view } from "./helpers.mjs";

const headers = { authorization: "Bearer secret" };
const post = (body) => ({ method: "POST", headers, body, duplex: "half" });

class Init {
  #method = "PUT";
  get method() {
    return this.#method;
  }
}

/** Sends a request, and changes what it was made from before awaiting it. */
function changeAfter(send, url, body, change) {
  const [target, init] = [new URL(url), { ...post(body), headers: new Headers(headers) }];
  const response = send(target, init);
  target.pathname = "/changed";
  init.method = "PUT";
  init.headers.set("authorization", "changed");
  change(body);
  return response;
}

const requests = {
  "a URL": (send, url) => send(new URL(url)),
  // The native fetch of Node 20.1 fails on null.
  "a null init": (send, url) => send(url, process.version.startsWith("v20.1.") ? undefined : null),
  "a Request": (send, url) => send(new Request(url, post("hello"))),
  "a Request with a referrer": (send, url) => send(new Request(url, { referrer: `${url}/from`, referrerPolicy: "origin" })),
  "a Request and an init": (send, url) => send(new Request(url, post("hello")), { method: "PATCH" }),
  "a DELETE as the init": (send, url) => send(url, new Request(url, { method: "DELETE", headers })),
  "a POST as the init": (send, url) => send(url, new Request(url, post("hello"))),
  "an inherited init": (send, url) => send(url, Object.create(post("hello"))),
  "an init with getters": (send, url) => send(url, new Init()),
  "a frozen init": (send, url) => send(url, Object.freeze({ ...post("hello"), signal: null, priority: "high" })),
  "a Blob": (send, url) => send(url, post(new Blob(["hello"], { type: "text/x" }))),
  "a web stream": (send, url) => send(url, post(new Blob(["hello"]).stream())),
  "a Node stream": (send, url) => send(url, post(Readable.from([Buffer.from("hello")]))),
  "a locked stream": (send, url) => send(url, post(lockedStream())),
  "a stream with no duplex": (send, url) => send(url, { ...post(Readable.from(["hello"])), duplex: undefined }),
  "bytes that are then changed": (send, url) => changeAfter(send, url, Buffer.from("hello"), (bytes) => bytes.fill(0)),
  "a form that is then changed": (send, url) => changeAfter(send, url, new URLSearchParams("a=1"), (form) => form.set("a", "2")),
  "a redirected POST": (send, url) => send(`${url}/moved`, post("hello")),
  "a manual redirect": (send, url) => send(`${url}/moved`, { redirect: "manual" }),
  "a HEAD": (send, url) => send(url, { method: "HEAD" }),
  "a compressed reply": (send, url) => send(`${url}/gzip`),
  "a dispatcher": (send, url) => send(url, { dispatcher: { dispatch: () => assert.fail("the dispatcher was used") } }),
  "an aborted signal": (send, url) => send(url, { signal: AbortSignal.abort(new Error("gone")) }),
  "a bad URL": (send) => send("not a URL"),
};

function lockedStream() {
  const stream = new ReadableStream();
  stream.getReader();
  return stream;
}

const readers = {
  async "into the caller's buffer"({ body }) {
    const [reader, parts] = [body.getReader({ mode: "byob" }), []];
    for (let part; !(part = await reader.read(new Uint8Array(2))).done;) parts.push(...part.value);
    return parts;
  },
  "as a Blob": async (response) => (await response.blob()).type,
  "with a clone": (response) => Promise.all([response.clone().text(), response.text()]),
  twice: (response) => response.text().then(() => response.text()),
  "after a cancel": (response) => response.body.cancel().then(() => response.bodyUsed),
  "changing its headers": (response) => response.headers.set("a", "b"),
};

async function start(t) {
  const received = [];
  const url = await serve(t, async (request, response) => {
    received.push([request.method, request.url, request.headers, String(await buffer(request))]);
    response.sendDate = false;
    if (request.url === "/moved") response.writeHead(307, { location: "/" }).end();
    else if (request.url === "/gzip") response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync("hello"));
    else response.writeHead(201, "Made", { "content-type": "text/x", "set-cookie": ["a=1", "b=2"] }).end("hello");
  });
  // With this service every call has to wait for its permit.
  const grant = ({ wants = [] }) => ({ name: "dep", generation: "generation1", permits: wants.map(({ priority, costs }) => ({ priority, count: costs.length })) });
  const service = await fakeService(t, {
    snapshot: { views: [view({ state: "closed", policy: { max_cost: 100, max_wait_ms: HOUR } })] }, answer: ({ breakers }) => ({ grants: breakers.map(grant) }),
  });
  const breakers = { plain: offlineBreaker(), timed: offlineBreaker({ callTimeout: HOUR }), waiting: (await connect(t, service)).breaker("dep", { callTimeout: HOUR }) };
  const observe = async (exchange, send) => [await exchange(send).catch((error) => [error.name, error.message, error.cause?.message]), received.splice(0)];
  const compare = async (label, exchange) => {
    const native = await observe(exchange, fetch);
    for (const [kind, breaker] of Object.entries(breakers)) assert.deepEqual(await observe(exchange, breaker.wrapFetch()), native, `${label}, on a ${kind} breaker`);
  };
  return { url, compare };
}

test("each kind of request is sent, and answered, as by the native fetch", async (t) => {
  const { url, compare } = await start(t);
  for (const [label, request] of Object.entries(requests)) {
    await compare(label, async (send) => {
      const r = await request(send, url);
      return [r instanceof Response, r.status, r.statusText, r.ok, r.url, r.redirected, r.type, [...r.headers], r.body === null, r.bodyUsed, await r.text()];
    });
  }
});

test("a response is read in each way as a native one is", async (t) => {
  const { url, compare } = await start(t);
  for (const [label, read] of Object.entries(readers)) await compare(label, (send) => send(url).then(read));
});

test("an abort ends a body that has arrived and has not been read", async (t) => {
  const [url, caller] = [await serve(t, (_, response) => response.end("hello")), new AbortController()];
  const breaker = offlineBreaker({ callTimeout: HOUR });
  const responses = await Promise.all([fetch, breaker.wrapFetch()].map((send) => send(url, { signal: caller.signal })));
  await eventually(() => breaker.stats.successes === 1);
  caller.abort();
  for (const response of responses) await assert.rejects(response.text(), { name: "AbortError" });
});

test("another fetch gets the caller's own arguments, and its stream's parts are left whole", async () => {
  const [part, init, calls] = [Buffer.from("hello"), { next: { revalidate: 5 } }, []];
  const own = async (...args) => {
    calls.push(args);
    return new Response(new ReadableStream({ start: (controller) => (controller.enqueue(part), controller.close()) }));
  };
  assert.deepEqual([await (await offlineBreaker().wrapFetch({ fetch: own })("/a", init)).text(), String(part)], ["hello", "hello"]);
  assert.equal(calls[0][1], init);
});

test("a guarded fetch takes its cost from its third argument, or from the code around it", async () => {
  const breaker = offlineBreaker({ rateLimit: "10/h" });
  const guarded = breaker.wrapFetch({ fetch: async () => new Response(null) });
  await withCost(6, () => nextTurn().then(() => guarded("/")));
  await assert.rejects(guarded("/", {}, { cost: 5 }), { reason: "rate_limit" });
  await withCost(6, () => guarded("/", {}, { cost: 4 }));
  assert.deepEqual(outcomes(breaker), { successes: 2 });
});
