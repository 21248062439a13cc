// Moves an adaptive circuit's share. See throttle.ts.

import type { Circuit, Step } from "./circuit.js";
import { div, mulDiv } from "./integers.js";
import { MINUTE, SECOND } from "./policy.js";
import { RUN_TO_CUT, type Throttle } from "./throttle.js";
import { FULL_SHARE, type State, type View } from "./view.js";

// The calls ahead that end a closer look, and that cut a step which has just begun.
const AHEAD_TO_GIVE_UP = 2;
const AHEAD_TO_FALL = 3;
// The calls behind that confirm a closer look, that earn a step up, and that close the circuit.
const BEHIND_TO_BELIEVE = 2;
const BEHIND_TO_CLIMB = 4;
const BEHIND_TO_CLOSE = 8;

/** The calls in 1,000 seconds that a closer look admits, at least. */
const LOOK_RATE = 8000;
/** Makes the trickle 0.7 × sqrt(calls a second / seconds of outage). */
const TRICKLE_SCALE = 0.7e9;
/** The trickle stops thinning after this long. */
const LONGEST_OUTAGE = 10 * MINUTE;
const LONGEST_PAUSE = MINUTE;

/** A climb that served this many calls before it failed has found a ceiling, not a lucky streak. */
const SERVED_FOR_CEILING = 10;
const CEILING_MEMORY = 15 * SECOND;
/** Near a ceiling each step lasts at least this long, since an overload takes time to show. */
const SETTLE_TIME = SECOND;
const LONGEST_SETTLE = 6 * SECOND;
const CAUTIOUS_GROWTH = 15;

const { max, min, sqrt, trunc } = Math;

/** The share that an open circuit admits. It balances calls lost to probing against calls lost to a late return. */
function trickle(c: Circuit, now: number): number {
  // downSince is negative in a client that is younger than the outage, so an unset wokeAt must not count.
  const since = c.throttle.wokeAt > 0 ? max(c.downSince, c.throttle.wokeAt) : c.downSince;
  const age = c.state === "closed" ? SECOND : min(max(SECOND, now - since), LONGEST_OUTAGE);
  const share = trunc(TRICKLE_SCALE / sqrt(c.throttle.demandAt(now) * age));
  return min(max(1, share), div(FULL_SHARE, 3));
}

/** The share that tests a sign of recovery. */
function closerLook(c: Circuit, now: number): number {
  return min(max(4 * trickle(c, now), div(LOOK_RATE * FULL_SHARE, c.throttle.demandAt(now))), FULL_SHARE);
}

/** Starts a step, in another state if need be. */
function enter(c: Circuit, s: Step, to: State, share: number): void {
  if (c.state !== to) c.move(s, to);
  c.throttle.begin(s.now, share);
  if (to === "open") pause(c, s);
}

/** Holds back an open circuit's trickle for as long as the dependency asked. */
function pause(c: Circuit, s: Step): void {
  const until = c.retryAfterAt + min(c.retryAfter, LONGEST_PAUSE);
  if (until > s.now) c.throttle.pauseUntil = until;
  c.retryAfter = c.retryAfterAt = 0;
}

/** Lowers the share to what the dependency has just served, or to the last share that worked. */
export function cut(c: Circuit, s: Step): void {
  const t = c.throttle;
  const closed = c.state === "closed";
  const from = closed ? FULL_SHARE : t.share;
  // A closed circuit's step may be days old.
  const [successes, failures] = closed ? [t.recentSuccesses, t.recentFailures] : [t.successes, t.failures];
  // An overload can fail every call too. At a share that has been serving, that is the likelier cause.
  const serving = c.state === "half_open" && (t.successes >= SERVED_FOR_CEILING || t.worked === from);
  const dead = t.run >= RUN_TO_CUT && !serving;
  let share = dead ? 0 : min(mulDiv(from, successes, max(1, successes + failures)), div(from * 3, 4));
  if (t.served + t.successes >= SERVED_FOR_CEILING && (!closed || s.now < c.healthyAt)) {
    const nearCeiling = t.ceiling > 0 && from * 100 <= t.ceiling * (100 + 2 * CAUTIOUS_GROWTH) && from * 2 > t.ceiling;
    t.setbacks = nearCeiling ? t.setbacks + 1 : 0;
    t.ceiling = from;
    t.ceilingAt = s.now;
  }
  if (t.worked > 0 && t.worked < from) {
    share = t.worked;
  } else {
    // It has been serving, and a few calls' luck must not undo that.
    if (t.ceiling > 0 && !dead) share = max(share, div(from, 2));
    t.worked = 0;
  }
  t.served = t.gains = 0;
  const least = trickle(c, s.now);
  if (share <= least) enter(c, s, "open", least);
  else enter(c, s, "half_open", share);
}

/** Moves the share of a circuit that is not closed, on the evidence observed so far. */
export function steer(c: Circuit, s: Step): void {
  const t = c.throttle;
  if (t.ceiling > 0 && s.now >= t.ceilingAt + CEILING_MEMORY) t.forgetCeiling();
  if (c.state === "closed") return;
  if (t.share === 0) { // an override has ended
    enter(c, s, "half_open", closerLook(c, s.now));
  } else if (c.state === "half_open") {
    steerHalfOpen(c, s);
  } else if (t.looking && t.failing(s, AHEAD_TO_GIVE_UP)) {
    enter(c, s, "open", trickle(c, s.now));
  } else if (t.looking && t.behind >= BEHIND_TO_BELIEVE * s.policy.failurePercent) {
    enter(c, s, "half_open", shareAfterLook(t));
  } else if (t.looking) {
    keepAtLeast(t, closerLook(c, s.now));
  } else if (t.successes > 0) {
    t.begin(s.now, closerLook(c, s.now));
    t.looking = true;
  } else {
    pause(c, s);
    // The step goes on, so that a slow call's outcome still counts.
    const share = trickle(c, s.now);
    if (share * 4 < t.share * 3 || share * 3 > t.share * 4) t.share = share;
  }
}

/** Where a recovery starts: well under a ceiling, or it would overload the dependency again. */
function shareAfterLook(t: Throttle): number {
  if (t.ceiling > 0 && t.ceiling < FULL_SHARE) return min(4 * t.share, max(t.share, div(t.ceiling * 2, 3)));
  return min(4 * t.share, FULL_SHARE);
}

/** Raises a share that a fall in demand has left too small to gather evidence. */
function keepAtLeast(t: Throttle, share: number): void {
  if (share > 2 * t.share) t.share = share;
}

function steerHalfOpen(c: Circuit, s: Step): void {
  const t = c.throttle;
  const percent = s.policy.failurePercent;
  const settled = s.now - t.stepAt >= SETTLE_TIME;
  // An overload lingers, so a share that worked before gets time to work again.
  if (t.failing(s, min(AHEAD_TO_FALL + div(t.successes, 4), t.noise(s.now))) && (settled || t.share !== t.worked)) {
    cut(c, s);
  } else if (t.share === FULL_SHARE && settled && t.behind >= BEHIND_TO_CLOSE * percent) {
    t.served += t.successes;
    t.worked = 0;
    c.move(s, "closed");
    c.healthyAt = s.now + CEILING_MEMORY;
  } else if (t.share < FULL_SHARE && t.behind >= BEHIND_TO_CLIMB * percent) {
    climb(t, s.now);
  } else if (t.failures === 0 && s.now - t.stepAt >= CEILING_MEMORY) {
    keepAtLeast(t, closerLook(c, s.now));
  } else {
    keepAtLeast(t, trickle(c, s.now));
  }
}

/** Raises the share: quickly on clean evidence, and slowly near a share that failed. */
function climb(t: Throttle, now: number): void {
  let next = t.failures * 10 <= t.successes ? 4 * t.share : div(t.share * 3, 2);
  if (t.share < div(t.ceiling, 4)) {
    next = min(next, div(t.ceiling, 4));
  } else if (t.ceiling > 0) {
    // Halve the gap to the ceiling. Past it, each gain is twice the one before.
    const halfway = trunc(sqrt(t.share * t.ceiling));
    next = min(next, max(halfway, div(t.share * (100 + (CAUTIOUS_GROWTH << min(t.gains, 5))), 100)));
    const wait = t.gains === 0 && next >= t.ceiling ? min(SETTLE_TIME << min(t.setbacks, 3), LONGEST_SETTLE) : SETTLE_TIME;
    if (now - t.stepAt < wait) return;
    t.worked = t.share;
    if (next >= t.ceiling) t.gains++;
  }
  t.served += t.successes;
  t.begin(now, min(max(next, t.share + 1), FULL_SHARE));
}

/** Continues a fleet's outage on a local circuit, at the fleet's share. */
export function takeOver(c: Circuit, s: Step, fleet: View): void {
  c.move(s, fleet.state);
  c.downSince = s.now - fleet.down_ms;
  c.throttle.share = fleet.share_ppm;
  if (fleet.pause_ms > 0) c.throttle.pauseUntil = s.now + fleet.pause_ms;
}
