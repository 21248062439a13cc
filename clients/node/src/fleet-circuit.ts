import { CLOSED_VIEW, type Standing, type State, type View } from "./protocol.js";

/** The share of calls with which a ramp begins. */
const RAMP_FLOOR = 0.1;

/** What the stream has said that bears on one name. Its times are durations from when each part arrived. */
export interface Heard {
  view: View | undefined;
  viewAt: number;
  standing: Standing[];
  standingAt: number;
  /** The service's config file has a policy for the name. */
  configured: boolean;
}

/** The fleet's circuit as this process knows it: the latest view and the standing overrides, on this process's clock. */
export class FleetCircuit {
  view = CLOSED_VIEW;
  /** Counts the changes that make running calls late. */
  epoch = 0;

  // How it stands, as of the latest `advance`.
  state: State = "closed";
  forced = false;
  /** No call may be made before this time; 0 if one may. */
  blockedUntil = 0;
  /** 0 unless a ramp is running. */
  rampUntil = 0;
  /** When time alone next changes any of those. */
  changesAt = Infinity;

  private viewAt = -Infinity;
  private standing: { state: State; from: number; until: number }[] = [];

  /** Whether a view is newer, or answers a report that was sent after the held one arrived: the store's versions can go backwards. */
  accepts(view: View, sentAt: number): boolean {
    return view.version > this.view.version || sentAt > this.viewAt || (view.unreadable && view.version === 0);
  }

  /** Returns whether the view begins a new epoch. A generation that is not known is taken to be the same. */
  setView(next: View, at: number): boolean {
    const { state, forced, generation } = this.view;
    const same = next.state === state && next.forced === forced && (next.generation === generation || next.generation === "" || generation === "");
    this.view = same && next.generation === "" ? { ...next, generation } : next;
    this.viewAt = at;
    if (!same) this.epoch++;
    return !same;
  }

  setStanding(standing: Standing[], at: number): void {
    this.standing = standing.map(({ state, starts_in_ms, ends_in_ms }) =>
      ({ state: state === "open" ? "open" : "closed", from: at + starts_in_ms, until: ends_in_ms > 0 ? at + ends_in_ms : Infinity }));
  }

  /** Overrides and waits end on this process's clock, so they end even while it is disconnected. */
  advance(now: number): void {
    const { view, viewAt } = this;
    const ends = view.forever ? Infinity : viewAt + view.left_ms;
    const rampEnds = viewAt + view.ramp_left_ms;
    const forced = view.forced && now < ends;
    const standing = forced && !view.standing ? undefined : this.standing.find(({ from, until }) => from <= now && now < until);
    const until = standing?.until ?? ends;
    this.state = standing?.state ?? view.state;
    this.forced = forced || standing !== undefined;
    this.blockedUntil = now < until && this.state !== "closed" ? until : 0;
    this.rampUntil = now < rampEnds && view.ramp_ms > 0 && !this.forced ? rampEnds : 0;
    this.changesAt = Math.min(...[until, ends, rampEnds, ...this.standing.map(({ from }) => from)].filter((at) => at > now));
  }

  /** The share of calls that the ramp admits. */
  rampShare(now: number): number {
    return 1 - ((1 - RAMP_FLOOR) * (this.rampUntil - now)) / this.view.ramp_ms;
  }
}
