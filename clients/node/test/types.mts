// Compiled and never run: it holds the package's declarations to what a TypeScript user writes.

import { type Breaker, Client, type Outcome, type Reason, refusalOf, RefusedError, type State, withCost, withPriority } from "breakerd";
import { breakers } from "breakerd/offline";
import { openaiFetch } from "breakerd/openai";
import { TestClient } from "breakerd/testing";

const client: Client = new TestClient();
const breaker: Breaker = client.breaker("dep", { adaptive: true, callTimeout: false, classify: (): Outcome => "ignored" });
breaker.on("open", ({ to }) => to satisfies State);
client.on("change", ({ name }) => name.toUpperCase());

export const plain: number = await breaker.run(async ({ signal }) => Number(signal.aborted));
export const either: number | string = await breaker.run(() => 1, { fallback: async () => "spare" });
export const guarded: typeof fetch = breaker.wrapFetch();
export const reasonOf = (error: unknown): Reason | undefined => (error instanceof RefusedError ? error.reason : undefined);
export const sdk: typeof fetch = openaiFetch(client.breaker("openai", { rateLimit: "20/s", maxWait: 2000 }));
export const urgent: number = await withPriority("critical", () => withCost(3, () => breaker.run(() => 1, { priority: "background", cost: 2 })));
export const wait: number | undefined = refusalOf(await breaker.wrapFetch()("/", {}, { cost: 2 }).catch((error: unknown) => error))?.retryAfterMs;
breakers.reset();

// @ts-expect-error There is no such priority.
await breaker.run(() => 1, { priority: "high" });
// @ts-expect-error A fallback's type is part of the result.
export const narrow: number = await breaker.run(() => 1, { fallback: () => "spare" });
// @ts-expect-error Durations are numbers.
client.breaker("dep", { cooldown: "30s" });
// @ts-expect-error There is no such event.
breaker.on("opened", () => undefined);
