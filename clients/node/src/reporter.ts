// Moves counts to the service in two stages. They are collected into the cores on time, however long a report is held up.

import { setImmediate as nextTurn } from "node:timers/promises";

import type { Gate } from "./gate.js";
import { asError } from "./http.js";
import type { Link } from "./link.js";
import type { Log } from "./log.js";
import type { Report } from "./protocol.js";
import { after, type Cancel, elapsed, now } from "./time.js";

const ENTRIES_PER_REPORT = 200;
/** The least and the most time between a busy client's reports, and the least when the service asks for each outcome at once. */
const MIN_PACE = 100;
const MAX_PACE = 2000;
const PROMPT_PACE = 10;

export class Reporter {
  /** Why the latest report was not counted. */
  trouble: Error | undefined;
  /** Set by each call, and cleared by a flush. */
  hasNews = false;

  /** The breakers with new counts, and those with something to report. */
  private touched: Gate[] = [];
  private readonly due = new Set<Gate>();
  private collectedAt = -Infinity;
  private sentAt = -Infinity;
  private pace = MIN_PACE;
  private hurried = false;
  private sequence = 0;
  /** Reports go one at a time. This is the last in line, and `queued` how many are in it. */
  private line = Promise.resolve();
  private queued = 0;
  private cancelSend: Cancel | undefined;
  private readonly probeReports = new Set<Promise<void>>();

  constructor(private readonly link: Link, private readonly log: Log) {}

  touch(gate: Gate): void {
    this.hasNews = true;
    if (this.touched.push(gate) === 1) after(this.collectedAt + MIN_PACE - now(), () => { this.collect(); });
  }

  private collect(): void {
    const { touched } = this;
    if (touched.length === 0) return;
    this.touched = [];
    this.collectedAt = now();
    for (const gate of touched) gate.collect();
  }

  /** Puts a breaker in the next report. */
  want(gate: Gate): void {
    if (this.link.closed) return;
    this.due.add(gate);
    this.schedule();
  }

  /** Sends the next report without waiting for the usual pace. */
  hurry(): void {
    if (this.hurried) return;
    this.hurried = true;
    this.cancelSend?.();
    this.cancelSend = undefined;
    this.schedule();
  }

  private schedule(): void {
    if (this.queued > 0 || this.due.size === 0) return;
    this.cancelSend ??= after(this.sentAt + (this.hurried ? PROMPT_PACE : this.pace) - now(), () => void this.enqueue(false));
  }

  /** Sends the outcomes of the calls that have ended. The last flush also says that the client is leaving. */
  async flush(last = false): Promise<void> {
    this.hasNews = false;
    // A reply's body may be just about to give its verdict.
    await nextTurn();
    this.collect();
    await Promise.all(this.probeReports);
    await this.enqueue(last);
  }

  private enqueue(last: boolean): Promise<void> {
    this.cancelSend?.();
    this.cancelSend = undefined;
    this.queued++;
    return (this.line = this.line.then(async () => {
      // Until the first snapshot, the replica's level is not known.
      await this.link.waitForView(elapsed(), true);
      await this.sendDue(last);
      this.queued--;
      this.schedule();
    }));
  }

  private async sendDue(last: boolean): Promise<void> {
    const waiting = this.takeDue(0, Infinity);
    this.hurried = false;
    for (let looked = (this.sentAt = now()); (waiting.length > 0 || last) && !this.link.closed;) {
      // A burst of new names takes many reports. Breakers that fail meanwhile do not wait behind it.
      const failing = now() - looked >= MIN_PACE ? this.takeDue(1, ENTRIES_PER_REPORT / 2) : [];
      if (failing.length > 0) looked = now();
      const report: Report = { sequence: this.sequence + 1, since: now(), entries: [] };
      const gates = [...new Set([...failing, ...waiting.splice(0, ENTRIES_PER_REPORT - failing.length)])].filter((gate) => gate.addTo(report));
      if (last && waiting.length === 0) [report.leaving, last] = [this.sequence > 0 || gates.length > 0, false];
      if (gates.length === 0 && !report.leaving) continue;
      this.sequence++;
      await this.deliver(report, gates);
    }
  }

  /** Takes some of the due breakers that have failed at least so often, those with the most failures first. */
  private takeDue(failures: number, limit: number): Gate[] {
    const taken = [...this.due].filter((gate) => gate.totals.failures >= failures).sort((a, b) => b.totals.failures - a.totals.failures).slice(0, limit);
    for (const gate of taken) this.due.delete(gate);
    return taken;
  }

  /** Sends a probe's result at once, outside the line. */
  deliverProbe(report: Report, gate: Gate): Promise<void> {
    this.hasNews = true;
    const delivered = this.deliver(report, [gate]).finally(() => this.probeReports.delete(delivered));
    this.probeReports.add(delivered);
    return delivered;
  }

  /** Sends a report, and tells its breakers what came of it. */
  private async deliver(report: Report, gates: Gate[]): Promise<void> {
    const result = await this.link.report(report).catch(asError);
    if (result instanceof Error) {
      this.noteTrouble(result.message);
      for (const gate of gates) gate.update({ type: "delivery", delivery: "lost" });
      return;
    }
    const { receipt: { pace, rejected, views }, sentAt } = result;
    this.pace = Math.min(Math.max(pace, MIN_PACE), MAX_PACE);
    this.noteTrouble([...rejected].at(-1)?.join(": "));
    for (const gate of gates) {
      gate.update({ type: "delivery", delivery: rejected.has(gate.name) ? "rejected" : "taken" });
      const view = views.get(gate.name);
      if (view) gate.update({ type: "view", view, sentAt });
    }
  }

  private noteTrouble(cause: string | undefined): void {
    this.trouble = cause === undefined ? undefined : new Error(`breakerd: a report was not counted: ${cause}`);
    if (cause !== undefined && this.link.state === "connected") {
      this.log.write("warn", `a report was not counted, so local circuits cover its breakers: ${cause}`, "report");
    }
  }
}
