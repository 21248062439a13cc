import { PRIORITIES } from "./protocol.js";
import type { Decision, Ticket } from "./ticket.js";

const MAX_WAITING = 10_000;
const MAX_WANTED_COSTS = 256;

/** A breaker's waiting calls, by priority and then in order. */
export class Queue {
  size = 0;
  private readonly ranks: (Map<Ticket, (decision: Decision) => void> | undefined)[] = [];

  get isFull(): boolean {
    return this.size >= MAX_WAITING;
  }

  /** Whether any call of this priority or a higher one is waiting. */
  hasAhead(rank: number): boolean {
    return this.size > 0 && this.ranks.some((waiting, i) => i <= rank && waiting?.size);
  }

  add(ticket: Ticket, settle: (decision: Decision) => void): void {
    (this.ranks[ticket.demand.rank] ??= new Map()).set(ticket, settle);
    this.size++;
  }

  remove(ticket: Ticket): void {
    if (this.ranks[ticket.demand.rank]?.delete(ticket)) this.size--;
  }

  /** Decides each call again, in order. `behind` says that an earlier one goes on waiting. */
  serve(decide: (ticket: Ticket, behind: boolean) => Decision | "waiting"): void {
    let behind = false;
    for (const rank of PRIORITIES.keys()) {
      for (const [ticket, settle] of this.ranks[rank] ?? []) {
        const decision = decide(ticket, behind);
        behind ||= decision === "waiting";
        if (decision === "waiting") continue;
        this.remove(ticket);
        settle(decision);
      }
    }
  }

  oldest(): Ticket | undefined {
    if (this.size === 0) return undefined;
    return this.ranks.flatMap((waiting) => waiting?.keys().next().value ?? []).sort((a, b) => a.arrived - b.arrived)[0];
  }

  /** The first calls of a priority, as many as a report may list. */
  first(rank: number): Ticket[] {
    const tickets = [];
    for (const ticket of this.ranks[rank]?.keys() ?? []) {
      if (tickets.push(ticket) === MAX_WANTED_COSTS) break;
    }
    return tickets;
  }
}
