// One call, from admission to release: its wait, its timeout, its signal and its verdict.

import type { Deadline } from "./deadlines.js";
import type { CheckedDemand } from "./demand.js";
import type { Gate } from "./gate.js";
import { Enclosure } from "./nesting.js";
import { onAbort, quietSignal } from "./signals.js";
import { type Decision, Ticket } from "./ticket.js";
import { type Cancel, holdProcess, nothing, releaseProcess } from "./time.js";
import { IGNORED, isCancelled, RefusedError, type Verdict, verdictOn } from "./verdict.js";

/** What a guarded function is given. */
export interface CallContext {
  /** Aborts at the breaker's `callTimeout`, and when the caller's own signal does. */
  readonly signal: AbortSignal;
}

const TIMED_OUT: Verdict = { outcome: "failure", kind: "timeout" };

/** A signal is made only if it is read, since that can cost several times as much as the rest of a call. */
class Context implements CallContext {
  readonly #call: Call;

  constructor(call: Call) {
    this.#call = call;
  }

  get signal(): AbortSignal {
    return this.#call.signal();
  }
}

export class Call {
  readonly ticket: Ticket;
  /** The timeout in force, or 0. */
  timeout = 0;
  private enclosure: Enclosure | undefined;
  private expiresAt: Deadline<{ expire(): void }> | undefined;
  private reject: ((error: Error) => void) | undefined;
  private expiry: Error | undefined;
  private controller: AbortController | undefined;
  private stopFollowingCaller: Cancel | undefined;

  constructor(readonly gate: Gate, demand: CheckedDemand, readonly callerSignal: AbortSignal | undefined) {
    this.ticket = new Ticket(demand, gate.policy);
  }

  /** Throws a refusal. It returns a promise only if the call must wait. */
  admit(): Promise<void> | undefined {
    const decision = this.gate.shared.disabled ? "admitted" : this.gate.admit(this.ticket);
    if (decision === "waiting") return this.wait();
    this.obey(decision);
    return undefined;
  }

  private async wait(): Promise<void> {
    const { gate, callerSignal } = this;
    let stop: Cancel = nothing;
    holdProcess();
    const decision = await new Promise<Decision | undefined>((resolve) => {
      const leave = gate.enqueue(this.ticket, resolve);
      stop = onAbort(callerSignal, () => {
        leave();
        resolve(undefined);
      });
    });
    releaseProcess();
    stop();
    if (callerSignal?.aborted) this.conclude(IGNORED);
    callerSignal?.throwIfAborted();
    if (decision) this.obey(decision);
  }

  private obey(decision: Decision): void {
    if (decision !== "admitted") throw decision instanceof Error ? decision : new RefusedError(this.gate.name, decision.reason, decision.retryAfterMs);
    if (!this.isOpen) return;
    this.timeout = this.ticket.policy.call_timeout_ms;
    if (this.ticket.scarce) this.enclosure = new Enclosure(this.gate);
  }

  /** Whether the call has been admitted, and has not ended. */
  get isOpen(): boolean {
    return this.ticket.stage !== "uncounted";
  }

  /** Runs the function. With a timeout, the result rejects at the deadline even if the function goes on. */
  invoke<T>(fn: (context: CallContext) => T | PromiseLike<T>): T | PromiseLike<T> {
    if (this.timeout === 0) return this.enclose(fn);
    holdProcess();
    this.expiresAt = this.gate.timeouts.add(this.ticket.began + this.timeout, this);
    return new Promise<T>((resolve, reject) => {
      this.reject = reject;
      Promise.resolve(this.enclose(fn)).then(resolve, reject);
    });
  }

  private enclose<T>(fn: (context: CallContext) => T): T {
    return this.enclosure ? this.enclosure.run(() => fn(new Context(this))) : fn(new Context(this));
  }

  expire(): void {
    this.expiry = new DOMException(`breakerd: a call to ${this.gate.name} took over ${this.timeout} ms`, "TimeoutError");
    this.conclude(isCancelled(this.callerSignal) ? IGNORED : TIMED_OUT);
    this.reject?.(this.expiry);
    this.controller?.abort(this.expiry);
    this.release();
  }

  get aborted(): boolean {
    return this.expiry !== undefined || this.callerSignal?.aborted === true;
  }

  signal(): AbortSignal {
    const { callerSignal } = this;
    if (this.controller) return this.controller.signal;
    if (this.expiry) return AbortSignal.abort(this.expiry);
    if (!this.expiresAt) return callerSignal ?? quietSignal();
    const controller = (this.controller = new AbortController());
    if (callerSignal) this.stopFollowingCaller = onAbort(callerSignal, () => { controller.abort(callerSignal.reason); });
    return controller.signal;
  }

  verdictOn(error: unknown): Verdict {
    return this.safely(() => verdictOn(error, this.callerSignal, this.gate.classify));
  }

  /** A classifier's own mistake must not replace the call's result. */
  safely(judge: () => Verdict): Verdict {
    try {
      return judge();
    } catch {
      const { name, shared } = this.gate;
      shared.log.write("warn", `a classifier of ${name} threw, or did not return "success", "failure" or "ignored"; that counts as a failure`, "classify");
      return { outcome: "failure" };
    }
  }

  /** Only the first verdict counts. `spent` is the time spent on the dependency, if that is not the whole call. */
  conclude(verdict: Verdict, spent?: number): void {
    if (!this.isOpen) return;
    const now = this.gate.endTime(this.ticket);
    const took = spent ?? now - this.ticket.began;
    this.gate.conclude(this.ticket, this.judgeTime(verdict, took), took, now);
  }

  /** Corrects a verdict for how long the call was given, and how long it took. */
  private judgeTime(verdict: Verdict, took: number): Verdict {
    const { timeout, callerSignal } = this;
    if (timeout > 0 && took >= timeout && !isCancelled(callerSignal)) return verdict.outcome === "failure" ? verdict : TIMED_OUT;
    if (verdict.outcome !== "failure" || this.expiry || !callerSignal?.aborted) return verdict;
    // The caller's own deadline has passed. That proves nothing if it was short, or was mostly spent waiting to be admitted.
    const { policy, began, arrived } = this.ticket;
    return took < Math.max(policy.fair_deadline_ms, began - arrived) ? IGNORED : verdict;
  }

  /** It is safe to call this twice. */
  release(): void {
    if (this.expiresAt) {
      this.expiresAt.remove();
      releaseProcess();
    }
    this.stopFollowingCaller?.();
    this.enclosure?.end();
    this.expiresAt = this.enclosure = undefined;
    this.gate.release(this.ticket);
  }
}
