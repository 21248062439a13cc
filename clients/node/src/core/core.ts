// Makes every decision of one breaker. An input and the time go in, and a decision comes out; there is no
// I/O or clock here. docs/protocol.md states the rules, and traces hold this file to the Go client's core.
//
// There are two circuits. The fleet's is only read, from the latest view. The local one runs on this process's
// calls. It decides while the fleet's is closed, and takes over an outage when the service cannot be reached.

import { Circuit, type Step } from "./circuit.js";
import { addKind, asStale, type Counts, hasCalls, isZero } from "./counts.js";
import { type Admission, admission, type Decision, fleetProbe, localAdmission, ramp, throttled, type Ticket } from "./decision.js";
import { div } from "./integers.js";
import { type Entry, Outbox } from "./outbox.js";
import { isEmpty, type Layer, lenient, MAX_COUNT, MINUTE, only, type Policy, PROCESS_FIELDS, resolve, SECOND, voteLength, without } from "./policy.js";
import { type Standing, underStanding } from "./standing.js";
import { cut, steer, takeOver } from "./steer.js";
import { emptyTrial, trialOf } from "./throttle.js";
import { aged, CLOSED_VIEW, type View } from "./view.js";

/** The protocol level that this release speaks. */
export const LEVEL = 2;
/** How long one failed request makes a breaker rely on its local circuit. */
const TROUBLE_LENGTH = 5 * SECOND;
/** The time between reports that only repeat a vote, or only count a share's refusals. */
const SLOW_PACE = SECOND;
/** When a call counts as hung in adaptive mode, until that is learned, and at the latest. */
const UNLEARNED_HANG = 10 * SECOND;
const LONGEST_HANG = 10 * MINUTE;

export type LinkState = "starting" | "connected" | "cut_off";

export interface Permit {
  probe: boolean;
  retryAfter: number;
  view: View;
}

export interface Outcomes {
  counts: Counts;
  ticket: Ticket;
  /** That of all the failures. */
  kind?: string;
  /** The running calls that started after every call that has finished. */
  young: number;
  /** Calls that succeeded after they had been counted as hung. */
  overdue?: number;
  /** The calls were made although they were refused. */
  shadowed?: boolean;
  /** Marks the one outcome of a local probe; `leased` that of a fleet's, which is reported apart. */
  lease?: string;
  leased?: boolean;
}

export type Input =
  | { type: "tick" | "renew" }
  | { type: "link"; link: LinkState }
  | { type: "snapshot"; view?: View; age: number; file: Layer; level: number; rejoin: boolean; standing: Standing[] }
  | { type: "view"; view: View; sentAt: number }
  | { type: "call"; lease: string }
  | { type: "answer"; permit?: Permit; sentAt: number }
  | { type: "delivery"; delivery: "taken" | "rejected" | "lost" }
  | { type: "outcomes"; outcomes: Outcomes };

/** Times are whole milliseconds on any steady clock that starts above 0. */
export class Core {
  link: LinkState = "starting";
  view: View = CLOSED_VIEW;

  // The time of the latest input, and its draw for a cooldown's jitter.
  private now: number;
  private random = 0;

  private file: Layer = {};
  private policy: Policy;
  private lenientPolicy: Policy;
  /** The service's protocol level, or 0 until it is known. */
  private level = 0;
  private troubleUntil = 0;
  private viewAt = 0;
  private standing: Standing[] = [];
  /** Counts the fleet's generations as this process has seen them. */
  private epoch = 0;
  private askAfter = 0;
  private lastTicket: Ticket = { epoch: 0, step: 0, local: 0 };

  private readonly local = new Circuit();
  /** The local circuit is "voting" if it opened while the service was listening, and "inCharge" if it has taken over an outage. */
  private role: "standby" | "voting" | "inCharge" = "standby";
  /** What this process has learned of hangs while it was cut off. */
  private learned = { hang: 0, raisedAt: 0 };
  private young = 0;
  private outbox: Outbox;

  constructor(readonly name: string, readonly code: Layer, now: number) {
    this.now = now;
    this.policy = resolve(code);
    this.lenientPolicy = lenient(this.policy);
    this.outbox = new Outbox(now);
    this.outbox.announce = true;
  }

  /** Returns how calls are decided from now on; for a call, that call's decision. */
  apply(input: Input, now: number, random: number): Decision {
    this.now = now;
    this.random = random;
    this.take(input);
    this.advance();
    const decision = this.decide();
    if (input.type === "call" && decision.action === "ask") this.askAfter = Infinity;
    if (input.type === "call" && decision.action === "probe") this.local.grant(this.step(), input.lease);
    return decision;
  }

  private take(input: Input): void {
    switch (input.type) {
      case "link":
        this.link = input.link;
        if (input.link === "cut_off") this.withdrawVote();
        break;
      case "snapshot": {
        const { declared, hang_after_ms, usual_ms } = this.view;
        [this.file, this.level, this.standing, this.troubleUntil] = [input.file, input.level, input.standing, 0];
        this.outbox.announce ||= input.rejoin;
        this.setView(input.view ?? { ...CLOSED_VIEW, declared, hang_after_ms, usual_ms }, this.now - input.age);
        if (this.role === "inCharge") this.resetLocal();
        break;
      }
      case "view":
        this.offerView(input.view, input.sentAt);
        break;
      case "answer":
        this.takeAnswer(input.permit, input.sentAt);
        break;
      case "delivery":
        this.troubleUntil = input.delivery === "taken" ? 0 : this.now + TROUBLE_LENGTH;
        if (input.delivery === "lost") {
          this.outbox.retryAt = this.troubleUntil;
          this.withdrawVote();
        }
        break;
      case "renew":
        this.outbox.announce = true;
        break;
      case "outcomes":
        this.keepForReport(input.outcomes);
        this.learnFrom(input.outcomes);
    }
  }

  /** Whether the service is hearing from this breaker, so that the fleet can decide for it. */
  private get shared(): boolean {
    return this.link !== "cut_off" && this.now >= this.troubleUntil && !this.view.unreadable;
  }

  private get fleet(): View {
    return underStanding(aged(this.view, this.now - this.viewAt), this.standing, this.now);
  }

  private get learnsHangs(): boolean {
    return this.policy.adaptive > 0 && this.policy.hangAfter === 0;
  }

  private get hang(): number {
    const hang = this.learnsHangs ? this.view.hang_after_ms || UNLEARNED_HANG : this.policy.hangAfter;
    return this.shared ? hang : Math.max(hang, this.learned.hang);
  }

  private get ticket(): Ticket {
    const [last, epoch, step, local] = [this.lastTicket, this.epoch, this.view.step, this.local.throttle.step];
    if (last.epoch !== epoch || last.step !== step || last.local !== local) this.lastTicket = { epoch, step, local };
    return this.lastTicket;
  }

  /** The world as the local circuit sees it. */
  private step(): Step {
    return { now: this.now, random: this.random, policy: this.shared ? this.lenientPolicy : this.policy, hang: this.hang, moved: false };
  }

  /** Takes a view that is newer, or that answers a request sent after the held one arrived: the store's versions can go backwards. */
  private offerView(view: View, sentAt: number): void {
    if (view.version > this.view.version || sentAt > this.viewAt || (view.unreadable && view.version === 0)) this.setView(view, this.now);
  }

  /** A new generation voids the calls in flight, and resets the local circuit. */
  private setView(next: View, arrived: number): void {
    const held = this.view;
    const same = next.state === held.state && next.forced === held.forced;
    this.view = same && next.generation === "" ? { ...next, generation: held.generation } : next;
    this.viewAt = arrived;
    if (this.askAfter !== Infinity) this.askAfter = 0;
    if (!same || (held.generation !== "" && this.view.generation !== held.generation)) {
      this.epoch++;
      this.outbox.expire();
      this.resetLocal();
    }
    this.resolvePolicy();
  }

  /** Takes the fleet's declaration where there is one, so that old and new code agree. */
  private resolvePolicy(): void {
    const declared = without(this.view.declared, PROCESS_FIELDS);
    const own = only(this.code, this.level < LEVEL ? [...PROCESS_FIELDS, "adaptive", "hangAfter"] : PROCESS_FIELDS);
    const wasAdaptive = this.policy.adaptive;
    this.policy = resolve(isEmpty(declared) ? this.code : { ...declared, ...own }, this.file, this.view.live);
    this.lenientPolicy = lenient(this.policy);
    if (this.policy.adaptive !== wasAdaptive) {
      this.resetLocal();
      this.learned = { hang: 0, raisedAt: 0 };
    }
  }

  private takeAnswer(permit: Permit | undefined, sentAt: number): void {
    this.askAfter = 0;
    if (!permit) {
      this.troubleUntil = this.now + TROUBLE_LENGTH;
      return;
    }
    this.offerView(permit.view, sentAt);
    // A newer view than the refusal's may already show a free slot.
    if (!permit.probe && this.view.version === permit.view.version) this.askAfter = this.now + permit.retryAfter;
  }

  private keepForReport({ counts, ticket, kind, overdue = 0, shadowed, leased }: Outcomes): void {
    const { outbox, view } = this;
    if (!leased) {
      const current = !shadowed && ticket.epoch === this.epoch;
      outbox.add(this.now, current ? counts : asStale(counts));
      if (current || shadowed) addKind(outbox.kinds, kind, counts.failures);
      if (current && view.share_ppm > 0 && ticket.step === view.step) outbox.addTrial(trialOf(counts, view.step));
      if (shadowed) {
        outbox.shadowed.successes += counts.successes;
        outbox.shadowed.failures += counts.failures;
      }
    }
    if (counts.refused > 0 && this.decide().shadow) outbox.shadowed.refused += counts.refused;
    if (this.learnsHangs) outbox.overdue += overdue;
  }

  private learnFrom({ counts, ticket, young, overdue, shadowed, lease, leased }: Outcomes): void {
    const { local, now, hang } = this;
    this.young = young;
    // The other calls that were counted as hung may succeed too, so it waits before doubling again.
    if (overdue && this.learnsHangs && !this.shared && now >= this.learned.raisedAt + hang) {
      this.learned = { hang: Math.min(2 * hang, LONGEST_HANG), raisedAt: now };
    }
    if (this.policy.adaptive) local.throttle.offer(now, counts.started + counts.refused);
    const step = this.step();
    if (lease) local.settle(step, lease, counts);
    else if (!leased && !shadowed && ticket.local === local.throttle.step) this.feedLocal(step, counts);
    // Failures that the service never heard of give no vote, since the dependency may have healed by the time that it does.
    const news = step.moved || counts.failures > 0;
    if (news && local.state !== "closed" && this.role === "standby" && this.shared) this.role = "voting";
  }

  /** Counts outcomes on the local circuit, unless it is deferring to an override or to the fleet's outage. */
  private feedLocal(step: Step, counts: Counts): void {
    const { fleet, local } = this;
    if (fleet.forced || (fleet.state !== "closed" && this.role !== "inCharge")) return;
    local.record(step, counts);
    if (this.policy.adaptive) {
      local.throttle.observe(step, trialOf(counts, 0));
      if (local.state === "closed" && local.throttle.alarmed(step)) cut(local, step);
    } else {
      local.check(step, this.young);
    }
  }

  private resetLocal(): void {
    this.local.reset(this.step());
    this.role = "standby";
  }

  private withdrawVote(): void {
    if (this.role === "voting") this.role = "standby";
  }

  /** Makes the changes that need only time, and hands an outage between the fleet and the local circuit. */
  private advance(): void {
    const { fleet, shared, local } = this;
    const step = this.step();
    const unattended = !shared && this.role !== "inCharge";
    if (this.role === "inCharge" && shared && fleet.share_ppm > 0) {
      this.resetLocal();
    } else if (unattended && fleet.share_ppm > 0 && this.policy.adaptive) {
      this.role = "inCharge";
      takeOver(local, step, fleet);
    } else if (unattended && fleet.state === "half_open") {
      this.role = "inCharge";
      local.move(step, "half_open");
    }
    if (this.policy.adaptive) steer(local, step);
    local.advance(step);
    const coolingDown = local.state === "open" && local.throttle.share === 0;
    if (local.state === "closed" || (!coolingDown && this.now - this.outbox.usedAt >= voteLength(this.policy))) this.withdrawVote();
  }

  private decide(): Decision {
    const p = this.policy;
    const { action, state, reason, until, local, share, ramp, retryHint, prompt } = this.admission();
    // Spelled out, so that every decision has one shape, which keeps a call's reading of it quick.
    return {
      action, state, reason, until, local, share, ramp, retryHint, prompt, ticket: this.ticket, shadow: p.shadow > 0 && reason !== "forced_open",
      timeout: p.callTimeout, slow: p.slowCall, bulkhead: p.maxConcurrent, hang: this.hang, fairDeadline: this.learnsHangs ? this.view.usual_ms : p.hangAfter,
    };
  }

  /** Tries each authority in turn: an override, the fleet's outage, and the local circuit. */
  private admission(): Admission {
    const { fleet, local, now } = this;
    const ends = fleet.left_ms > 0 ? now + fleet.left_ms : 0;
    if (this.link === "starting") return admission("wait", "closed");
    if (fleet.forced && fleet.state === "closed") return admission("admit", "closed", undefined, ends);
    if (fleet.forced) return { ...admission("refuse", "open", "forced_open", ends), retryHint: this.policy.cooldown };
    if (fleet.share_ppm > 0 && this.role !== "inCharge") {
      return { ...throttled(fleet.state, fleet.state === "open" ? "open" : "half_open", fleet.share_ppm, now, now + fleet.pause_ms), prompt: fleet.prompt };
    }
    if (fleet.state === "open" && fleet.share_ppm === 0) return admission("refuse", "open", "open", ends);
    if (fleet.state === "half_open" && this.shared && local.state !== "open") return fleetProbe(now, fleet, this.askAfter);
    if (fleet.ramp_left_ms > 0 && local.state === "closed") return ramp(fleet.ramp_ms, now + fleet.ramp_left_ms);
    return { ...localAdmission(now, local, this.policy.probes), local: local.state !== "closed" || local.healthyAt > 0 };
  }

  /** When the breaker next has something to report, or 0. It never depends on whether calls succeeded, which would bias the fleet's window. */
  reportDue(): number {
    const o = this.outbox;
    const votes = this.role === "voting";
    if (o.announce || o.overdue > 0 || votes !== o.sentVote || hasCalls(o.counts)) return o.sentAt + 1;
    if (o.counts.refused > 0) return o.sentAt + (this.view.share_ppm === 0 ? 1 : SLOW_PACE);
    if (this.link !== "connected") return 0;
    return votes ? o.sentAt + Math.min(SLOW_PACE, div(voteLength(this.policy), 3)) : o.retryAt;
  }

  /** Empties the outbox, if a report is due. `since` is the time of its oldest outcome. */
  takeReport(now: number): { entry: Entry; since: number } | undefined {
    const { outbox: o, view } = this;
    o.dropLate(now);
    const due = this.reportDue();
    if (due === 0 || due > now + 1) return undefined;
    const votes = this.role === "voting";
    const capped = (count: number) => Math.min(count, MAX_COUNT);
    const entry: Entry = {
      name: this.name, generation: view.generation, version: view.version, policy: without(this.code, ["callTimeout", "maxConcurrent"]),
      ...o.counts, started: capped(o.counts.started), successes: capped(o.counts.successes), refused: capped(o.counts.refused),
      idle: !votes && !o.sentVote && now - o.usedAt >= voteLength(this.policy) && isZero(o.counts) && o.overdue === 0,
      cut_off: votes, young: this.young, overdue: o.overdue,
      kinds: Object.fromEntries(o.kinds), shadowed: { ...o.shadowed, refused: capped(o.shadowed.refused) },
    };
    if (view.share_ppm > 0) {
      o.addTrial(emptyTrial(view.step));
      entry.trial = { ...o.trial, started: Math.max(0, o.trial.started) };
    }
    this.outbox = new Outbox(o.usedAt, now, votes);
    return { entry, since: isZero(o.counts) ? now : o.since };
  }

  /** When a connected breaker next trusts the service, after a request failed; 0 if it does now. */
  troubleEnds(now: number): number {
    return this.link === "connected" && this.troubleUntil > now ? this.troubleUntil : 0;
  }

  /** When a standing override next starts, after the latest input; Infinity if none will. */
  nextStanding(): number {
    return Math.min(...this.standing.map(({ from }) => from).filter((from) => from > this.now));
  }

  /** Whether the breaker has been unused for so long that forgetting it would lose nothing. */
  isIdle(now: number, after: number): boolean {
    return now - this.outbox.usedAt > Math.max(after, this.policy.window);
  }
}
