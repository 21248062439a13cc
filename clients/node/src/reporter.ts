// Decides when reports go, and which breakers are in each. They go one at a time.

import { asError } from "./http.js";
import type { Link } from "./link.js";
import type { Log } from "./log.js";
import type { Json, Receipt } from "./protocol.js";
import { Alarm, nextTurn, now, SECOND, systemClock } from "./time.js";

const ENTRIES_PER_REPORT = 200;
const MIN_PACE = 100;
const MAX_PACE = 2000;
/** This lets a report that is a little early carry the asks that waited for it. */
const PACE_MARGIN = 20;

/** How soon a breaker is to be reported on. A higher one is sooner. */
export const NOT_DUE = 0;
export const EACH_SECOND = 1;
export const AT_PACE = 2;
export const AT_ONCE = 3;

/** One breaker's part of a report. */
export interface Entry {
  fields: Json;
  /** The time of its oldest outcome. */
  since: number;
  /** Takes the receipt, or undefined if the report was lost. `pacedAt` is as in the ledger. */
  settle(receipt: Receipt | undefined, sentAt: number, pacedAt: number): void;
}

export interface Reportable {
  /** Whether it has failures to report, and was last reported on before this time. */
  hasFailuresSince(time: number): boolean;
  takeEntry(now: number): Entry | undefined;
}

export class Reporter {
  /** Why the latest report was not counted. */
  trouble: Error | undefined;
  /** Set by each call, and cleared by a flush. */
  hasNews = false;

  private readonly eachSecond = new Set<Reportable>();
  private readonly atPace = new Set<Reportable>();
  private readonly atOnce = new Set<Reportable>();
  private readonly secondAlarm = new Alarm(systemClock, () => { this.promote(); });
  private readonly paceAlarm = new Alarm(systemClock, () => void this.send());
  private readonly flushes: (() => void)[] = [];
  private pace = MIN_PACE;
  private roundAt = -Infinity;
  private sending = false;
  private leaving = false;

  constructor(private readonly link: Link, private readonly log: Log) {}

  add(breaker: Reportable, urgency: number): void {
    if (this.link.closed) return;
    if (urgency === AT_ONCE) {
      this.atOnce.add(breaker);
      void this.send();
    } else if (urgency === AT_PACE) {
      this.atPace.add(breaker);
      this.paceAlarm.set(this.roundAt + this.pace);
    } else {
      this.eachSecond.add(breaker);
      this.secondAlarm.set(now() + SECOND);
    }
  }

  /** Sends the outcomes of the calls that have ended. The last flush also says that the client is leaving. */
  flush(last = false): Promise<void> {
    this.hasNews = false;
    this.leaving ||= last;
    void this.send();
    return new Promise((resolve) => this.flushes.push(resolve));
  }

  private promote(): void {
    for (const breaker of this.eachSecond) this.add(breaker, AT_PACE);
    this.eachSecond.clear();
  }

  private async send(): Promise<void> {
    if (this.sending) return;
    this.sending = true;
    do {
      // Calls that arrive together share a report, and a reply's body may be just about to give its verdict.
      await nextTurn();
      await this.link.ready();
      const flushes = this.flushes.splice(0);
      if (flushes.length > 0) this.promote();
      await this.sendRound(flushes.length > 0 || now() >= this.roundAt + this.pace, this.leaving);
      for (const resolve of flushes) resolve();
    } while (this.atOnce.size + this.flushes.length > 0);
    this.sending = false;
    if (this.atPace.size > 0) this.paceAlarm.set(this.roundAt + this.pace);
  }

  /** Reports on the breakers that cannot wait, and with `paced` on all that are due. That may take many reports. */
  private async sendRound(paced: boolean, last: boolean): Promise<void> {
    const round = new Set(paced ? this.atPace : []);
    if (round.size > 0) this.roundAt = now();
    do {
      const entries = this.take(this.next(round), round);
      const leaving = last && round.size === 0;
      if (entries.length === 0 && !leaving) continue;
      if (await this.deliver(entries, leaving) || this.link.connected) continue;
      // With the service away, the rest would only pile up behind reports that fail.
      for (const entry of this.take([...round], round)) entry.settle(undefined, 0, 0);
    } while (round.size > 0);
  }

  /** Breakers that are failing do not wait behind a burst of new names. */
  private next(round: Set<Reportable>): Reportable[] {
    const paceAgo = now() - this.pace;
    const failing = round.size > 0 ? [...this.atPace].filter((breaker) => breaker.hasFailuresSince(paceAgo)) : [];
    const next = new Set([...this.atOnce, ...failing.slice(0, ENTRIES_PER_REPORT / 2)]);
    for (const breaker of round) {
      if (next.add(breaker).size >= ENTRIES_PER_REPORT) break;
    }
    return [...next].slice(0, ENTRIES_PER_REPORT);
  }

  private take(breakers: Reportable[], round: Set<Reportable>): Entry[] {
    const time = now();
    return breakers.flatMap((breaker) => {
      for (const due of [round, this.eachSecond, this.atPace, this.atOnce]) due.delete(breaker);
      return breaker.takeEntry(time) ?? [];
    });
  }

  /** Sends a report, tells its breakers what came of it, and returns whether it arrived. */
  private async deliver(entries: Entry[], leaving: boolean): Promise<boolean> {
    const [sentAt, since] = [now(), Math.min(now(), ...entries.map((entry) => entry.since))];
    const answer = await this.link.report(entries.map(({ fields }) => fields), since, leaving).catch(asError);
    const receipt = answer instanceof Error ? undefined : answer;
    const cause = answer instanceof Error ? answer.message : [...answer.rejected].at(-1)?.join(": ");
    this.trouble = cause === undefined ? undefined : new Error(`breakerd: a report was not counted: ${cause}`);
    if (cause !== undefined && this.link.connected) this.log.write("warn", `a report was not counted, so local circuits cover its breakers: ${cause}`, "report");
    if (receipt) this.pace = Math.min(Math.max(receipt.pace, MIN_PACE), MAX_PACE);
    if (leaving) this.link.close();
    for (const entry of entries) entry.settle(receipt, sentAt, this.pace > MIN_PACE ? sentAt + this.pace - PACE_MARGIN : 0);
    return receipt !== undefined;
  }
}
