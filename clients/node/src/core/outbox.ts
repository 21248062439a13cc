import { append, asStale, counts, type Counts, isZero, type Kinds } from "./counts.js";
import type { Layer } from "./policy.js";
import { appendTrial, emptyTrial, type Trial } from "./throttle.js";

/** Outcomes that have waited this long are dropped; the service would call them late. */
const OUTBOX_LIMIT = 4000;

/** One breaker's part of a report. */
export interface Entry extends Counts {
  name: string;
  generation: string;
  version?: number;
  policy?: Layer;
  lease?: string;
  latency?: Record<number, number>;
  // The rest need protocol level 2.
  idle?: boolean;
  young?: number;
  cut_off?: boolean;
  trial?: Trial;
  overdue?: number;
  kinds?: Record<string, number>;
  shadowed?: Outbox["shadowed"];
}

/** The counts that the next report will hold. */
export class Outbox {
  counts = counts();
  trial = emptyTrial(0);
  kinds: Kinds = new Map();
  /** The calls that shadow mode let through. They are also among the refused and the stale. */
  shadowed = { refused: 0, successes: 0, failures: 0 };
  overdue = 0;
  /** When the oldest of the counts was added. */
  since = 0;
  /** Asks for a report even with nothing to count. So does retryAt, once it has come. */
  announce = false;
  retryAt = 0;

  constructor(public usedAt: number, readonly sentAt = 0, readonly sentVote = false) {}

  add(now: number, outcomes: Counts): void {
    this.dropLate(now);
    if (isZero(this.counts)) this.since = now;
    append(this.counts, outcomes);
    this.usedAt = now;
  }

  addTrial(trial: Trial): void {
    if (trial.step !== this.trial.step) this.trial = emptyTrial(trial.step);
    appendTrial(this.trial, trial);
  }

  dropLate(now: number): void {
    if (now - this.since <= OUTBOX_LIMIT) return;
    this.expire();
    this.counts = counts();
    this.shadowed = { refused: 0, successes: 0, failures: 0 };
  }

  /** Makes the counts stale, because their generation has ended. */
  expire(): void {
    this.counts = asStale(this.counts);
    this.trial = emptyTrial(0);
    this.kinds.clear();
  }
}
