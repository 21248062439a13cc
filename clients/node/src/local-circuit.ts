import { type CircuitPolicy, FIXED_CIRCUIT, type State } from "./protocol.js";
import type { Running } from "./running.js";
import type { Ticket } from "./ticket.js";
import type { Outcome } from "./verdict.js";
import { Window } from "./window.js";

/** So many stuck calls, with no success since they began, open the circuit. */
const STUCK_CALLS = 12;

/**
 * A process's own circuit. It catches a sick instance, and stands in while the service is away.
 * It counts only the calls that it admitted in its present state, so when half-open it counts only the probe.
 */
export class LocalCircuit {
  state: State = "closed";
  /** Counts the changes of state. */
  epoch = 0;
  /** When the cooldown ends, while it is open. */
  until = Infinity;
  probing = false;
  /** While the fleet judges too, percentages sit halfway to 100, so that this catches a sick instance and not noise. */
  lenient = false;

  private window = new Window();
  private failureRun = 0;
  private failingSince = 0;
  private successes = 0;
  private stuckRun = 0;
  /** The latest success was of a stuck call, so such calls are slow, and not lost. */
  private stuckSucceed = false;
  private openedByStuck = false;
  /** The latest cooldown, before jitter. */
  private cooldown = 0;
  /** The end of the longest wait that the dependency has asked for. */
  private retryAt = 0;

  constructor(public policy: CircuitPolicy, private readonly running: Running) {}

  /** The only method that changes the state. */
  move(to: State, until = Infinity): void {
    [this.state, this.until, this.probing] = [to, until, false];
    this.epoch++;
    if (to !== "closed") return;
    this.window = new Window();
    this.failureRun = this.stuckRun = this.cooldown = this.retryAt = 0;
    this.openedByStuck = false;
  }

  advance(now: number): void {
    if (now >= this.until) this.move("half_open");
  }

  admit(ticket: Ticket): void {
    ticket.localEpoch = this.epoch;
    ticket.successesBefore = this.successes;
    this.probing = this.state === "half_open";
  }

  record(ticket: Ticket, outcome: Outcome, slow: boolean, now: number): void {
    if (outcome === "success") {
      this.successes++;
      this.stuckRun = 0;
      this.stuckSucceed = ticket.stuck;
      if (ticket.stuck && this.openedByStuck) this.move("closed");
    }
    if (ticket.localEpoch !== this.epoch) return;
    if (outcome === "ignored") this.probing = false;
    else if (this.state === "closed") this.count(outcome === "failure", slow, now);
    else if (outcome === "failure" || slow) this.trip(now);
    else this.move("closed");
  }

  /** A probe that is stuck may never end, so it cannot be left to hold the circuit half-open. */
  noteStuck(ticket: Ticket, now: number): void {
    if (ticket.localEpoch !== this.epoch) return;
    if (ticket.successesBefore === this.successes) this.stuckRun++;
    if (this.state === "closed" && (this.stuckRun < STUCK_CALLS || this.stuckSucceed)) return;
    this.trip(now);
    this.openedByStuck = true;
  }

  /** Any failure's wait is obeyed, even that of a call which was in flight at the trip. */
  noteRetryAfter(wait: number, now: number): void {
    this.retryAt = Math.max(this.retryAt, now + Math.min(wait, this.policy.max_cooldown_ms));
    if (this.state === "open") this.until = Math.max(this.until, this.retryAt);
    else if (this.state === "half_open" && !this.probing) this.move("open", this.retryAt);
  }

  private count(failed: boolean, slow: boolean, now: number): void {
    const { window, policy } = this;
    window.add(now, policy.window_ms, failed, slow);
    this.failureRun = failed ? this.failureRun + 1 : 0;
    if (this.failureRun === 1) this.failingSince = now;
    if (
      this.reaches(window.failures, policy.failure_percent) || this.reaches(window.slow, policy.slow_percent) ||
      (policy.failure_count > 0 && window.failures >= policy.failure_count) || this.runIsLong(now)
    ) this.trip(now);
  }

  /** Nobody chose the fixed circuit's run, so it must also match the calls that may yet succeed: failures are often the first to end. */
  private runIsLong(now: number): boolean {
    const { policy, failureRun } = this;
    const needed = Math.max(policy.consecutive_failures, policy === FIXED_CIRCUIT ? this.running.hopeful : 0);
    return policy.consecutive_failures > 0 && failureRun >= needed && now - this.failingSince >= policy.consecutive_for_ms;
  }

  /** Calls still running count, or quick failures among slow healthy calls would look like an outage. */
  private reaches(part: number, percent: number): boolean {
    const { calls } = this.window;
    if (part === 0 || percent === 0 || calls < this.policy.min_calls) return false;
    return part * 100 >= (this.lenient ? Math.ceil((percent + 100) / 2) : percent) * (calls + this.running.hopeful);
  }

  private trip(now: number): void {
    const { cooldown_ms: shortest, max_cooldown_ms, backoff_percent, jitter_percent } = this.policy;
    const longest = Math.max(shortest, max_cooldown_ms);
    this.cooldown = Math.min(Math.max(shortest, (this.cooldown * backoff_percent) / 100), longest);
    const spread = (this.cooldown * jitter_percent) / 100;
    const [low, high] = [this.cooldown - spread, Math.min(this.cooldown + spread, longest)];
    this.move("open", Math.max(now + low + (high - low) * Math.random(), this.retryAt));
  }
}
