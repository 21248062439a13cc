// The CPU time of one call through a closed breaker, beside opossum and cockatiel. breakerd is connected, and reports.

import { setImmediate as nextTurn } from "node:timers/promises";
import { parseArgs } from "node:util";

import { Client } from "breakerd";
import { circuitBreaker, handleAll, SamplingBreaker, timeout, TimeoutStrategy, wrap } from "cockatiel";
import Opossum from "opossum";

const { values } = parseArgs({ options: { rounds: { type: "string", default: "9" }, calls: { type: "string", default: "50000" } } });
const [rounds, calls] = [Number(values.rounds), Number(values.calls)];
const TIMEOUT = 10_000;

const client = new Client();
const work = async () => 1;
const readSignal = async ({ signal }) => signal;
const breakerd = (name, options, fn = work) => {
  const breaker = client.breaker(`bench:${name}`, options);
  return () => breaker.run(fn);
};
const opossum = (options) => {
  const breaker = new Opossum(work, options);
  return () => breaker.fire();
};
const cockatiel = (...inner) => {
  const breaker = circuitBreaker(handleAll, { halfOpenAfter: 30_000, breaker: new SamplingBreaker({ threshold: 0.5, duration: 30_000 }) });
  const policy = inner.length > 0 ? wrap(breaker, ...inner) : breaker;
  return () => policy.execute(work);
};

// Each is compared with opossum's row in its own group.
const groups = {
  "no timeout": {
    "no breaker": work,
    breakerd: breakerd("plain"),
    "breakerd, window mode": breakerd("window", { adaptive: false }),
    "breakerd, under a far-off rateLimit": breakerd("limited", { rateLimit: "1000000000/s", maxWait: 1000 }),
    "breakerd, reading the signal": breakerd("signal", {}, readSignal),
    opossum: opossum({ timeout: false }),
    cockatiel: cockatiel(),
  },
  "with a timeout": {
    breakerd: breakerd("timeout", { callTimeout: TIMEOUT }),
    "breakerd, reading the signal": breakerd("timeout", { callTimeout: TIMEOUT }, readSignal),
    opossum: opossum({ timeout: TIMEOUT }),
    cockatiel: cockatiel(timeout(TIMEOUT, TimeoutStrategy.Aggressive)),
  },
};

async function nanosecondsPerCall(call) {
  const before = process.cpuUsage();
  for (let i = 1; i <= calls; i++) {
    await call();
    // As in a server, timers and sockets get their turn, so the cost of reporting is included.
    if (i % 1000 === 0) await nextTurn();
  }
  const { user, system } = process.cpuUsage(before);
  return ((user + system) * 1000) / calls;
}

await client.flush();
const rows = Object.entries(groups).flatMap(([group, contenders]) => Object.entries(contenders).map(([name, call]) => ({ group, name, call, times: [] })));
for (const row of rows) {
  await nanosecondsPerCall(row.call); // warms up, and pays for the garbage of the row before
  for (let round = 0; round < rounds; round++) row.times.push(await nanosecondsPerCall(row.call));
}
await client.flush(); // rejects unless the service was counting
await client.close();

const median = ({ times }) => times.toSorted((a, b) => a - b)[times.length >> 1];
console.log(`Node ${process.version}; the median of ${rounds} rounds of ${calls} calls`);
console.table(rows.map((row) => ({
  group: row.group, breaker: row.name, "ns of CPU": Math.round(median(row)),
  "x opossum": Number((median(row) / median(rows.find(({ group, name }) => group === row.group && name === "opossum"))).toFixed(2)),
})));
