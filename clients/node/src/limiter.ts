import { assumedRate, OwnPermits, type OwnSupply } from "./own-permits.js";
import { GrantedPermits } from "./permits.js";
import type { Grant, OwnRate, Reason, Want } from "./protocol.js";
import type { Rate } from "./rate.js";
import type { Refusal, Ticket } from "./ticket.js";
import { DAY } from "./time.js";

/** The wait suggested when admission may resume at any moment. */
export const SOON = 100;

/** Decides the calls of a limited breaker, by the permits that it was granted, or by its own while it is disconnected. */
export class Limiter {
  readonly granted = new GrantedPermits();
  /** Set while it is disconnected, if it knows a rate. */
  own: OwnSupply | undefined;
  /** The most a second that it has been giving itself under a rate limit, until the service has heard so. */
  ownPerSecond = 0;
  /** The service wants each outcome at once. */
  prompt = false;
  /** The soonest that a waiting call may ask, or get one of the breaker's own permits. */
  nextChance = Infinity;
  private ownLimit = 0;
  private ownRate: OwnRate | undefined;

  /** The test kit gives `standIn`, which takes the place of the whole fleet's limit. */
  constructor(private readonly inCode: Rate | undefined, private readonly standIn: ((limit: Rate) => OwnSupply) | undefined) {}

  /** Starts or stops making permits, as the breaker's condition changes. */
  update(limited: boolean, connected: boolean, maxCost: number, now: number): void {
    this.nextChance = Infinity;
    if (!limited) {
      this.granted.forgetDemand();
      this.ownRate = undefined;
    }
    if (!limited || connected) {
      this.own = undefined;
    } else if (this.standIn) {
      this.own ??= this.inCode && this.standIn(this.inCode);
    } else if (!this.own) {
      const rate = this.ownRate ?? (maxCost > 0 ? assumedRate(this.inCode, maxCost) : undefined);
      this.own = rate && new OwnPermits(rate, now);
      this.ownLimit = rate && maxCost > 0 ? rate.max_per_second : 0;
    }
  }

  /** The fleet's circuit has changed state. */
  reset(): void {
    this.granted.drop();
    this.own = undefined;
    this.prompt = false;
  }

  receive(wants: Want[], grant: Grant | undefined, now: number): void {
    this.prompt = grant?.prompt ?? false;
    if (grant?.ownRate?.per_second) this.ownRate = grant.ownRate;
    this.granted.receive(wants, grant?.permits ?? [], now);
  }

  /** Takes the call's permits, unless it is `behind` a waiting call. */
  take(ticket: Ticket, needed: number, behind: boolean, now: number): boolean {
    const { granted, own } = this;
    const { rank } = ticket.demand;
    if (!ticket.offered) granted.lane(rank, now).offered += needed;
    ticket.offered = true;
    if (behind) return false;
    if (granted.take(rank, needed, now)) return true;
    if (!own?.take(needed, now)) return false;
    this.ownPerSecond = this.ownLimit;
    return true;
  }

  /** For a call that got no permit: it waits if it has a chance of one by `until`. An ask that may go now is always waited for. */
  waitOrRefuse(ticket: Ticket, needed: number, until: number, usual: Reason, now: number): Refusal | "waiting" {
    const lane = this.granted.lane(ticket.demand.rank, now);
    const chance = Math.max(now, this.own ? this.own.nextAt(needed, now) : lane.askAt);
    if (this.own ? chance >= until : chance > Math.max(until, now)) {
      return { reason: (this.own ? undefined : lane.reason) ?? usual, retryAfterMs: Math.min(Math.ceil(chance - now), DAY) || SOON };
    }
    // A call that is held up only by those ahead of it needs a look when its own time is over.
    this.nextChance = Math.min(this.nextChance, this.own && chance === now ? until : chance);
    return "waiting";
  }
}
