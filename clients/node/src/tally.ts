import { MAX_COUNT } from "./check.js";
import { type Json, type Reason, withoutZeros } from "./protocol.js";
import type { Verdict } from "./verdict.js";

const MAX_KINDS = 16;
const FIRST_LATENCY_BOUND = 0.125;
const LAST_LATENCY_BUCKET = 80;

/** Bucket i holds durations up to 125 µs × 2^(i/4), and the last takes everything longer. */
const latencyBucket = (ms: number): number =>
  (ms <= FIRST_LATENCY_BOUND ? 0 : Math.min(Math.ceil(4 * Math.log2(ms / FIRST_LATENCY_BOUND)), LAST_LATENCY_BUCKET));

/** Outcomes and refusals, with the failures by kind. */
export class Counts {
  successes = 0;
  failures = 0;
  ignored = 0;
  readonly kinds = new Map<string, number>();
  readonly refusals: Partial<Record<Reason, number>> = {};

  addOutcome({ outcome }: Verdict): void {
    if (outcome === "success") this.successes++;
    else if (outcome === "failure") this.failures++;
    else this.ignored++;
  }

  addKind(kind = "other"): void {
    const { kinds } = this;
    if (!kinds.has(kind) && kinds.size - Number(kinds.has("other")) >= MAX_KINDS) kind = "other";
    kinds.set(kind, (kinds.get(kind) ?? 0) + 1);
  }

  addRefusal(reason: Reason): void {
    this.refusals[reason] = (this.refusals[reason] ?? 0) + 1;
  }
}

/** A breaker's counts since its last report. */
export class Tally extends Counts {
  /** The time of the oldest count. */
  since = Infinity;
  started = 0;
  readonly shadowed = { refused: 0, successes: 0, failures: 0 };
  private readonly late = { successes: 0, failures: 0 };
  private slow = 0;
  private failureRun = 0;
  private retryAfter = 0;
  private readonly latency: number[] = [];

  addCurrent(verdict: Verdict, slow: boolean): void {
    this.addOutcome(verdict);
    if (slow) this.slow++;
    if (verdict.outcome !== "ignored") this.failureRun = verdict.outcome === "failure" ? this.failureRun + 1 : 0;
  }

  /** Counts an outcome that is no evidence about the fleet's present state. */
  addAside(group: "late" | "shadowed", { outcome }: Verdict): void {
    if (outcome !== "ignored") this[group][outcome === "success" ? "successes" : "failures"]++;
  }

  addCause({ kind, retryAfter = 0 }: Verdict): void {
    this.addKind(kind);
    this.retryAfter = Math.max(this.retryAfter, retryAfter);
  }

  addLatency(took: number): void {
    const bucket = latencyBucket(took);
    this.latency[bucket] = (this.latency[bucket] ?? 0) + 1;
  }

  makeLate(): void {
    this.late.successes += this.successes;
    this.late.failures += this.failures;
    this.started = this.successes = this.failures = this.ignored = this.slow = this.failureRun = 0;
  }

  /** As a report's entry gives them. */
  fields(): Json {
    const { started, successes, failures, ignored, slow, late, shadowed, refusals } = this;
    return withoutZeros({
      started, successes, failures, ignored, slow, late, shadowed, refusals,
      refused: Math.min(Object.values(refusals).reduce((sum, calls) => sum + calls, 0), MAX_COUNT),
      failure_run: this.failureRun, retry_after_ms: this.retryAfter,
      kinds: Object.fromEntries(this.kinds), latency: Object.fromEntries(Object.entries(this.latency)),
    });
  }
}
