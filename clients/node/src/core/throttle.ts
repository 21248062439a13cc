// The memory of adaptive mode's controller, which docs/adaptive.md explains.
// This file and steer.ts follow throttle.go and steer.go in internal/state, function by function.

import type { Step } from "./circuit.js";
import { type Counts, finished } from "./counts.js";
import { div, mulDiv } from "./integers.js";
import { MINUTE, SECOND } from "./policy.js";
import { FULL_SHARE } from "./view.js";

/** The weight of one call in `ahead` or `behind`, when failurePercent is 50. */
const EVEN_CALL = 50;
// A closed circuit is cut when failures are this many calls ahead, or this many in a row. Both grow with the demand.
const AHEAD_TO_CUT = 10;
export const RUN_TO_CUT = 9;
const DEMAND_PERIOD = 2 * SECOND;
/** This long without a call makes what an open circuit knows out of date. */
const SILENCE = MINUTE;

/** The calls that one step admitted. A slow call is among the failures. */
export interface Trial {
  step: number;
  started: number;
  successes: number;
  failures: number;
  failure_run: number;
}

export const emptyTrial = (step: number): Trial => ({ step, started: 0, successes: 0, failures: 0, failure_run: 0 });

/** Takes back the starts of the calls that were ignored, or they would seem to be still running and hold back a cut. */
export function trialOf(o: Counts, step: number): Trial {
  const failures = Math.min(finished(o), o.failures + o.slow);
  const successes = finished(o) - failures;
  return { step, started: o.started - o.ignored, successes, failures, failure_run: successes === 0 ? failures : o.failure_run };
}

export function appendTrial(t: Trial, later: Trial): void {
  if (later.successes > 0) t.failure_run = 0;
  t.started += later.started;
  t.successes += later.successes;
  t.failures += later.failures;
  t.failure_run += later.failure_run;
}

/** A running sum of how far failures are ahead of percent, once this trial is added. */
function excess(t: Trial, before: number, percent: number): number {
  if (percent === 0) return 0; // the rule is off
  const weight = Math.max(1, 100 - percent);
  return Math.max(0, before + (t.failures - t.failure_run) * weight - t.successes * percent) + t.failure_run * weight;
}

/** A step is the time between two changes of the share. */
export class Throttle {
  /** The share of calls admitted; 0 while the circuit is closed. */
  share = 0;
  step = 0;
  stepAt = 0;
  /** An open circuit admits more than its trickle, because a call succeeded. */
  looking = false;
  /** Holds back the trickle, for a Retry-After. */
  pauseUntil = 0;

  // How far this step's failures have run ahead of failurePercent, and behind it, in hundredths of a call.
  ahead = 0;
  behind = 0;
  successes = 0;
  failures = 0;
  run = 0;
  // The calls since aheadAt, when `ahead` left zero.
  aheadAt = 0;
  recentStarted = 0;
  recentSuccesses = 0;
  recentFailures = 0;

  // A share that overloaded the dependency at ceilingAt, and a lower one that worked.
  ceiling = 0;
  ceilingAt = 0;
  worked = 0;
  // The times in a row that a share near the ceiling failed, and the steps taken past it.
  setbacks = 0;
  gains = 0;
  /** The successes of the steps climbed since the last cut. */
  served = 0;

  // The calls made or refused in 1,000 seconds as of offeredAt, and those since.
  private demand = 0;
  private offered = 0;
  private offeredAt = 0;
  /** When calls last began again after a silence. */
  wokeAt = 0;

  begin(now: number, share: number): void {
    this.share = share;
    this.step++;
    this.stepAt = now;
    this.looking = false;
    this.pauseUntil = this.ahead = this.behind = this.successes = this.failures = this.run = 0;
    this.aheadAt = this.recentStarted = this.recentSuccesses = this.recentFailures = 0;
  }

  forgetCeiling(): void {
    this.ceiling = this.ceilingAt = this.worked = this.setbacks = this.gains = this.served = 0;
  }

  /** Counts calls that were made or refused, toward the demand. */
  offer(now: number, calls: number): void {
    if (calls === 0) return;
    this.offeredAt ||= now;
    if (now >= this.silentAt) this.wokeAt = now;
    this.offered += calls;
    const elapsed = now - this.offeredAt;
    if (elapsed >= DEMAND_PERIOD && (this.offered >= 10 || elapsed >= 5 * DEMAND_PERIOD)) {
      // The longer the period, the less the old estimate matters.
      this.demand = mulDiv(this.offered, 1000 * SECOND, elapsed + DEMAND_PERIOD, [this.demand, DEMAND_PERIOD]);
      this.offered = 0;
      this.offeredAt = now;
    }
  }

  /** When the demand counts as gone, unless more calls come. */
  get silentAt(): number {
    return this.offeredAt + SILENCE;
  }

  /** The calls made or refused in 1,000 seconds. It follows a rise at once, and a fall by the period. */
  demandAt(now: number): number {
    if (now >= this.silentAt) return 1;
    return Math.max(1, this.demand, mulDiv(this.offered, 1000 * SECOND, Math.max(now - this.offeredAt, DEMAND_PERIOD)));
  }

  /** The calls admitted in 1,000 seconds. Go uses floats here too. */
  rate(now: number): number {
    return this.share === 0 ? this.demandAt(now) : div(this.demandAt(now) * this.share, FULL_SHARE);
  }

  /** Adds calls that the present step admitted. */
  observe(s: Step, trial: Trial): void {
    const percent = s.policy.failurePercent;
    const weight = Math.max(1, 100 - percent);
    this.successes += trial.successes;
    this.failures += trial.failures;
    this.behind = Math.max(0, this.behind + trial.successes * percent - trial.failures * weight);
    if (trial.successes > 0) this.run = 0;
    this.run += trial.failure_run;
    const before = this.ahead;
    this.ahead = excess(trial, before, percent);
    // Where the successes wiped out the sum, only the failures after them are recent.
    const wiped = trial.successes > 0 && this.ahead === trial.failure_run * weight;
    if (wiped) trial = { ...emptyTrial(0), started: trial.failure_run, failures: trial.failure_run };
    if (wiped || before === 0) {
      this.aheadAt = s.now;
      this.recentStarted = this.recentSuccesses = this.recentFailures = 0;
    }
    this.recentStarted += trial.started;
    this.recentSuccesses += trial.successes;
    this.recentFailures += trial.failures;
  }

  /** How many times the demand has doubled past one call a second. */
  private doublings(now: number): number {
    let n = 0;
    for (let demand = this.demandAt(now); demand >= 2000; demand = div(demand, 2)) n++;
    return n;
  }

  /** Whether the step's failures are more than bad luck: ahead by so many calls, and by a tenth of a second's. */
  failing(s: Step, calls: number): boolean {
    const percent = s.policy.failurePercent;
    const hiccup = div(this.rate(s.now), 10_000);
    const run = div((RUN_TO_CUT + div(this.doublings(s.now) * 3, 5)) * Math.max(EVEN_CALL, percent), EVEN_CALL);
    // Failures often come sooner than successes, so the calls still running get their chance.
    const heard = this.recentFailures * 100 >= percent * this.recentStarted || s.now - this.aheadAt >= s.hang;
    return percent > 0 && heard && (this.ahead >= EVEN_CALL * Math.max(calls, hiccup) || this.run >= Math.max(run, hiccup));
  }

  /** How many calls ahead bad luck can put a long step. */
  noise(now: number): number {
    return AHEAD_TO_CUT + div(this.doublings(now) * 4, 5);
  }

  /** Whether a closed circuit's calls are failing enough to cut the share. */
  alarmed(s: Step): boolean {
    return this.failing(s, this.noise(s.now));
  }
}
