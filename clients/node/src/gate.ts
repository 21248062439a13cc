// Puts one breaker's core on the clock. Calls read the latest decision here, and a start, a plain
// success and a refusal each only add to a count, which the core hears of at the next update.

import type { Call } from "./call.js";
import { RANDOM_RANGE } from "./core/circuit.js";
import { Core, type Input, type Outcomes } from "./core/core.js";
import { addKind, append, counts, isZero, type Kinds } from "./core/counts.js";
import type { Decision, Reason } from "./core/decision.js";
import type { Layer } from "./core/policy.js";
import { FULL_SHARE, type State } from "./core/view.js";
import { Deadlines } from "./deadlines.js";
import type { Link } from "./link.js";
import type { Log } from "./log.js";
import { latencyBucket, type Report } from "./protocol.js";
import type { Reporter } from "./reporter.js";
import { after, type Cancel, nothing, now } from "./time.js";
import type { Outcome } from "./verdict.js";

const TICK: Input = { type: "tick" };
/** The share of calls with which a ramp begins. */
const RAMP_FLOOR = 0.1;
/** So many successes are timed between two updates, and then this share of the rest. */
const ALWAYS_TIMED = 64;
const SAMPLED = 1 / 16;

/** What a client's breakers have in common. */
export interface Shared {
  link: Link;
  reporter: Reporter;
  log: Log;
  disabled: boolean;
  /** Says that a breaker is in use. */
  keep(gate: Gate): void;
}

export class Gate {
  readonly core: Core;
  decision: Decision;
  /** Set while the breaker is on the reporter's list for collection. */
  touched = false;
  /** The calls that hold a slot of the bulkhead. */
  inFlight = 0;
  readonly hangs = new Deadlines<Call>((call) => { call.hang(); }, false);
  readonly timeouts = new Deadlines<Call>((call) => { call.expire(); }, true);
  onChange: (from: State, decision: Decision) => void = nothing;

  readonly totals = counts();
  readonly kinds: Kinds = new Map();
  readonly refusals: Record<Reason, number> = { open: 0, forced_open: 0, half_open: 0, ramp: 0, local_open: 0, bulkhead: 0 };
  fallbacks = 0;

  /** What has been counted under the present decision, and the core has not heard of. */
  private pending = counts();
  private latency: Record<number, number> = {};
  private untimed = 0;
  /** Calls are numbered as they start. Those past the highest that has ended are young. */
  private lastStarted = 0;
  private lastEnded = 0;
  /** How much share must yet go by before a call is admitted. */
  private untilNext = 0;
  private wakeAt = Infinity;
  private cancelWake: Cancel = nothing;

  /** `snapshot` is what the stream has said of the name so far. */
  constructor(readonly name: string, code: Layer, readonly classify: ((error: unknown) => Outcome) | undefined, readonly shared: Shared, snapshot: Input) {
    this.core = new Core(name, code, now());
    this.decision = this.core.apply(TICK, now(), 0);
    this.update(snapshot);
  }

  /** The decision for a call. The timer that ends one may be late, as in a loop that never yields. */
  decide(time: number): Decision {
    if (this.decision.until > 0 && time >= this.decision.until) this.update();
    return this.decision;
  }

  /** Whether a call is among the share that is admitted. */
  draw(time: number): boolean {
    const { share, ramp, until } = this.decision;
    if (share === 0) return Math.random() < 1 - ((1 - RAMP_FLOOR) * (until - time)) / ramp;
    if (share === FULL_SHARE) return true;
    // An adaptive share's calls are spaced almost evenly: chance alone would leave long gaps in a trickle, and delay the return.
    if ((this.untilNext -= share) > 0) return false;
    this.untilNext += FULL_SHARE * (0.5 + Math.random());
    return true;
  }

  /** Takes the probe on offer, if there still is one, and returns the action for that call. */
  claim(lease: string): Decision["action"] {
    const { action } = this.update({ type: "call", lease });
    this.update();
    return action;
  }

  /** Counts a call, and returns its number. */
  start(): number {
    this.pending.started++;
    this.touch();
    return ++this.lastStarted;
  }

  end(number: number): void {
    if (number > this.lastEnded) this.lastEnded = number;
  }

  /** Counts a success that cannot change the decision. */
  succeed(): void {
    this.pending.successes++;
    this.touch();
  }

  refuse(reason: Reason): void {
    this.pending.refused++;
    this.refusals[reason]++;
    this.touch();
  }

  /** Reading the clock is much of a call's cost, so a busy breaker times only a sample. */
  skipsTiming(): boolean {
    return this.pending.successes >= ALWAYS_TIMED && Math.random() >= SAMPLED;
  }

  /** Adds a success to the histogram. One that was not timed takes 0, and is counted with the next that is. */
  time(took: number): void {
    this.untimed++;
    if (took === 0) return;
    const bucket = latencyBucket(took);
    this.latency[bucket] = (this.latency[bucket] ?? 0) + this.untimed;
    this.untimed = 0;
  }

  /** Gives the core an outcome at once. */
  record(outcomes: Omit<Outcomes, "young">): void {
    this.update(this.counted(outcomes));
    this.touch();
  }

  private touch(): void {
    if (this.touched) return;
    this.touched = true;
    this.shared.reporter.touch(this);
  }

  collect(): void {
    this.touched = false;
    this.shared.keep(this);
    this.update();
  }

  /** Adds the breaker's entry to a report, and returns false if it has none. */
  addTo(report: Report): boolean {
    this.advance(TICK);
    const taken = this.core.takeReport(now());
    if (taken) {
      report.entries.push({ ...taken.entry, latency: this.latency });
      report.since = Math.min(report.since, taken.since);
      this.latency = {};
    }
    this.schedule();
    return taken !== undefined;
  }

  update(input: Input = TICK): Decision {
    this.advance(input);
    this.schedule();
    return this.decision;
  }

  /** The core first hears what was counted meanwhile, so that those calls belong to the state under which they happened. */
  private advance(input: Input): void {
    const { core, decision: before, shared: { link } } = this;
    const time = now();
    const apply = (next: Input) => core.apply(next, time, Math.floor(Math.random() * RANDOM_RANGE));
    if (link.state !== core.link) apply({ type: "link", link: link.state });
    if (!isZero(this.pending)) apply(this.counted({ counts: this.pending, ticket: before.ticket }));
    this.pending = counts();
    const decision = (this.decision = apply(input));
    if (decision.share !== before.share) this.untilNext = FULL_SHARE * Math.random();
    if (decision.state !== before.state) this.onChange(before.state, decision);
  }

  private counted(outcomes: Omit<Outcomes, "young">): Input {
    append(this.totals, outcomes.counts);
    addKind(this.kinds, outcomes.kind, outcomes.counts.failures);
    return { type: "outcomes", outcomes: { ...outcomes, young: this.lastStarted - this.lastEnded } };
  }

  /** Asks for a report if one is due, and sets the timer for the next thing that time alone will change. */
  private schedule(): void {
    const { core, decision, shared: { link, reporter } } = this;
    const time = now();
    const report = link.closed ? 0 : core.reportDue();
    const isDue = report > 0 && report <= time + 1;
    if (isDue) reporter.want(this);
    const next = Math.min(...[decision.until, isDue ? 0 : report, core.troubleEnds(time), core.nextStanding()].filter((at) => at > 0));
    if (next === this.wakeAt) return;
    this.wakeAt = next;
    this.cancelWake();
    if (next < Infinity) this.cancelWake = after(next - time, () => { this.wake(); });
  }

  private wake(): void {
    this.wakeAt = Infinity;
    this.update();
  }
}
