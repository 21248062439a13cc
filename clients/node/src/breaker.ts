import { EventEmitter } from "node:events";

import { Call, type CallContext } from "./call.js";
import { check, checkKeys, complain } from "./check.js";
import { adviceOnDeferred } from "./deferred.js";
import { type Demand, demandOf } from "./demand.js";
import { type FetchOptions, type GuardedFetch, guardFetch } from "./fetch.js";
import type { Gate } from "./gate.js";
import { type Reason, REASONS, type State } from "./protocol.js";
import { IGNORED, isTimeout, RefusedError, SUCCESS } from "./verdict.js";

/** A change of the state that this process acts on. */
export interface Change {
  /** The breaker's name. */
  name: string;
  from: State;
  to: State;
  /** The process's own circuit changed, not the fleet's. */
  local: boolean;
}

export interface RunOptions<Fallback = never> extends Demand {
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
 * It refuses a call when the fleet's circuit or its local one is open, or there is no permit for it, unless an operator's override says otherwise.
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
    this.#gate.update();
    return this.#gate.state;
  }

  get stats(): Stats {
    const { totals: { successes, failures, ignored, kinds, refusals }, fallbacks } = this.#gate.ledger;
    const none = Object.fromEntries(REASONS.map((reason) => [reason, 0])) as Stats["refusals"];
    return { successes, failures, ignored, failureKinds: Object.fromEntries(kinds), refusals: { ...none, ...refusals }, fallbacks };
  }

  /** Calls `fn` and gives its result, or rejects with a `RefusedError` without calling it. */
  async run<T, Fallback = never>(fn: (context: CallContext) => T | PromiseLike<T>, options?: RunOptions<Fallback>): Promise<T | Fallback> {
    check(typeof fn === "function", "run takes a function, such as () => charge()");
    if (options !== undefined) checkRunOptions(options);
    const call = new Call(this.#gate, demandOf(options), options?.signal);
    let admitted = false;
    let value: T;
    try {
      const admission = call.admit();
      if (admission) await admission;
      admitted = true;
      value = await call.invoke(fn);
    } catch (error) {
      const verdict = admitted ? call.verdictOn(error) : IGNORED;
      call.conclude(verdict);
      call.release();
      const unserved = verdict.outcome === "failure" || error instanceof RefusedError || (!admitted && isTimeout(error));
      if (!options?.fallback || !unserved) throw error;
      this.#noteFallback(error);
      return options.fallback(error);
    }
    const advice = this.#gate.shared.disabled ? undefined : adviceOnDeferred(value);
    call.conclude(advice ? IGNORED : SUCCESS);
    call.release();
    return advice ? complain(`run cannot judge ${advice}`) : value;
  }

  /**
   * Returns a `fetch` whose requests go through this breaker. Network errors, timeouts, 429, 5xx and a body that
   * breaks off are failures, and `Retry-After` is a floor on the next cooldown. A response is returned whatever its status.
   */
  wrapFetch(options: FetchOptions = {}): GuardedFetch {
    checkKeys(options, ["fetch", "classify"], "wrapFetch");
    check([options.fetch, options.classify].every((given) => given === undefined || typeof given === "function"), "fetch and classify must be functions");
    return guardFetch(this.#gate, options);
  }

  #noteFallback(cause: unknown): void {
    const gate = this.#gate;
    // The call's own error is not logged: it may hold a URL with a secret.
    const why = cause instanceof RefusedError ? cause.reason : "failure";
    gate.shared.log.write("warn", `${this.name} is using a fallback (${why}; ${++gate.ledger.fallbacks} so far)`, `fallback ${this.name}`);
  }
}

function checkRunOptions(options: RunOptions<unknown>): void {
  checkKeys(options, ["signal", "fallback", "priority", "cost"], "run");
  check(options.fallback === undefined || typeof options.fallback === "function", "fallback must be a function");
  check(options.signal === undefined || typeof options.signal.throwIfAborted === "function", "signal must be an AbortSignal");
  // A call that is over before it starts says nothing about the dependency.
  options.signal?.throwIfAborted();
}
