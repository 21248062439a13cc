import type { Ticket } from "./ticket.js";

/** Counts a breaker's admitted calls that have not ended. */
export class Running {
  count = 0;
  stuck = 0;
  private lastStarted = 0;
  private lastEnded = 0;

  /** The calls that started after every call that has ended, and are not stuck. */
  get justStarted(): number {
    return Math.min(this.lastStarted - this.lastEnded, this.count - this.stuck);
  }

  /** The calls that have had their chance to fail, and may yet succeed. */
  get hopeful(): number {
    return this.count - this.stuck - this.justStarted;
  }

  start(ticket: Ticket): void {
    this.count++;
    ticket.number = ++this.lastStarted;
  }

  end(ticket: Ticket): void {
    this.count--;
    if (ticket.stuck) this.stuck--;
    if (ticket.number > this.lastEnded) this.lastEnded = ticket.number;
  }
}
