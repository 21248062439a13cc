// Holds a client's breakers, and what the stream says of every name, used here or not.

import type { Breaker } from "./breaker.js";
import { type Input, LEVEL } from "./core/core.js";
import { type Layer, MINUTE } from "./core/policy.js";
import type { Standing } from "./core/standing.js";
import { isPlain, type View } from "./core/view.js";
import type { Gate } from "./gate.js";
import type { Listener } from "./link.js";
import { filePolicy, matches } from "./names.js";
import type { Snapshot } from "./protocol.js";
import { now } from "./time.js";

/** How long the client keeps a breaker that is unused and that the application does not hold. */
const IDLE_AFTER = 5 * MINUTE;
/** Bounds the breakers that are kept for the sake of their options. The first names are the ones set up at start. */
const MAX_CONFIGURED = 1000;

export class Registry implements Listener {
  /** The service's protocol level. */
  level = LEVEL;

  // A breaker is held strongly while it is in use, and afterwards for as long as the application holds it.
  // So a handle is never invalid, nor duplicated.
  private readonly gates = new Map<string, WeakRef<Gate>>();
  private readonly inUse = new Set<Gate>();
  private readonly configured: Gate[] = [];
  private readonly handles = new WeakMap<Gate, Breaker>();

  private views = new Map<string, { view: View; at: number }>();
  private policies = new Map<string, Layer>();
  private standing: (Standing & { match: string })[] = [];
  private identity: unknown;

  find(name: string): { gate: Gate; breaker: Breaker } | undefined {
    const gate = this.gates.get(name)?.deref();
    const breaker = gate && this.handles.get(gate);
    return breaker && { gate, breaker };
  }

  add(gate: Gate, breaker: Breaker, hasOptions: boolean): void {
    this.gates.set(gate.name, new WeakRef(gate));
    this.handles.set(gate, breaker);
    this.keep(gate);
    if (hasOptions && this.configured.length < MAX_CONFIGURED) this.configured.push(gate);
  }

  keep(gate: Gate): void {
    this.inUse.add(gate);
  }

  /** Lets go of the breakers that have been idle and have no listener, and forgets those that were collected. */
  letGo(time: number): void {
    for (const gate of this.inUse) {
      if (gate.core.isIdle(time, IDLE_AFTER) && this.handles.get(gate)?.eventNames().length === 0) this.inUse.delete(gate);
    }
    for (const [name, gate] of this.gates) {
      if (!gate.deref()) this.gates.delete(name);
    }
  }

  updateAll(input?: Input): void {
    for (const gate of this.gates.values()) gate.deref()?.update(input);
  }

  /** What the stream has said of one name. */
  snapshotFor(name: string, rejoin: boolean): Input {
    const held = this.views.get(name);
    const standing = this.standing.filter(({ match }) => matches(match, name));
    return { type: "snapshot", view: held?.view, age: held ? now() - held.at : 0, file: filePolicy(this.policies, name), level: this.level, rejoin, standing };
  }

  onSnapshot({ identity, level, policies, views, standing }: Snapshot, newStream: boolean): void {
    const [rejoin, at] = [newStream || identity !== this.identity, now()];
    [this.identity, this.level, this.policies] = [identity, level, policies];
    this.standing = standing.map(({ match, state, startsIn, endsIn }) => ({ match, state, from: at + startsIn, until: endsIn && at + endsIn }));
    this.views = new Map(views.map((view) => [view.name, { view, at }]));
    for (const [name, gate] of this.gates) gate.deref()?.update(this.snapshotFor(name, rejoin));
  }

  onView(view: View): void {
    if (view.version <= (this.views.get(view.name)?.view.version ?? 0) && !view.unreadable) return;
    if (isPlain(view)) this.views.delete(view.name);
    else this.views.set(view.name, { view, at: now() });
    this.gates.get(view.name)?.deref()?.update({ type: "view", view, sentAt: 0 });
  }

  onState(): void {
    this.updateAll();
  }
}
