import type { OwnRate } from "./protocol.js";
import type { Rate } from "./rate.js";
import { SECOND } from "./time.js";

/** Where a limited breaker gets permits when there is no service to ask. */
export interface OwnSupply {
  take(needed: number, now: number): boolean;
  /** The soonest that `take` could succeed. */
  nextAt(needed: number, now: number): number;
  noteOutcome?(succeeded: boolean, now: number): void;
}

/** How many seconds' worth of permits may be saved up. */
const SAVED_SECONDS = 0.1;
/** What each success adds to the permits a second. */
const RISE = 0.5;
/** A process that has never been told its part of a limit takes the fleet to be this many. */
const ASSUMED_FLEET = 10;

/** The rate of a process that knows only the limit in its code, or only how many permits some period holds. */
export function assumedRate(inCode: Rate | undefined, maxCost: number): OwnRate {
  const { permits, seconds } = inCode ?? { permits: maxCost, seconds: 60 };
  const share = permits / seconds / ASSUMED_FLEET;
  return { per_second: share, max_per_second: share };
}

/** The permits that a disconnected breaker makes for itself. */
export class OwnPermits implements OwnSupply {
  private perSecond: number;
  /** It starts in debt, or a fleet that was disconnected all at once would make its calls all at once. */
  private balance = -Math.random();

  constructor(private readonly bounds: OwnRate, private at: number) {
    this.perSecond = bounds.per_second;
  }

  take(needed: number, now: number): boolean {
    this.refill(now);
    if (this.balance <= 0) return false;
    this.balance -= needed;
    return true;
  }

  nextAt(_needed: number, now: number): number {
    this.refill(now);
    return this.balance > 0 ? now : now + 1 + (-this.balance * SECOND) / this.perSecond;
  }

  noteOutcome(succeeded: boolean, now: number): void {
    const { per_second: lowest, max_per_second: highest } = this.bounds;
    this.refill(now);
    this.perSecond = succeeded ? Math.min(this.perSecond + RISE, highest || Infinity) : Math.max(this.perSecond / 2, lowest);
  }

  private refill(now: number): void {
    if (now <= this.at) return;
    this.balance = Math.min(this.balance + (this.perSecond * (now - this.at)) / SECOND, this.perSecond * SAVED_SECONDS);
    this.at = now;
  }
}
