import { Client, offline } from "./client.js";
import { CLOSED_VIEW, type State } from "./core/view.js";
import { checkName } from "./names.js";
import { Registry } from "./registry.js";
import { nothing } from "./time.js";

/**
 * A client with no service, whose breakers a test can force open or closed. Left alone, a breaker
 * runs its policy on its local circuit. It logs nothing, and the `BREAKERD_` variables have no effect on it.
 */
export class TestClient extends Client {
  readonly #registry: Registry;
  #version = 0;

  constructor() {
    const options = { logger: { info: nothing, warn: nothing } };
    const registry = new Registry();
    offline.set(options, registry);
    super(options);
    this.#registry = registry;
  }

  /** Makes the named breaker refuse every call, whether or not it exists yet. */
  forceOpen(name: string): void {
    this.#push(name, "open", true);
  }

  /** Makes the named breaker admit calls however many fail. */
  forceClosed(name: string): void {
    this.#push(name, "closed", true);
  }

  /** Ends any forcing, and leaves the named breaker closed and empty. */
  reset(name: string): void {
    this.forceClosed(name);
    this.#push(name, "closed", false);
  }

  #push(name: string, state: State, forced: boolean): void {
    checkName(name, "name");
    this.#registry.onView({ ...CLOSED_VIEW, name, version: ++this.#version, state, forced, forever: forced });
  }
}
