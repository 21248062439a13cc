import type { Circuit } from "./circuit.js";
import { div } from "./integers.js";
import { SECOND } from "./policy.js";
import type { State, View } from "./view.js";

/** Why a call was refused. */
export type Reason = "open" | "forced_open" | "half_open" | "ramp" | "local_open" | "bulkhead";

/** The wait suggested when admission may resume at any moment, and the most that is. */
export const SOON = 100;
const MAX_RETRY_HINT = SECOND;

/** How calls are let in, until the next input, or until `until` if that is not 0. */
export interface Admission {
  /** "draw" admits a share of calls, "ask" has one ask the service for a probe, and "probe" makes one the local circuit's. */
  action: "admit" | "refuse" | "draw" | "ask" | "probe" | "wait";
  state: State;
  reason: Reason | undefined;
  until: number;
  /** The state is the local circuit's. */
  local: boolean;
  /** A draw has a share, or else a ramp of this length that ends at `until`. */
  share: number;
  ramp: number;
  retryHint: number;
  /** Each outcome is to be reported at once. */
  prompt: boolean;
}

/** The circumstances in which a call was admitted. Its outcome is evidence for a circuit only while they last. */
export interface Ticket {
  /** Changes with the fleet's generation; `step` with its share; and `local` with the local circuit's state or share. */
  epoch: number;
  step: number;
  local: number;
}

/** An admission, with the limits on each call. 0 is off. */
export interface Decision extends Admission {
  /** The same object for as long as it holds. */
  ticket: Ticket;
  /** Calls that would be refused are made. */
  shadow: boolean;
  timeout: number;
  slow: number;
  bulkhead: number;
  hang: number;
  /** A call that misses its caller's deadline in less than this is ignored. */
  fairDeadline: number;
}

export const admission = (action: Admission["action"], state: State, reason?: Reason, until = 0): Admission =>
  ({ action, state, reason, until, local: false, share: 0, ramp: 0, retryHint: SOON, prompt: false });

export function throttled(state: State, reason: Reason, share: number, now: number, pauseUntil: number): Admission {
  if (pauseUntil > now) return admission("refuse", state, reason, pauseUntil);
  return { ...admission("draw", state, reason), share, retryHint: state === "open" ? MAX_RETRY_HINT : SOON };
}

export const ramp = (length: number, until: number): Admission =>
  ({ ...admission("draw", "closed", "ramp", until), ramp: length, retryHint: Math.min(Math.max(1, div(length, 10)), MAX_RETRY_HINT) });

/** `askAfter` is infinite while a request for a probe is out. */
export function fleetProbe(now: number, fleet: View, askAfter: number): Admission {
  const next = Math.max(now + fleet.probe_in_ms, askAfter);
  if (next <= now) return admission("ask", "half_open", "half_open");
  return admission("refuse", "half_open", "half_open", next === Infinity ? 0 : next);
}

export function localAdmission(now: number, local: Circuit, probes: number): Admission {
  const { state, throttle } = local;
  const reason = state === "open" ? "local_open" : "half_open";
  if (throttle.share > 0) {
    const decided = throttled(state, reason, throttle.share, now, throttle.pauseUntil);
    return decided.action === "draw" && throttle.silentAt > now ? { ...decided, until: throttle.silentAt } : decided;
  }
  if (state === "open") return admission("refuse", state, reason, local.endsAt);
  if (state === "closed") return local.ramp > 0 ? ramp(local.ramp, local.since + local.ramp) : admission("admit", state);
  const wait = local.probeIn(now, probes);
  return wait > 0 ? admission("refuse", state, reason, now + wait) : admission("probe", state, reason);
}
