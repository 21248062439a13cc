// One call, to the first of several dependencies that serves it.

import { Breaker, type RunOptions } from "./breaker.js";
import type { CallContext } from "./call.js";
import { check, checkKeys } from "./check.js";
import { RefusedError } from "./verdict.js";

export interface FailoverOptions extends Omit<RunOptions, "fallback"> {
  /** The call is safe to repeat, so after a failure it goes to the next dependency too. */
  idempotent?: boolean | undefined;
}

/**
 * Calls `fn` with the name of the first breaker that admits it. If no dependency serves the call, it rejects with the last
 * failure; or, if all refused, with the refusal that ends soonest. An error that is no failure, and an abort, stop it at once.
 */
export async function failover<T>(
  breakers: readonly Breaker[], fn: (name: string, context: CallContext) => T | PromiseLike<T>, options: FailoverOptions = {},
): Promise<T> {
  const listed: unknown = breakers;
  check(Array.isArray(listed) && listed.length > 0 && listed.every((b) => b instanceof Breaker), "failover takes an array of breakers, from client.breaker(name)");
  check(typeof fn === "function", "failover takes a function, such as (name) => ask(name)");
  checkKeys(options, ["idempotent", "signal", "priority", "cost"], "failover");
  const { idempotent = false, ...runOptions } = options;
  check(typeof idempotent === "boolean", "idempotent must be true or false");
  const failures: unknown[] = [];
  let soonest: RefusedError | undefined;
  for (const [i, breaker] of breakers.entries()) {
    const attempt = { started: false, unserved: false };
    const noteUnserved = (cause: unknown): never => {
      attempt.unserved = true;
      throw cause;
    };
    try {
      return await breaker.run((context) => {
        attempt.started = true;
        return fn(breaker.name, context);
      }, { ...runOptions, fallback: idempotent && i < breakers.length - 1 ? noteUnserved : undefined });
    } catch (error) {
      if (!attempt.started && error instanceof RefusedError) {
        if (!soonest || error.retryAfterMs < soonest.retryAfterMs) soonest = error;
      } else if (attempt.unserved && !options.signal?.aborted) {
        failures.push(error);
      } else {
        throw error;
      }
    }
  }
  throw failures.length > 0 ? failures.at(-1) : soonest;
}
