// The local circuit's state machine, with its window, rules and probes: internal/state in Go, for one caller.

import { asStale, type Counts, extendRun, finished, volume, Window } from "./counts.js";
import { div } from "./integers.js";
import { type Policy, SECOND } from "./policy.js";
import { Throttle } from "./throttle.js";
import type { State } from "./view.js";

export const RANDOM_RANGE = 10000;
/** Below this many calls a second a ramp would only refuse calls for nothing. */
const RAMP_MIN_RATE = 10;
/** Bounds the unreported probes whose results are still awaited. */
const MAX_LAPSED_LEASES = 100;

/** The world as one operation sees it. */
export interface Step {
  now: number;
  /** Uniform in [0, RANDOM_RANGE). */
  random: number;
  policy: Policy;
  /** How long a call may run before it counts as hung. */
  hang: number;
  /** Set once the circuit has changed state. */
  moved: boolean;
}

const isBusy = (calls: number, span: number) => calls * SECOND >= RAMP_MIN_RATE * span;

export class Circuit {
  state: State = "closed";
  since = 0;
  /** When the cooldown ends. */
  endsAt = 0;
  downSince = 0;
  /** A trip before this time is a relapse. */
  healthyAt = 0;
  /** The length of the ramp that began at `since`, while it lasts. */
  ramp = 0;
  retryAfter = 0;
  retryAfterAt = 0;
  /** Used in adaptive mode, in place of the cooldown and the ramp. */
  readonly throttle = new Throttle();

  /** The latest cooldown, before jitter. */
  private cooldown = 0;
  /** Traffic at the trip was enough for a ramp. */
  private busy = false;
  private window = new Window();
  private run = 0;
  private runSince = 0;
  private leases: { id: string; expires: number }[] = [];
  private probeSuccesses = 0;

  /** The only method that changes the state. */
  move(s: Step, to: State): void {
    s.moved = true;
    if (to === "closed") {
      this.busy = false;
      this.window = new Window();
      this.downSince = this.run = this.runSince = this.retryAfter = this.retryAfterAt = 0;
    } else if (this.state === "closed") {
      this.downSince = s.now;
      this.busy = isBusy(volume(this.window.sum(s.now, s.policy.window)), s.policy.window);
    }
    this.state = to;
    this.since = s.now;
    this.endsAt = this.ramp = this.probeSuccesses = 0;
    this.leases = [];
    this.throttle.begin(s.now, 0);
  }

  /** Makes the changes that only need time to pass. */
  advance(s: Step): void {
    if (this.state === "open" && this.throttle.share === 0 && this.endsAt > 0 && s.now >= this.endsAt) this.move(s, "half_open");
    if (s.now >= this.since + this.ramp) this.ramp = 0;
  }

  /** Closes and empties the circuit, and forgets its backoff. */
  reset(s: Step): void {
    this.move(s, "closed");
    this.cooldown = this.healthyAt = 0;
    this.throttle.forgetCeiling();
  }

  /** Counts outcomes. They are stale if the circuit admits no calls. */
  record(s: Step, o: Counts): void {
    if (this.state !== "closed" && this.throttle.share === 0) o = asStale(o);
    this.window.add(s.now, s.policy.window, o);
    if (o.successes > 0 || (this.run === 0 && o.failures > 0)) this.runSince = s.now;
    this.run = extendRun(this.run, o);
    this.noteRetryAfter(s, o.retry_after_ms);
  }

  /** Opens a closed circuit that meets a rule. Young calls have had no chance to fail, so they hold back no rate. */
  check(s: Step, young: number): void {
    if (this.state !== "closed") return;
    const p = s.policy;
    const sum = this.window.sum(s.now, p.window);
    sum.started -= young;
    const reaches = (part: number, percent: number) =>
      finished(sum) >= p.minCalls && percent > 0 && part > 0 && part * 100 >= percent * volume(sum);
    if (
      reaches(sum.failures, p.failurePercent) ||
      (p.slowCall > 0 && reaches(sum.slow, p.slowPercent)) ||
      (p.failureCount > 0 && sum.failures >= p.failureCount) ||
      (p.consecutiveFailures > 0 && this.run >= p.consecutiveFailures && s.now - this.runSince >= p.consecutiveFor)
    ) this.trip(s);
  }

  /** How long until a probe slot is sure to be free; 0 if one is. */
  probeIn(now: number, slots: number): number {
    const waits = this.leases.map((lease) => lease.expires - now).filter((left) => left > 0);
    return waits.length < slots ? 0 : Math.min(...waits);
  }

  grant(s: Step, id: string): void {
    if (this.leases.length >= s.policy.probes + MAX_LAPSED_LEASES) this.leases.splice(this.leases.findIndex((lease) => lease.expires <= s.now), 1);
    this.leases.push({ id, expires: s.now + s.policy.probeLease });
  }

  /** Ends a probe with its one outcome, if its lease is of the present state. */
  settle(s: Step, id: string, o: Counts): void {
    const i = this.leases.findIndex((lease) => lease.id === id);
    if (i < 0) return;
    this.leases.splice(i, 1);
    if (o.failures > 0 || (o.slow > 0 && s.policy.slowPercent > 0)) {
      this.noteRetryAfter(s, o.retry_after_ms);
      this.trip(s);
    } else if (o.successes > 0 && ++this.probeSuccesses >= s.policy.probeSuccesses) {
      this.recover(s);
    }
  }

  /** Keeps the longest recent wait that the dependency asked for. */
  private noteRetryAfter(s: Step, wait: number): void {
    if (wait > 0 && wait >= this.cooldownFloor(s)) [this.retryAfter, this.retryAfterAt] = [wait, s.now];
  }

  private cooldownFloor(s: Step): number {
    return this.retryAfterAt <= s.now - s.policy.window ? 0 : this.retryAfter;
  }

  private trip(s: Step): void {
    const p = s.policy;
    const cap = Math.max(p.maxCooldown, p.cooldown);
    let base = p.cooldown;
    if (this.state === "half_open" || s.now < this.healthyAt) {
      base = Math.min(Math.max(base, div(this.cooldown * Math.max(100, p.backoff), 100)), cap);
    }
    const spread = div(base * p.jitterPercent, 100);
    const [low, high] = [Math.max(1, base - spread), Math.min(base + spread, cap)];
    const wait = Math.max(low + div((high - low) * s.random, RANDOM_RANGE), Math.min(this.cooldownFloor(s), cap));
    this.move(s, "open");
    this.cooldown = base;
    this.endsAt = s.now + wait;
    this.retryAfter = this.retryAfterAt = 0;
  }

  private recover(s: Step): void {
    const { window } = s.policy;
    const outage = s.now - this.downSince;
    const busy = this.busy || isBusy(this.window.sum(s.now, window).refused, Math.min(window, outage));
    this.move(s, "closed");
    this.ramp = busy ? Math.min(s.policy.ramp, outage) : 0;
    this.healthyAt = s.now + this.ramp + window;
  }
}
