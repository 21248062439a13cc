// What only a whole process can show.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { fakeService, HOUR, runNode, runScript, view } from "./helpers.mjs";

describe("a process", { concurrency: true }, () => {
  test("that never closes its client exits, and its last outcomes are sent", async (t) => {
    const service = await fakeService(t);
    await runScript(`
      import { Client } from "breakerd";
      const breaker = new Client().breaker("dep", { adaptive: true, callTimeout: 3_600_000 });
      for (let i = 0; i < 3; i++) await breaker.run(() => i);
      // Nothing but its timeout is left to keep the process alive for this call.
      await new Client().breaker("stuck", { callTimeout: 50 }).run(() => new Promise(() => {}), { fallback: () => {} });
    `, { BREAKERD_SERVER: service.url });
    assert.equal(service.total("successes"), 3);
  });

  test("exits though the service never answers, and its stderr is closed", async (t) => {
    const service = await fakeService(t, { snapshot: null, answer: () => new Promise(() => undefined) });
    const run = runScript(`
      import { Client } from "breakerd";
      const client = new Client();
      for (const name of ["a", "b", "c"]) {
        console.log(await client.breaker(name, { minCalls: 1 }).run(() => Promise.reject(), { fallback: () => name }));
        await new Promise(setImmediate);
      }
    `, { BREAKERD_SERVER: service.url });
    run.child.stderr.destroy();
    assert.equal((await run).stdout, "a\nb\nc\n");
  });

  test("stays alive for a call that waits for a permit", async () => {
    const { stdout } = await runScript(`
      import { TestClient } from "breakerd/testing";
      const breaker = new TestClient().breaker("dep", { rateLimit: "1/s", maxWait: ${HOUR} });
      console.log(await Promise.all([1, 2].map((i) => breaker.run(() => i))));
    `);
    assert.equal(stdout, "[ 1, 2 ]\n");
  });

  for (const model of ["cluster", "threads"]) {
    test(`with ${model}: each worker obeys an override and is counted, as a member of its own`, async (t) => {
      const service = await fakeService(t, { snapshot: { views: [view({ name: "forced", forced: true, forever: true })] } });
      const { stdout } = await runNode(["test/fixtures/workers.mjs", model], { BREAKERD_SERVER: service.url });
      assert.equal(stdout, "forced_open\n".repeat(2));
      assert.deepEqual([service.total("successes"), service.total("refused"), new Set(service.posts.map(({ client }) => client)).size], [40, 2, 3]);
    });
  }

  test("forgets an idle breaker unless it is held, configured or listened to", async () => {
    const { stdout } = await runScript(`
      import { Client, standIns } from "./dist/client.js";
      import { TestFleet } from "./dist/test-fleet.js";
      standIns.everywhere = new TestFleet();
      const client = new Client();
      const [registry] = standIns.everywhere.registries;
      globalThis.held = client.breaker("held");
      client.breaker("configured", { minCalls: 1 });
      client.breaker("heard").on("open", () => {});
      client.breaker("dropped");
      registry.letGo(Infinity);
      await new Promise(setImmediate);
      gc();
      console.log(["held", "configured", "heard", "dropped"].filter((name) => registry.find(name)).join(" "));
    `, {}, ["--expose-gc"]);
    assert.equal(stdout, "held configured heard\n");
  });
});
