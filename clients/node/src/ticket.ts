import type { Deadline } from "./deadlines.js";
import type { CheckedDemand } from "./demand.js";
import type { Policy, Reason } from "./protocol.js";

export interface Refusal {
  reason: Reason;
  retryAfterMs: number;
}

/** An error is for a call that could never be admitted. */
export type Decision = "admitted" | Refusal | Error;

/** What a breaker notes about one call. */
export class Ticket {
  arrived = 0;
  /** It is inside an admitted call of the same breaker. */
  nested = false;
  /** Its draw for a ramp, and whether its cost has been added to the demand. Each happens once, however often it is decided. */
  draw: number | undefined;
  offered = false;

  began = 0;
  /** "running" lasts from admission to the verdict. A "hung" call has been counted as a failure, and goes on. */
  stage: "uncounted" | "running" | "hung" = "uncounted";
  /** Its place among the breaker's admitted calls. One that only shadow mode let through has none. */
  number = 0;
  holdsSlot = false;
  /** It was admitted while calls were scarce, so that others may depend on its outcome. */
  scarce = false;
  stuck = false;
  stuckAt: Deadline<Ticket> | undefined;
  /** The count of the fleet's changes when it was admitted. */
  fleetEpoch = -1;
  /** If the local circuit admitted it, the count of that circuit's changes and successes at the time. */
  localEpoch = -1;
  successesBefore = 0;

  /** `policy` is the one in force when the call begins. */
  constructor(readonly demand: CheckedDemand, public policy: Policy) {}
}
