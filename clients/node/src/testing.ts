import { Client, standIns } from "./client.js";
import { TestFleet } from "./test-fleet.js";

/**
 * A client with no service, whose breakers a test can force open or closed. Left alone, a breaker runs its policy on its
 * local circuit, and has its whole `rateLimit`. It follows fake timers and logs nothing, and the `BREAKERD_` variables have no effect on it.
 */
export class TestClient extends Client {
  readonly #fleet: TestFleet;

  constructor() {
    const [options, fleet] = [{}, new TestFleet()];
    standIns.byOptions.set(options, fleet);
    super(options);
    this.#fleet = fleet;
  }

  /** Makes the named breaker refuse every call, whether or not it exists yet. */
  forceOpen(name: string): void {
    this.#fleet.forceOpen(name);
  }

  /** Makes the named breaker admit calls however many fail. */
  forceClosed(name: string): void {
    this.#fleet.forceClosed(name);
  }

  /** Ends any forcing, and leaves the breaker closed and empty, with its whole limit. With no name, it does so for all. */
  reset(name?: string): void {
    this.#fleet.reset(name);
  }
}
