// Decides one breaker's calls, by the rules in clients/README.md. It knows no rule of the fleet: it obeys
// the latest view, spends the permits that it is granted, and falls back on its local circuit.

import { CoarseClock } from "./coarse-clock.js";
import { Deadlines } from "./deadlines.js";
import { CostError } from "./demand.js";
import { FleetCircuit, type Heard } from "./fleet-circuit.js";
import { Ledger } from "./ledger.js";
import { Limiter, SOON } from "./limiter.js";
import { type Link, LONGEST_WAIT } from "./link.js";
import { LocalCircuit } from "./local-circuit.js";
import type { Log } from "./log.js";
import { Enclosure } from "./nesting.js";
import type { OwnSupply } from "./own-permits.js";
import type { CodePolicy } from "./policy.js";
import { CLOSED_VIEW, type Policy, type Receipt, type State, type View, type Want, withoutZeros } from "./protocol.js";
import { Queue } from "./queue.js";
import type { Rate } from "./rate.js";
import { AT_ONCE, AT_PACE, EACH_SECOND, type Entry, type Reportable, type Reporter } from "./reporter.js";
import type { Decision, Refusal, Ticket } from "./ticket.js";
import { afterWaiting, Alarm, type Cancel, type Clock, nothing, SECOND } from "./time.js";
import type { Outcome, Verdict } from "./verdict.js";

const HUNG: Verdict = { outcome: "failure", kind: "hang" };

/** What a client's breakers have in common. */
export interface Shared {
  link: Link;
  reporter: Reporter;
  log: Log;
  clock: Clock;
  disabled: boolean;
  /** Set once the client is being closed. No call waits after that. */
  closing: boolean;
  wholeLimit: ((limit: Rate) => OwnSupply) | undefined;
}

export class Gate implements Reportable {
  policy: Policy;
  /** The state that this process acts on. */
  state: State = "closed";
  onChange: (from: State, local: boolean) => void = nothing;
  readonly ledger: Ledger;
  readonly timeouts: Deadlines<{ expire(): void }>;

  private readonly fleet = new FleetCircuit();
  private readonly local: LocalCircuit;
  private readonly limiter: Limiter;
  private readonly queue = new Queue();
  private readonly stuckTimes: Deadlines<Ticket>;
  private readonly coarse: CoarseClock;
  private readonly alarm: Alarm;
  /** The calls that hold a slot of the bulkhead. */
  private slots = 0;

  private awaitsView = false;
  private hadView = false;
  /** A report was lost or rejected, or an ask went unanswered, and none has been taken since. */
  private unheard = false;
  private reportIsOut = false;
  private cancelWatchdog: Cancel | undefined;

  // How things stand, as of the latest `update`.
  private connected = false;
  private limited = false;
  /** Nothing could refuse a call, or make it wait. */
  private free = false;
  /** It is limited and disconnected, and knows no rate, so the local circuit decides. */
  private alone = false;
  private locallyOpen = false;
  private fleetState: State = "closed";
  private changesAt = Infinity;

  constructor(readonly name: string, readonly code: CodePolicy, readonly classify: ((error: unknown) => Outcome) | undefined, readonly shared: Shared, heard: Heard) {
    const { clock } = shared;
    this.policy = code.policy;
    this.ledger = new Ledger(this, shared.reporter);
    this.local = new LocalCircuit(code.policy.circuit, this.ledger.running);
    this.limiter = new Limiter(code.rate, shared.wholeLimit);
    this.timeouts = new Deadlines(clock, (call) => { call.expire(); });
    this.stuckTimes = new Deadlines(clock, (ticket) => { this.noteStuck(ticket); });
    this.coarse = new CoarseClock(clock);
    this.alarm = new Alarm(clock, () => { this.update(); });
    this.onSnapshot(heard, true);
  }

  /** Decides a new call. One that is "waiting" must be given to `enqueue`. */
  admit(ticket: Ticket): Decision | "waiting" {
    const { policy, queue } = this;
    const exact = this.limited || this.changesAt < Infinity || policy.call_timeout_ms + policy.slow_call_ms + policy.hang_after_ms > 0;
    const now = (ticket.arrived = this.ledger.usedAt = exact ? this.shared.clock.now() : this.coarse.now());
    this.shared.link.checkAwake(now, this.ledger.tally.since === Infinity);
    // The alarm may be late, as in a loop that never yields.
    if (now >= this.changesAt) this.update(now);
    if (this.free && !this.shared.link.holding) return this.begin(ticket, now, true);
    ticket.nested = Enclosure.surrounds(this);
    return this.decide(ticket, now, queue.hasAhead(ticket.demand.rank), !queue.isFull && !this.shared.closing);
  }

  /** Keeps a call until it is decided, and returns a way to give up its place. */
  enqueue(ticket: Ticket, settle: (decision: Decision) => void): Cancel {
    this.queue.add(ticket, settle);
    this.seekPermits(this.shared.clock.now());
    return () => {
      this.queue.remove(ticket);
      this.alarm.set(0); // those behind it may be served now
    };
  }

  private decide(ticket: Ticket, now: number, behind: boolean, mayWait: boolean): Decision | "waiting" {
    const { fleet, policy } = this;
    const { cost } = ticket.demand;
    if (mayWait && (this.shared.link.holding || (this.awaitsView && this.connected))) return "waiting";
    const tooCostly = policy.max_cost > 0 && cost > policy.max_cost;
    if (tooCostly && !policy.shadow) return new CostError(cost, policy.max_cost);
    ticket.scarce = fleet.state !== "closed" || fleet.rampUntil > 0 || (this.local.state !== "closed" && !fleet.forced);
    if (ticket.nested && ticket.scarce && !fleet.forced) return "admitted";

    let refusal: Refusal | "waiting" | undefined = ticket.scarce ? this.screen(ticket, now) : undefined;
    if (!refusal && policy.max_concurrent > 0 && this.slots >= policy.max_concurrent) refusal = { reason: "bulkhead", retryAfterMs: SOON };
    if (!refusal && tooCostly) refusal = { reason: "rate_limit", retryAfterMs: SOON };
    if (!refusal && this.limited && !this.alone) refusal = this.takePermits(ticket, now, behind, mayWait);
    if (refusal === "waiting") return refusal;

    if (!refusal) return this.begin(ticket, now, true);
    const shadowed = policy.shadow && refusal.reason !== "forced_open";
    this.ledger.refuse(refusal.reason, shadowed, now);
    return shadowed ? this.begin(ticket, now, false) : refusal;
  }

  /** The refusals that are due to a circuit's state. */
  private screen(ticket: Ticket, now: number): Refusal | undefined {
    const { fleet, local } = this;
    const until = (at: number) => (at < Infinity ? Math.ceil(at - now) : Math.max(this.policy.circuit.cooldown_ms, SOON));
    if (fleet.blockedUntil > 0) return { reason: fleet.forced ? "forced_open" : fleet.state === "open" ? "open" : "half_open", retryAfterMs: until(fleet.blockedUntil) };
    if (local.state === "open") return { reason: "local_open", retryAfterMs: until(local.until) };
    if (local.probing) return { reason: "half_open", retryAfterMs: SOON };
    if (fleet.rampUntil === 0 || (ticket.draw ??= Math.random()) < fleet.rampShare(now)) return undefined;
    return { reason: "ramp", retryAfterMs: Math.min(Math.ceil(fleet.view.ramp_ms / 10), SECOND) };
  }

  private takePermits(ticket: Ticket, now: number, behind: boolean, mayWait: boolean): Refusal | "waiting" | undefined {
    const { limiter, fleet: { state } } = this;
    if (limiter.take(ticket, this.permitsFor(ticket), behind, now)) return undefined;
    const reason = state === "closed" ? "rate_limit" : state;
    return mayWait ? limiter.waitOrRefuse(ticket, this.permitsFor(ticket), this.patience(ticket), reason, now) : { reason, retryAfterMs: SOON };
  }

  private permitsFor(ticket: Ticket): number {
    return this.policy.max_cost > 0 ? ticket.demand.cost : 1;
  }

  /** Until when a call may wait for a permit. */
  private patience(ticket: Ticket): number {
    return ticket.arrived + (this.fleet.state === "open" || this.policy.shadow ? 0 : this.policy.max_wait_ms);
  }

  /** Starts a call that was admitted, or that only shadow mode lets through. */
  private begin(ticket: Ticket, now: number, admitted: boolean): "admitted" {
    ticket.policy = this.policy;
    ticket.began = now;
    ticket.stage = "running";
    ticket.stuckAt = this.stuckTimes.add(now, ticket);
    if (!admitted) return "admitted";
    this.ledger.start(now);
    this.ledger.running.start(ticket);
    ticket.fleetEpoch = this.fleet.epoch;
    ticket.holdsSlot = true;
    this.slots++;
    if (!this.fleet.forced) this.local.admit(ticket);
    return "admitted";
  }

  /** The time at which a call ends. */
  endTime({ policy, began }: Ticket): number {
    return policy.slow_call_ms > 0 ? this.shared.clock.now() : Math.max(began, this.coarse.now());
  }

  /** Ends a running call. Its verdict counts, unless it has already been counted as hung. */
  conclude(ticket: Ticket, verdict: Verdict, took: number, now: number): void {
    const { stage } = ticket;
    ticket.stage = "uncounted";
    ticket.stuckAt?.remove();
    if (ticket.number > 0) this.ledger.running.end(ticket);
    if (stage === "running") this.record(ticket, verdict, took, now);
  }

  /** Counts one more call, as a failure, for a reply that broke after it was counted as a success. */
  failLate(ticket: Ticket, verdict: Verdict): void {
    const now = this.shared.clock.now();
    if (ticket.number === 0) return;
    if (ticket.fleetEpoch === this.fleet.epoch) this.ledger.start(now);
    this.record(ticket, verdict, 0, now);
  }

  release(ticket: Ticket): void {
    if (ticket.holdsSlot) this.slots--;
    ticket.holdsSlot = false;
  }

  private record(ticket: Ticket, verdict: Verdict, took: number, now: number): void {
    const { local, limiter } = this;
    const { outcome, retryAfter = 0 } = verdict;
    const { epoch } = local;
    const slow = ticket.policy.slow_call_ms > 0 && took >= ticket.policy.slow_call_ms && outcome !== "ignored";
    this.ledger.record(verdict, ticket.number === 0 ? "shadowed" : ticket.fleetEpoch === this.fleet.epoch ? "current" : "late", took, slow, now);
    if (ticket.number === 0) return;
    if (limiter.prompt && this.connected) this.ledger.report(AT_ONCE);
    if (outcome !== "ignored") limiter.own?.noteOutcome?.(outcome === "success", now);
    if (retryAfter > 0 && outcome === "failure") local.noteRetryAfter(retryAfter, now);
    local.record(ticket, this.localCounts() ? outcome : "ignored", slow, now);
    if (local.epoch !== epoch) this.onLocalChange();
  }

  /** It is announced before the clock is read again, by when a short cooldown may be over. */
  private onLocalChange(): void {
    this.announce();
    this.update();
  }

  /** The local circuit defers to an override, and to an outage that the fleet is handling. */
  private localCounts(): boolean {
    return !this.fleet.forced && !(this.fleet.state === "open" && this.connected);
  }

  private noteStuck(ticket: Ticket): void {
    const { local } = this;
    const [now, epoch] = [this.shared.clock.now(), local.epoch];
    ticket.stuck = true;
    if (ticket.number > 0) this.ledger.running.stuck++;
    if (this.policy.hang_after_ms > 0) {
      ticket.stage = "hung";
      this.record(ticket, HUNG, 0, now);
    }
    if (this.localCounts()) local.noteStuck(ticket, now);
    else local.record(ticket, "ignored", false, now);
    if (local.epoch !== epoch) this.onLocalChange();
  }

  /** Works out how things stand, and then looks at the waiting calls. Every change but a call's own passes through here. */
  update(now = this.shared.clock.now()): void {
    const { fleet, local, limiter, policy, shared } = this;
    fleet.advance(now);
    local.lenient = this.connected = (shared.link.connected || shared.link.holding) && !this.unheard && !fleet.view.unreadable;
    this.limited = fleet.state !== "closed" || policy.max_cost > 0;
    limiter.update(this.limited, this.connected, policy.max_cost, now);
    const alone = this.limited && !this.connected && !limiter.own && fleet.blockedUntil === 0;
    if (alone !== this.alone) local.move(alone ? "half_open" : "closed");
    this.alone = alone;
    local.advance(now);
    this.free = !this.limited && !this.awaitsView && local.state === "closed" && fleet.rampUntil === 0 && policy.max_concurrent === 0;
    this.changesAt = Math.min(fleet.changesAt, local.until);
    this.alarm.set(this.changesAt);
    this.announce();
    this.queue.serve((ticket, behind) => this.decide(ticket, now, behind, !shared.closing));
    this.seekPermits(now);
  }

  private announce(): void {
    const { fleet, local, state: from, fleetState } = this;
    if (this.locallyOpen !== (local.state !== "closed")) this.ledger.report(AT_PACE);
    this.locallyOpen = local.state !== "closed";
    const fleetDecides = fleet.forced || (!this.alone && (fleet.state === "open" || local.state === "closed"));
    this.state = fleetDecides ? fleet.state : local.state;
    this.fleetState = fleet.state;
    if (this.state !== from) this.onChange(from, fleet.state === fleetState && !fleet.forced);
  }

  /** Asks the service on behalf of the waiting calls, or sets the alarm for their next chance. */
  private seekPermits(now: number): void {
    const { link } = this.shared;
    const oldest = this.queue.oldest();
    if (!oldest || link.holding) return;
    if (!this.connected || (!this.awaitsView && this.limiter.nextChance > now)) {
      this.alarm.set(this.limiter.nextChance);
      return;
    }
    // The receipt of a report that is out may bring all that is needed.
    if (!this.reportIsOut) this.ledger.report(AT_ONCE);
    // A call that may not wait for a permit has only so long for all that it needs from the service.
    const waited = this.patience(oldest) > oldest.arrived ? 0 : now - Math.max(oldest.arrived, link.heldAt);
    this.cancelWatchdog ??= afterWaiting(LONGEST_WAIT - waited, () => {
      this.shared.log.write("warn", `the service did not answer in time, so ${this.name} decides for itself until it does`, "ask");
      this.setUnheard(true);
    });
  }

  private setUnheard(unheard: boolean, now?: number): void {
    this.cancelWatchdog?.();
    this.cancelWatchdog = undefined;
    this.unheard = unheard;
    this.update(now);
  }

  /** `rejoin` says that the service may not know of this breaker. */
  onSnapshot({ view, viewAt, standing, standingAt, configured }: Heard, rejoin: boolean): void {
    this.fleet.setStanding(standing, standingAt);
    this.awaitsView = !this.hadView && (configured || this.code.rate !== undefined);
    this.setView(view ?? CLOSED_VIEW, viewAt);
    if (rejoin || this.unheard) this.ledger.report(this.awaitsView ? AT_ONCE : AT_PACE);
    this.update();
  }

  onView(view: View): void {
    if (!this.fleet.accepts(view, -Infinity)) return;
    this.setView(view, this.shared.clock.now());
    this.update();
  }

  /** The link has come or gone. */
  onState(): void {
    if (this.unheard && this.shared.link.connected) this.ledger.report(AT_PACE);
    this.update();
  }

  private setView(view: View, at: number): void {
    if (view !== CLOSED_VIEW) [this.hadView, this.awaitsView] = [true, false];
    const newVersion = view.version !== this.fleet.view.version;
    if (view.policy) this.policy = { ...this.code.policy, ...view.policy };
    this.local.policy = this.policy.circuit;
    this.stuckTimes.setDelay(this.policy.hang_after_ms || this.policy.stuck_after_ms || this.code.policy.stuck_after_ms);
    const moved = this.fleet.setView(view, at);
    // The whole fleet hears of a view at once. If it all asked at once, a large one would swamp the service.
    if (moved || newVersion) this.limiter.granted.allowAsking(view.state === "closed" ? 0 : this.ledger.pacedAt, !moved, at);
    if (!moved) return;
    this.local.move("closed");
    this.alone = false;
    this.limiter.reset();
    this.ledger.tally.makeLate();
  }

  hasFailuresSince(time: number): boolean {
    return this.ledger.reportedAt <= time && this.ledger.tally.failures > 0;
  }

  takeEntry(now: number): Entry | undefined {
    const { limiter: { granted, ownPerSecond }, fleet: { view } } = this;
    if (this.queue.size > 0) this.ledger.usedAt = now;
    const { fields, since, pressing } = this.ledger.take(now);
    granted.expire(now);
    if (!granted.isEmpty) this.ledger.report(EACH_SECOND); // they may expire unused
    if (!pressing && granted.unused === 0 && !this.unheard) return undefined;
    // Without a stream the process stays on its own permits, and those of the service would come on top.
    const mayAsk = this.limited && this.shared.link.connected;
    const wants = mayAsk ? granted.takeWants(now, (rank) => this.queue.first(rank).map((ticket) => this.permitsFor(ticket))) : [];
    const standing = withoutZeros({
      generation: view.generation, version: view.version, locally_open: this.locallyOpen, unused: granted.unused, wants, own_per_second: ownPerSecond,
    });
    [granted.unused, this.reportIsOut] = [0, true];
    return {
      fields: { name: this.name, policy: this.code.reported, ...standing, ...fields }, since,
      settle: (receipt, sentAt, pacedAt) => { this.ledger.pacedAt = pacedAt; this.settle(receipt, sentAt, { view, wants, ownPerSecond }); },
    };
  }

  private settle(receipt: Receipt | undefined, sentAt: number, sent: { view: View; wants: Want[]; ownPerSecond: number }): void {
    const { name, fleet, limiter, shared: { clock, link } } = this;
    this.reportIsOut = false;
    if (!receipt || receipt.rejected.has(name)) {
      if (!receipt && link.connected) this.ledger.report(EACH_SECOND);
      this.setUnheard(true);
      return;
    }
    const [now, view, grant] = [clock.now(), receipt.views.get(name), receipt.grants.get(name)];
    if (view && fleet.accepts(view, sentAt)) this.setView(view, now);
    [this.hadView, this.awaitsView] = [true, false];
    // An answer from before the latest change of state is no answer, so the waiting calls ask again.
    if ((grant ?? sent.view).generation === fleet.view.generation) limiter.receive(sent.wants, grant, now);
    if ((view ?? sent.view).version < fleet.view.version) limiter.granted.allowAsking(0, true, now);
    if (!limiter.granted.isEmpty) this.ledger.report(EACH_SECOND);
    if (sent.ownPerSecond > 0) limiter.ownPerSecond = 0;
    this.setUnheard(false, now);
  }
}
