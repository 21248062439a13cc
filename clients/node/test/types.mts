// Compiled and never run: it holds the package's declarations to what a TypeScript user writes.

import { type Breaker, Client, type Outcome, type Reason, RefusedError, type State } from "breakerd";
import { TestClient } from "breakerd/testing";

const client: Client = new TestClient();
const breaker: Breaker = client.breaker("dep", { adaptive: true, callTimeout: false, classify: (): Outcome => "ignored" });
breaker.on("open", ({ to }) => to satisfies State);
client.on("change", ({ name }) => name.toUpperCase());

export const plain: number = await breaker.run(async ({ signal }) => Number(signal.aborted));
export const either: number | string = await breaker.run(() => 1, { fallback: async () => "spare" });
export const guarded: typeof fetch = breaker.wrapFetch();
export const reasonOf = (error: unknown): Reason | undefined => (error instanceof RefusedError ? error.reason : undefined);

// @ts-expect-error A fallback's type is part of the result.
export const narrow: number = await breaker.run(() => 1, { fallback: () => "spare" });
// @ts-expect-error Durations are numbers.
client.breaker("dep", { cooldown: "30s" });
// @ts-expect-error There is no such event.
breaker.on("opened", () => undefined);
