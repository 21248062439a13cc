import { EventEmitter } from "node:events";

import { Call, type CallContext } from "./call.js";
import type { Reason } from "./core/decision.js";
import type { State } from "./core/view.js";
import { type FetchOptions, guardFetch } from "./fetch.js";
import type { Gate } from "./gate.js";
import { check, checkKeys } from "./options.js";
import { awaited, elapsed } from "./time.js";
import { RefusedError } from "./verdict.js";

/** A change of the state that this process acts on. */
export interface Change {
  /** The breaker's name. */
  name: string;
  from: State;
  to: State;
  /** The process's own circuit changed, not the fleet's. */
  local: boolean;
}

export interface RunOptions<Fallback = never> {
  /** The caller's own signal. Its abort is ignored, unless it is a timeout, which counts as a failure. */
  signal?: AbortSignal | undefined;
  /** Gives the result when the call is refused or fails. It is not used for an error that the classifier excuses, or after an abort. */
  fallback?: ((cause: unknown) => Fallback | PromiseLike<Fallback>) | undefined;
}

/** One breaker's calls in this process. */
export interface Stats {
  successes: number;
  failures: number;
  ignored: number;
  /** Past 16 kinds, the rest count as `other`. */
  failureKinds: Record<string, number>;
  /** In shadow mode, the calls that would have been refused. */
  refusals: Record<Reason, number>;
  fallbacks: number;
}

/**
 * Guards the calls to one dependency. Get one from `client.breaker`.
 *
 * It refuses a call when the fleet's circuit is open, or its local one is, unless an operator's override says otherwise.
 * An error's `retryAfterMs` is a floor on the next cooldown, and its `failureKind` names its own kind of failure.
 */
export class Breaker extends EventEmitter<{ open: [Change]; halfOpen: [Change]; close: [Change] }> {
  readonly name: string;
  readonly #gate: Gate;

  /** @internal */
  constructor(gate: Gate) {
    super();
    this.name = gate.name;
    this.#gate = gate;
  }

  /** The state that this process acts on. */
  get state(): State {
    return this.#gate.decide(elapsed()).state;
  }

  get stats(): Stats {
    const gate = this.#gate;
    gate.update();
    const { successes, failures, ignored } = gate.totals;
    return { successes, failures, ignored, failureKinds: Object.fromEntries(gate.kinds), refusals: { ...gate.refusals }, fallbacks: gate.fallbacks };
  }

  /** Calls `fn` and gives its result, or rejects with a `RefusedError` without calling it. */
  async run<T, Fallback = never>(fn: (context: CallContext) => T | PromiseLike<T>, options?: RunOptions<Fallback>): Promise<T | Fallback> {
    check(typeof fn === "function", "run takes a function, such as () => charge()");
    if (options !== undefined) checkRunOptions(options);
    const call = new Call(this.#gate, options?.signal);
    let cause: unknown;
    let failed: boolean;
    try {
      const admission = call.admitUntimed() ? undefined : call.admit();
      if (admission) await admission;
      const value = await call.invoke(fn);
      call.succeed();
      return value;
    } catch (error) {
      const verdict = call.verdictOn(error);
      call.conclude(verdict);
      [cause, failed] = [error, verdict.outcome === "failure"];
    } finally {
      call.release();
      if (call.reported) await awaited(call.reported);
    }
    if (!options?.fallback || !(failed || cause instanceof RefusedError)) throw cause;
    this.#noteFallback(cause);
    return options.fallback(cause);
  }

  /**
   * Returns a `fetch` whose requests go through this breaker. Network errors, timeouts, 429, 5xx and a body that
   * breaks off are failures, and `Retry-After` is a floor on the next cooldown. A response is returned whatever its status.
   */
  wrapFetch(options: FetchOptions = {}): typeof fetch {
    checkKeys(options, ["fetch", "classify"], "wrapFetch");
    check([options.fetch, options.classify].every((given) => given === undefined || typeof given === "function"), "fetch and classify must be functions");
    return guardFetch(this.#gate, options);
  }

  #noteFallback(cause: unknown): void {
    const gate = this.#gate;
    // The call's own error is not logged: it may hold a URL with a secret.
    const why = cause instanceof RefusedError ? cause.reason : "failure";
    gate.shared.log.write("warn", `${this.name} is using a fallback (${why}; ${++gate.fallbacks} so far)`, `fallback ${this.name}`);
  }
}

function checkRunOptions(options: RunOptions<unknown>): void {
  checkKeys(options, ["signal", "fallback"], "run");
  check(options.fallback === undefined || typeof options.fallback === "function", "fallback must be a function");
  check(options.signal === undefined || typeof options.signal.throwIfAborted === "function", "signal must be an AbortSignal");
  // A call that is over before it starts says nothing about the dependency.
  options.signal?.throwIfAborted();
}
