// Holds a client's breakers, and what the stream says of every name, used here or not.

import type { Breaker } from "./breaker.js";
import type { Heard } from "./fleet-circuit.js";
import type { Gate } from "./gate.js";
import type { Listener } from "./link.js";
import { matches } from "./names.js";
import type { Snapshot, View } from "./protocol.js";
import { type Clock, MINUTE } from "./time.js";

/** How long the client keeps a breaker that is unused and that the application does not hold. */
const IDLE_AFTER = 5 * MINUTE;
/** Bounds the breakers that are kept for the sake of their options. The first names are the ones set up at start. */
const MAX_CONFIGURED = 1000;

export class Registry implements Listener {
  // A breaker is held strongly while it is in use, and afterwards for as long as the application holds it.
  // So a handle is never invalid, nor duplicated.
  private readonly gates = new Map<string, WeakRef<Gate>>();
  private readonly inUse = new Set<Gate>();
  private readonly configured: Gate[] = [];
  private readonly handles = new WeakMap<Gate, Breaker>();

  private views = new Map<string, { view: View; at: number }>();
  private snapshot: Omit<Snapshot, "views"> | undefined;
  private snapshotAt = -Infinity;

  constructor(private readonly clock: Clock) {}

  find(name: string): { gate: Gate; breaker: Breaker } | undefined {
    const gate = this.gates.get(name)?.deref();
    const breaker = gate && this.handles.get(gate);
    return breaker && { gate, breaker };
  }

  add(gate: Gate, breaker: Breaker, hasOptions: boolean): void {
    this.gates.set(gate.name, new WeakRef(gate));
    this.handles.set(gate, breaker);
    this.inUse.add(gate);
    if (hasOptions && this.configured.length < MAX_CONFIGURED) this.configured.push(gate);
  }

  all(): Gate[] {
    return [...this.gates.values()].flatMap((gate) => gate.deref() ?? []);
  }

  /** Lets go of the breakers that have been idle and have no listener, and forgets those that were collected. */
  letGo(now: number): void {
    for (const [name, held] of this.gates) {
      const gate = held.deref();
      if (!gate) this.gates.delete(name);
      else if (!gate.ledger.isIdle(now, Math.max(IDLE_AFTER, gate.policy.circuit.window_ms)) || this.handles.get(gate)?.eventNames().length) this.inUse.add(gate);
      else this.inUse.delete(gate);
    }
  }

  heardOf(name: string): Heard {
    const { view, at = this.snapshotAt } = this.views.get(name) ?? {};
    const { standing = [], configured = [] } = this.snapshot ?? {};
    return {
      view, viewAt: at, standing: standing.filter(({ match }) => matches(match, name)), standingAt: this.snapshotAt,
      configured: configured.some((pattern) => matches(pattern, name)),
    };
  }

  onSnapshot({ views, ...snapshot }: Snapshot, newStream: boolean): void {
    const [rejoin, at] = [newStream || snapshot.identity !== this.snapshot?.identity, this.clock.now()];
    [this.snapshot, this.snapshotAt] = [snapshot, at];
    this.views = new Map(views.map((view) => [view.name, { view, at }]));
    for (const gate of this.all()) gate.onSnapshot(this.heardOf(gate.name), rejoin);
  }

  onView(view: View): void {
    // The breaker judges the version for itself, since a receipt may have told it that the store went backwards.
    this.gates.get(view.name)?.deref()?.onView(view);
    if (view.version <= (this.views.get(view.name)?.view.version ?? 0) && !view.unreadable) return;
    if (view.plain) this.views.delete(view.name);
    else this.views.set(view.name, { view, at: this.clock.now() });
  }

  onState(): void {
    for (const gate of this.all()) gate.onState();
  }
}
