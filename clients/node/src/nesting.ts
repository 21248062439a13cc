// An inner call on the same breaker is part of the call that it runs in, if that was admitted while calls were scarce.
// Refusing it would make every probe prove nothing, and the circuit would never close.

import { AsyncLocalStorage } from "node:async_hooks";

const enclosing = new AsyncLocalStorage<Enclosure>();
let open = 0;

export class Enclosure {
  private readonly outer: Enclosure | undefined = Enclosure.innermost();
  private over = false;

  constructor(private readonly gate: object) {
    open++;
  }

  /** Skips those that are over, or a call that schedules the next would build a chain without end. */
  private static innermost(): Enclosure | undefined {
    let e = enclosing.getStore();
    while (e?.over) e = e.outer;
    return e;
  }

  static surrounds(gate: object): boolean {
    for (let e = open > 0 ? Enclosure.innermost() : undefined; e; e = e.outer) {
      if (e.gate === gate && !e.over) return true;
    }
    return false;
  }

  run<T>(work: () => T): T {
    return enclosing.run(this, work);
  }

  end(): void {
    this.over = true;
    // Before Node 24 the storage slows every promise in the process, so it is on only while it is needed.
    if (--open === 0) enclosing.disable();
  }
}
