import { type Json, type Reason, withoutZeros } from "./protocol.js";
import { AT_PACE, EACH_SECOND, NOT_DUE, type Reportable, type Reporter } from "./reporter.js";
import { Running } from "./running.js";
import { Counts, Tally } from "./tally.js";
import type { Verdict } from "./verdict.js";

/** The service would take older counts for history. */
const DROP_AFTER = 4000;
/** After so long without a call, an entry says only that the client holds the breaker. */
const IDLE_AFTER = 30_000;

/** Counts one breaker's calls, for its stats and for the service, and keeps it on the reporter's list while it has something to say. */
export class Ledger {
  readonly totals = new Counts();
  readonly running = new Running();
  tally = new Tally();
  fallbacks = 0;
  urgency = NOT_DUE;
  reportedAt = -Infinity;
  /** Just before its next report at the pace, or 0 if the service is not slowing its clients. */
  pacedAt = 0;
  /** When a call last came, or was counted. */
  usedAt = -Infinity;
  private saidRunning = false;

  constructor(private readonly breaker: Reportable, private readonly reporter: Reporter) {}

  /** Asks to be reported on at least this soon. */
  report(urgency: number): void {
    if (urgency > this.urgency) this.reporter.add(this.breaker, (this.urgency = urgency));
  }

  start(now: number): void {
    this.current(now, AT_PACE).started++;
  }

  refuse(reason: Reason, shadowed: boolean, now: number): void {
    const tally = this.current(now, EACH_SECOND);
    tally.addRefusal(reason);
    this.totals.addRefusal(reason);
    if (shadowed) tally.shadowed.refused++;
  }

  record(verdict: Verdict, group: "current" | "late" | "shadowed", took: number, slow: boolean, now: number): void {
    const tally = this.current(now, AT_PACE);
    this.totals.addOutcome(verdict);
    if (group === "current") tally.addCurrent(verdict, slow);
    else tally.addAside(group, verdict);
    if (verdict.outcome === "success" && group !== "shadowed") tally.addLatency(took);
    if (verdict.outcome !== "failure") return;
    this.totals.addKind(verdict.kind);
    tally.addCause(verdict);
  }

  private current(now: number, urgency: number): Tally {
    if (now - this.tally.since > DROP_AFTER) this.tally = new Tally();
    if (now < this.tally.since) this.tally.since = now;
    this.usedAt = now;
    this.reporter.hasNews = true;
    this.report(urgency);
    return this.tally;
  }

  isIdle(now: number, after: number): boolean {
    return this.running.count === 0 && now - this.usedAt >= after;
  }

  /** Empties the tally. `pressing` says that an entry is due even if it has nothing else in it. */
  take(now: number): { fields: Json; since: number; pressing: boolean } {
    const { running } = this;
    const tally = now - this.tally.since > DROP_AFTER ? new Tally() : this.tally;
    const pressing = this.urgency >= AT_PACE || this.saidRunning || running.count > 0 || tally.since < Infinity;
    [this.tally, this.urgency, this.reportedAt, this.saidRunning] = [new Tally(), NOT_DUE, now, running.count > 0];
    if (running.count > 0) this.report(EACH_SECOND);
    const present = { running: running.count, stuck: running.stuck, just_started: running.justStarted, idle: this.isIdle(now, IDLE_AFTER) };
    return { fields: { ...tally.fields(), ...withoutZeros(present) }, since: tally.since, pressing };
  }
}
