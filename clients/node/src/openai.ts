// For the `openai` package, which retries whatever its fetch throws, and ends a slow attempt with a plain abort.

import type { Breaker } from "./breaker.js";
import { CostError } from "./demand.js";
import type { FetchOptions } from "./fetch.js";
import { onAbort } from "./signals.js";
import { now, SECOND } from "./time.js";
import { refusalsByHeaders, RefusedError } from "./verdict.js";

/** The SDK starts its timer a moment before it calls fetch. */
const TIMER_SLACK = 50;

/**
 * Returns a `fetch` for `new OpenAI({ fetch })`. Each of the SDK's attempts takes a permit and counts.
 * A refusal fails the request at once, with an error that `refusalOf` recognises.
 * The SDK's `timeout` is a failure. It is known only in whole seconds, so a caller's abort in its last second may be taken for it.
 */
export function openaiFetch(breaker: Breaker, options?: FetchOptions): typeof fetch {
  const guarded = breaker.wrapFetch(options);
  return async (input, init) => {
    const sdkSignal = init?.signal;
    const attempt = new AbortController();
    // The SDK states its timeout in whole seconds. An abort from then until the headers come is that timeout, and not the caller's.
    let timesOutAt = now() + Number(new Headers(init?.headers).get("x-stainless-timeout") ?? Infinity) * SECOND - TIMER_SLACK;
    onAbort(sdkSignal ?? undefined, () => { attempt.abort(now() < timesOutAt ? sdkSignal?.reason : new DOMException("the request timed out", "TimeoutError")); });
    try {
      return await guarded(input, sdkSignal ? { ...init, signal: attempt.signal } : init);
    } catch (error) {
      if (error instanceof CostError) return finalAnswer(400, error);
      if (!(error instanceof RefusedError)) throw sdkSignal?.aborted ? sdkSignal.reason : error;
      const response = finalAnswer(error.reason === "rate_limit" ? 429 : 503, error, { "retry-after": String(Math.ceil(error.retryAfterMs / SECOND)) });
      refusalsByHeaders.set(response.headers, error);
      return response;
    } finally {
      timesOutAt = Infinity;
    }
  };
}

/** A response that the SDK turns into an error, and does not retry. */
const finalAnswer = (status: number, { message }: Error, headers = {}): Response =>
  Response.json({ error: { message, type: "breakerd" } }, { status, headers: { ...headers, "x-should-retry": "false" } });
