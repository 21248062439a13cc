import { type Permits, PRIORITIES, type Reason, REASONS, type Want } from "./protocol.js";

/** After waiting calls were given nothing, the least time before another ask, whatever the service said. */
const SHORTEST_PAUSE = 10;

interface Batch {
  rank: number;
  count: number;
  expires: number;
}

/** One priority's dealings with the service. Until `askAt`, a call that finds no permit is refused for `reason`. */
interface Lane {
  askAt: number;
  reason: Reason | undefined;
  offered: number;
  offeredSince: number;
}

/** The permits that the service has granted to one breaker, and its demand for more. A rank is a place in PRIORITIES. */
export class GrantedPermits {
  /** Permits that have expired unspent since the last report. */
  unused = 0;
  /** The soonest to expire is first. */
  private batches: Batch[] = [];
  private readonly lanes = new Map<number, Lane>();

  get isEmpty(): boolean {
    return this.batches.length === 0;
  }

  lane(rank: number, now: number): Lane {
    let lane = this.lanes.get(rank);
    if (!lane) this.lanes.set(rank, (lane = { askAt: 0, reason: undefined, offered: 0, offeredSince: now }));
    return lane;
  }

  /** Spends those held for this priority or a lower one, if there are enough. */
  take(rank: number, needed: number, now: number): boolean {
    this.expire(now);
    let held = 0;
    for (const batch of this.batches) held += batch.rank >= rank ? batch.count : 0;
    if (held < needed) return false;
    for (const batch of this.batches) {
      const spent = batch.rank >= rank ? Math.min(batch.count, needed) : 0;
      batch.count -= spent;
      needed -= spent;
    }
    return true;
  }

  expire(now: number): void {
    for (let first = this.batches[0]; first && (first.expires < now || first.count === 0); first = this.batches[0]) {
      this.unused += first.count;
      this.batches.shift();
    }
  }

  /** Gives a want for each priority that may ask and has demand, and starts its count afresh. */
  takeWants(now: number, waitingCosts: (rank: number) => number[]): Want[] {
    return PRIORITIES.flatMap((priority, rank) => {
      const [lane, costs] = [this.lanes.get(rank), waitingCosts(rank)];
      if (!lane || now < lane.askAt || lane.offered + costs.length === 0) return [];
      const held = this.batches.reduce((sum, batch) => sum + (batch.rank === rank ? batch.count : 0), 0);
      const want = { priority, costs, offered: lane.offered, over_ms: Math.ceil(now - lane.offeredSince), held };
      [lane.offered, lane.offeredSince] = [0, now];
      return want;
    });
  }

  /** Takes the answers to `wants`. */
  receive(wants: Want[], answers: Permits[], now: number): void {
    for (const { priority, costs } of wants) {
      const { count = 0, valid_ms = 0, ask_after_ms = 0, reason } = answers.find((answer) => answer.priority === priority) ?? {};
      const rank = PRIORITIES.indexOf(priority);
      const lane = this.lane(rank, now);
      lane.askAt = now + Math.max(ask_after_ms, count === 0 && costs.length > 0 ? SHORTEST_PAUSE : 0);
      lane.reason = REASONS.find((known) => known === reason);
      if (count > 0) this.batches.push({ rank, count, expires: now + valid_ms });
    }
    this.batches.sort((a, b) => a.expires - b.expires);
  }

  /** Critical calls may ask at once. Within a generation, no other is made to wait longer than it would have. */
  allowAsking(at: number, sameGeneration: boolean, now: number): void {
    for (const rank of at > now ? PRIORITIES.keys() : this.lanes.keys()) {
      const lane = this.lane(rank, now);
      [lane.askAt, lane.reason] = [rank === 0 ? 0 : Math.min(at, sameGeneration ? lane.askAt : at), undefined];
    }
  }

  drop(): void {
    this.batches = [];
  }

  /** For when the breaker is no longer limited, so that old demand does not blur the next. */
  forgetDemand(): void {
    this.lanes.clear();
  }
}
