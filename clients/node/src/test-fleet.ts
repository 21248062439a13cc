// What takes the service's place in the test kit.

import { checkName } from "./names.js";
import type { OwnSupply } from "./own-permits.js";
import { CLOSED_VIEW, type State, type View } from "./protocol.js";
import type { Rate } from "./rate.js";
import type { Registry } from "./registry.js";
import { type Cancel, type Clock, LONGEST_TIMER, SECOND } from "./time.js";

/** Follows the global `Date` and `setTimeout`, whichever of them a test has replaced, and never goes backwards. */
class TestClock implements Clock {
  readonly movable = true;
  private time = 0;
  private date = Date.now();

  now(): number {
    const date = Date.now();
    this.time += Math.max(0, date - this.date);
    this.date = date;
    return this.time;
  }

  after(ms: number, action: () => void): Cancel {
    const wait = Math.min(Math.max(0, Math.ceil(ms)), LONGEST_TIMER);
    const at = this.now() + wait;
    let wanted = true;
    // It is never cleared, since the timers that made it may have been replaced by then. A fake one may be a bare number.
    const timer: Partial<NodeJS.Timeout> = setTimeout(() => {
      if (!wanted) return;
      this.time = Math.max(this.now(), at);
      action();
    }, wait);
    timer.unref?.();
    return () => (wanted = false);
  }
}

/** The process is the whole fleet, so it has the whole limit: no sliding period holds more. */
class WholeLimit implements OwnSupply {
  private readonly spent: { count: number; freeAt: number }[] = [];
  private left: number;

  constructor(private readonly limit: Rate) {
    this.left = limit.permits;
  }

  take(needed: number, now: number): boolean {
    if (this.nextAt(needed, now) > now) return false;
    this.left -= needed;
    this.spent.push({ count: needed, freeAt: now + this.limit.seconds * SECOND });
    return true;
  }

  nextAt(needed: number, now: number): number {
    while (this.spent[0] && this.spent[0].freeAt <= now) this.left += this.spent.shift()?.count ?? 0;
    let short = needed - this.left;
    return short <= 0 ? now : (this.spent.find(({ count }) => (short -= count) <= 0)?.freeAt ?? Infinity);
  }
}

/** Forces breakers by name, in each of the clients that it stands behind. */
export class TestFleet {
  /** @internal */
  readonly clock: Clock = new TestClock();
  /** @internal */
  readonly wholeLimit = (limit: Rate): OwnSupply => new WholeLimit(limit);
  private readonly registries: Registry[] = [];
  private readonly forced = new Map<string, View>();
  private version = 0;

  /** @internal */
  attach(registry: Registry): void {
    this.registries.push(registry);
    for (const view of this.forced.values()) registry.onView(view);
  }

  /** Makes the named breaker refuse every call, whether or not it exists yet. */
  forceOpen(name: string): void {
    this.push(name, "open", true);
  }

  /** Makes the named breaker admit calls however many fail. */
  forceClosed(name: string): void {
    this.push(name, "closed", true);
  }

  /** Ends any forcing, and leaves the breaker closed and empty, with its whole limit. With no name, it does so for all. */
  reset(name?: string): void {
    const all = () => [...this.forced.keys(), ...this.registries.flatMap((registry) => registry.all().map((gate) => gate.name))];
    for (const each of name === undefined ? new Set(all()) : [name]) {
      this.forceClosed(each);
      this.push(each, "closed", false);
    }
  }

  private push(name: string, state: State, forced: boolean): void {
    checkName(name, "name");
    const view = { ...CLOSED_VIEW, name, version: ++this.version, state, forced, forever: forced, plain: !forced };
    if (forced) this.forced.set(name, view);
    else this.forced.delete(name);
    for (const registry of this.registries) registry.onView(view);
  }
}
