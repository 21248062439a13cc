// One call, from admission to release.

import { setMaxListeners } from "node:events";

import { counts } from "./core/counts.js";
import { type Decision, type Reason, SOON } from "./core/decision.js";
import type { Deadline } from "./deadlines.js";
import type { Gate } from "./gate.js";
import { newId } from "./names.js";
import { Enclosure } from "./nesting.js";
import { FleetProbe } from "./probe.js";
import { awaited, type Cancel, elapsed, onAbort } from "./time.js";
import { IGNORED, isCancelled, RefusedError, SUCCESS, type Verdict, verdictOn } from "./verdict.js";

/** What a guarded function is given. */
export interface CallContext {
  /** Aborts at the breaker's `callTimeout`, and when the caller's own signal does. */
  readonly signal: AbortSignal;
}

const CALLS_PER_QUIET_SIGNAL = 128;
const quiet = { signal: new AbortController().signal, usesLeft: 0 };

/** A signal that never aborts. Calls share it, but not for ever, or the listeners that they leave on it would pile up. */
function quietSignal(): AbortSignal {
  if (quiet.usesLeft-- === 0) {
    [quiet.signal, quiet.usesLeft] = [new AbortController().signal, CALLS_PER_QUIET_SIGNAL];
    setMaxListeners(Infinity, quiet.signal);
  }
  return quiet.signal;
}

/** A signal is made only if it is read, since that costs several times as much as the rest of a call. */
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
  decision: Decision;
  /** 0 if the call is not timed. */
  began = 0;
  /** Set by a probe's verdict. It resolves once the fleet has heard, or that has taken too long. */
  reported: Promise<void> | undefined;

  /** "running" lasts from admission until the verdict, and "hung" is the same once it has been counted as a failure. */
  private stage: "uncounted" | "running" | "hung" = "uncounted";
  /** Its place among the breaker's calls. A probe has none, nor has a call that only shadow mode let through. */
  private number = 0;
  private shadowed = false;
  private waited = false;
  private holdsSlot = false;
  private fleetProbe: FleetProbe | undefined;
  private localLease: string | undefined;
  private enclosure: Enclosure | undefined;

  private hangsAt: Deadline<Call> | undefined;
  private expiresAt: Deadline<Call> | undefined;
  private reject: ((error: Error) => void) | undefined;
  private expiry: Error | undefined;
  private controller: AbortController | undefined;
  private stopFollowingCaller: Cancel | undefined;

  constructor(readonly gate: Gate, readonly callerSignal: AbortSignal | undefined) {
    this.decision = gate.decision;
  }

  /** Admits a busy breaker's call without reading the clock, if nothing needs the time. */
  admitUntimed(): boolean {
    const { action, until, timeout, slow, hang, bulkhead } = this.decision;
    if (action !== "admit" || until + timeout + slow + hang + bulkhead > 0 || !this.gate.skipsTiming()) return false;
    this.enter();
    return true;
  }

  /** Throws a refusal. It returns a promise only if the call must wait on the service. */
  admit(): Promise<void> | undefined {
    const { gate } = this;
    if (gate.shared.disabled) return undefined;
    this.began = elapsed();
    const view = this.waited ? undefined : gate.shared.link.waitForView(this.began, !gate.touched);
    if (view) {
      this.waited = true;
      return awaited(view, this.callerSignal).then(() => this.admit());
    }
    const { action, reason, bulkhead } = (this.decision = gate.decide(this.began));
    if (reason) {
      if (reason !== "forced_open" && Enclosure.surrounds(gate)) return undefined;
      if (action === "refuse" || (action === "ask" && this.fleetProbe) || (action === "draw" && !gate.draw(this.began))) {
        this.refuse(reason);
        return undefined;
      }
    }
    if (bulkhead > 0 && !this.holdsSlot) {
      if (gate.inFlight >= bulkhead) {
        this.refuse("bulkhead");
        return undefined;
      }
      gate.inFlight++;
      this.holdsSlot = true;
    }
    if (action === "ask" || action === "probe") return this.seekProbe();
    this.enter();
    return undefined;
  }

  private seekProbe(): Promise<void> | undefined {
    const lease = newId();
    const action = this.gate.claim(lease);
    if (action === "ask") return this.askFleet(new FleetProbe(this.gate, lease));
    if (action !== "probe") return this.admit();
    this.localLease = lease;
    this.enter();
    return undefined;
  }

  private async askFleet(probe: FleetProbe): Promise<void> {
    // The request outlives an impatient caller, or short deadlines could hide a dead service.
    const asked = probe.ask();
    await awaited(asked, this.callerSignal).catch((error: unknown) => {
      void asked.then(() => probe.report(counts({ ignored: 1 })));
      throw error;
    });
    this.fleetProbe = probe;
    this.waited = true;
    this.began = elapsed();
    if (probe.answer === "granted") this.enter();
    else await this.admit();
  }

  /** In shadow mode the call is made all the same. */
  private refuse(reason: Reason): void {
    const { gate, decision: { action, state, until, retryHint, shadow } } = this;
    gate.refuse(reason);
    void this.fleetProbe?.report(counts({ ignored: 1 }));
    this.fleetProbe = undefined;
    if (!shadow) {
      const cooling = action === "refuse" && state === "open" && until > 0;
      throw new RefusedError(gate.name, reason, cooling ? Math.ceil(until - this.began) : reason === "bulkhead" ? SOON : retryHint);
    }
    this.shadowed = true;
    this.enter();
  }

  private get isLeased(): boolean {
    return this.fleetProbe !== undefined && this.fleetProbe.answer !== "refused";
  }

  private get isProbe(): boolean {
    return this.isLeased || this.localLease !== undefined;
  }

  private enter(): void {
    const { gate, decision } = this;
    this.stage = "running";
    if (!this.shadowed && !this.isProbe) this.number = gate.start();
    if (!this.shadowed && decision.hang > 0) this.hangsAt = gate.hangs.add(this.began + decision.hang, this);
    if (decision.reason) this.enclosure = new Enclosure(gate);
  }

  /** Whether the call has been admitted, and has no verdict yet. */
  get isOpen(): boolean {
    return this.stage !== "uncounted";
  }

  /** Runs the function. With a timeout, the result rejects at the deadline even if the function goes on. */
  invoke<T>(fn: (context: CallContext) => T | PromiseLike<T>): T | PromiseLike<T> {
    if (this.decision.timeout === 0 || !this.isOpen) return this.enclose(fn);
    return new Promise<T>((resolve, reject) => {
      this.reject = reject;
      this.expiresAt = this.gate.timeouts.add(this.began + this.decision.timeout, this);
      Promise.resolve(this.enclose(fn)).then(resolve, reject);
    });
  }

  private enclose<T>(fn: (context: CallContext) => T): T {
    return this.enclosure ? this.enclosure.run(() => fn(new Context(this))) : fn(new Context(this));
  }

  expire(): void {
    this.expiry = new DOMException(`breakerd: a call to ${this.gate.name} took over ${this.decision.timeout} ms`, "TimeoutError");
    this.conclude(isCancelled(this.callerSignal) ? IGNORED : { outcome: "failure", kind: "timeout" });
    this.reject?.(this.expiry);
    this.controller?.abort(this.expiry);
  }

  get aborted(): boolean {
    return this.expiry !== undefined || this.callerSignal?.aborted === true;
  }

  signal(): AbortSignal {
    const { callerSignal } = this;
    if (this.controller) return this.controller.signal;
    if (this.expiry) return AbortSignal.abort(this.expiry);
    if (this.decision.timeout === 0) return callerSignal ?? quietSignal();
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

  /** Counts the call as a failure, once, while it goes on. */
  hang(): void {
    this.conclude({ outcome: "failure", kind: "hang" }, 0);
    if (!this.isProbe) this.stage = "hung";
  }

  succeed(): void {
    const { timeout, slow, hang } = this.decision;
    const untimed = this.began === 0 || (hang > 0 && timeout + slow === 0 && this.gate.skipsTiming());
    this.conclude(SUCCESS, untimed ? 0 : undefined);
  }

  /** Only the first verdict counts. */
  conclude(verdict: Verdict, took = elapsed() - this.began): void {
    const { gate, decision, stage } = this;
    if (stage === "uncounted") return;
    this.stage = "uncounted";
    const { outcome, kind = "other", retryAfter = 0 } = this.judgeTime(verdict, took);
    if (stage === "hung") {
      // All that is new is whether it succeeded after all.
      if (outcome === "success") gate.record({ counts: counts(), ticket: decision.ticket, overdue: 1 });
      return;
    }
    if (this.hangsAt) gate.hangs.remove(this.hangsAt);
    gate.end(this.number);
    const slow = decision.slow > 0 && took >= decision.slow && outcome !== "ignored";
    if (outcome === "success" && this.number > 0) {
      if (decision.hang === 0 || took < decision.hang) gate.time(took);
      // While the share is cut, each outcome can move it, so each is judged at once.
      if (!slow && decision.share === 0 && decision.ticket === gate.decision.ticket) {
        gate.succeed();
        return;
      }
    }
    const counted = counts({ success: { successes: 1 }, ignored: { ignored: 1 }, failure: { failures: 1, failure_run: 1, retry_after_ms: retryAfter } }[outcome]);
    counted.slow = Number(slow);
    gate.record({ counts: counted, ticket: decision.ticket, kind, shadowed: this.shadowed, lease: this.localLease, leased: this.isLeased });
    this.reported = this.fleetProbe?.report(counted, kind);
    if (decision.prompt) gate.shared.reporter.hurry();
  }

  /** Corrects a verdict for how long the call was given, and how long it took. */
  private judgeTime(verdict: Verdict, took: number): Verdict {
    const { decision: { timeout, fairDeadline }, callerSignal, fleetProbe } = this;
    if (timeout > 0 && took >= timeout && !isCancelled(callerSignal)) return verdict.outcome === "failure" ? verdict : { outcome: "failure", kind: "timeout" };
    if (verdict.outcome !== "failure" || verdict.kind === "hang" || this.expiry || !callerSignal?.aborted) return verdict;
    // The caller's own deadline has passed. That proves nothing if it was short, or was mostly spent waiting on the service.
    const hurried = fleetProbe !== undefined && (fleetProbe.answer === "none" || fleetProbe.waited > took);
    return hurried || took < fairDeadline ? IGNORED : verdict;
  }

  /** Counts one more call, as a failure, for a reply that broke after it was counted as a success. */
  failLate(kind = "other"): void {
    if (this.number > 0 || this.isProbe) {
      this.gate.record({ counts: counts({ started: 1, failures: 1, failure_run: 1 }), ticket: this.decision.ticket, kind });
    }
  }

  release(): void {
    if (this.expiresAt) this.gate.timeouts.remove(this.expiresAt);
    this.stopFollowingCaller?.();
    this.enclosure?.end();
    this.enclosure = undefined;
    if (this.holdsSlot) this.gate.inFlight--;
    this.holdsSlot = false;
  }
}
