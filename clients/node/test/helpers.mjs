import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { Client } from "breakerd";
import { TestClient } from "breakerd/testing";

export const WAIT_LIMIT = 30_000;
export const HOUR = 3_600_000;

for (const name of Object.keys(process.env)) {
  if (name.startsWith("BREAKERD_")) delete process.env[name];
}

export async function eventually(condition) {
  for (const deadline = performance.now() + WAIT_LIMIT; !(await condition()); await sleep(5)) {
    if (performance.now() > deadline) throw new Error(`gave up waiting until ${condition}`);
  }
}

export const offlineBreaker = (options) => new TestClient().breaker("dep", options);

/** Replaces the global Date.now and setTimeout, which the test kit follows, and gives a way to move them. Every Node can run this one. */
export function fakeTime(t) {
  let time = Date.now();
  const timers = [];
  t.mock.method(Date, "now", () => time);
  t.mock.method(globalThis, "setTimeout", (action, ms) => timers.push({ action, at: time + ms }));
  return (ms) => {
    const end = time + ms;
    while (timers.sort((a, b) => a.at - b.at)[0]?.at <= end) {
      time = timers[0].at;
      timers.shift().action();
    }
    time = end;
  };
}

/** Starts a call that runs until it is told how to end. */
export function hold(breaker, options) {
  const call = {};
  const done = attempt(breaker, () => new Promise((resolve, reject) => Object.assign(call, { resolve, reject })), options);
  return { succeed: () => (call.resolve("made"), done), fail: (error) => (call.reject(error ?? new Error("down")), done) };
}

/** Makes a call that does nothing, and gives "made", or why it was not. */
export const tryCall = (breaker, options) => breaker.run(() => "made", options).catch((error) => error.reason ?? error);

export async function repeat(times, action) {
  const results = [];
  for (let i = 0; i < times; i++) results.push(await action(i));
  return results;
}

export const never = () => new Promise(() => undefined);

export const fail = (error = new Error("down")) => () => Promise.reject(error);

/** Makes a call, and gives its result or what it threw. */
export const attempt = (breaker, fn, options) => breaker.run(fn, options).catch((error) => error);

export const untilAborted = ({ signal }) => new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));

/** A breaker's outcomes, with the failures by kind and without the zeros. */
export function outcomes({ stats: { successes, ignored, failureKinds } }) {
  return Object.fromEntries(Object.entries({ successes, ignored, ...failureKinds }).filter(([, n]) => n > 0));
}

/** Starts a server on loopback that ends with the test, and gives its URL. */
export async function serve(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => {
    server.close();
    server.closeAllConnections();
  });
  return `http://127.0.0.1:${server.address().port}`;
}

/**
 * A service that does as a test says, for what the real one cannot be made to do. `answer` may
 * return a POST's reply, with a `status` if that is not 200, or a promise that holds it back.
 */
export async function fakeService(t, { snapshot = {}, answer = () => undefined } = {}) {
  const streams = new Set();
  const service = { snapshot, answer, watches: [], posts: [] };
  service.push = (event, data) => streams.forEach((stream) => stream.write(`event: ${event}\r\ndata: ${JSON.stringify(data)}\r\n\r\n`));
  service.entries = () => service.posts.flatMap((post) => post.breakers ?? []);
  service.total = (count) => service.entries().reduce((sum, entry) => sum + (entry[count] ?? 0), 0);
  const heart = setInterval(() => service.snapshot?.read_only || service.push("heartbeat", { now_ms: Date.now() }), 500);
  t.after(() => clearInterval(heart));
  service.url = await serve(t, async (request, response) => {
    if (request.method === "GET") {
      service.watches.push(request.url);
      if (!service.snapshot) return;
      streams.add(response.on("close", () => streams.delete(response)));
      response.write(`event: snapshot\ndata: ${JSON.stringify({ now_ms: Date.now(), views: [], ...service.snapshot })}\n\n`);
      return;
    }
    const body = await json(request).catch(() => ({}));
    service.posts.push(body);
    const { status = 200, ...reply } = (await service.answer(body)) ?? {};
    response.writeHead(status).end(JSON.stringify({ now_ms: Date.now(), ...reply }));
  });
  return service;
}

export const view = (fields) => ({ name: "dep", version: 5, generation: "generation1", state: "open", ...fields });

/** A client that keeps its log in `lines`, and is closed when the test ends. */
export function startClient(t, service, options) {
  const lines = [];
  const keep = (line) => lines.push(line);
  const client = new Client({ servers: [service.url], logger: { info: keep, warn: keep }, ...options });
  t.after(() => void client.close());
  return Object.assign(client, { lines });
}

export async function connect(t, service, options) {
  const client = startClient(t, service, options);
  await eventually(() => client.status.connected);
  return client;
}

/** Runs a process, which must end by itself. The promise has the process as `child`. */
export const runNode = (args, env = {}) => promisify(execFile)(process.execPath, args, {
  cwd: fileURLToPath(new URL("..", import.meta.url)), env: { ...process.env, ...env }, timeout: WAIT_LIMIT,
});

export const runScript = (source, env = {}, flags = []) => runNode([...flags, "--input-type=module", "-e", source], env);
