import { EventEmitter } from "node:events";
import { isDeepStrictEqual } from "node:util";

import { Breaker, type Change } from "./breaker.js";
import { check, checkKeys } from "./check.js";
import { Gate, type Shared } from "./gate.js";
import { Link } from "./link.js";
import { Log } from "./log.js";
import { checkName, matches } from "./names.js";
import { type ClientOptions, readConfig } from "./options.js";
import { type BreakerOptions, readPolicy } from "./policy.js";
import { Registry } from "./registry.js";
import { AT_PACE, Reporter } from "./reporter.js";
import { awaited } from "./signals.js";
import type { TestFleet } from "./test-fleet.js";
import { atMost, type Cancel, every, MINUTE, nothing, systemClock } from "./time.js";

/** Bounds how long the last report is tried for. */
const CLOSE_TIMEOUT = 1000;
/** How often an idle client says which breakers it still holds. */
const RENEW_EVERY = 10 * MINUTE;
const EVENTS = { open: "open", half_open: "halfOpen", closed: "close" };

/** The state of a client's link to the service. */
export interface Status {
  /** False while the client is disconnected, and before it first connects. Breakers then run on their local circuits. */
  connected: boolean;
  /** The replica that the client last heard from. */
  server: string | undefined;
  /** Why it is not connected; or, while it is, why the latest report was not counted. */
  error: Error | undefined;
}

/** @internal The test kit's way in: it stands behind the client with certain options, or behind all that are yet to be made. */
export const standIns = { byOptions: new WeakMap<ClientOptions, TestFleet>(), everywhere: undefined as TestFleet | undefined, tooLate: false };

const NO_POLICY = readPolicy("", {});
const SILENT = { info: nothing, warn: nothing };

const reporters = new Set<Reporter>();

/** Keeps a script that just ends from losing its last outcomes. */
function flushBeforeExit(): void {
  for (const reporter of reporters) {
    if (reporter.hasNews) void awaited(atMost(CLOSE_TIMEOUT, reporter.flush()));
  }
}

/**
 * Connects a process to the fleet, in the background. Make one, and share it. The constructor
 * throws only for bad options: the service need not be up, now or ever. It does not keep the process alive.
 */
export class Client extends EventEmitter<{ change: [Change] }> {
  readonly #shared: Shared;
  readonly #registry: Registry;
  readonly #match: readonly string[];
  readonly #timers: Cancel[];
  #closing: Promise<void> | undefined;

  constructor(options: ClientOptions = {}) {
    super();
    const standIn = standIns.byOptions.get(options) ?? standIns.everywhere;
    const config = readConfig(options, standIn !== undefined);
    const clock = standIn?.clock ?? systemClock;
    const registry = new Registry(clock);
    const log = new Log(options.logger ?? (standIn && SILENT));
    const link = new Link(config, log, registry);
    const reporter = new Reporter(link, log);
    this.#shared = { link, reporter, log, clock, disabled: config.disabled, closing: false, wholeLimit: standIn?.wholeLimit };
    this.#registry = registry;
    this.#match = config.match;
    this.#timers = standIn ? [] : [
      every(MINUTE, () => { registry.letGo(clock.now()); }),
      every(RENEW_EVERY, () => { for (const gate of registry.all()) gate.ledger.report(AT_PACE); }),
    ];
    standIn?.attach(registry);
    standIns.tooLate ||= !standIn;
    if (config.disabled) log.write("warn", "disabled by BREAKERD_DISABLED; every call passes through");
    if (!link.closed && reporters.add(reporter).size === 1) process.on("beforeExit", flushBeforeExit);
  }

  /**
   * Returns the breaker with this name, creating it on first use. Later calls may omit the options or repeat them;
   * different ones are an error. A name is 1 to 200 letters, digits and `. _ : -`, and starts with a letter or a digit.
   */
  breaker(name: string, options?: BreakerOptions): Breaker {
    const found = this.#registry.find(name);
    if (found && options === undefined) return found.breaker;
    checkName(name, "name");
    // No trip or override of such a name would ever arrive.
    check(this.#match.length === 0 || this.#match.some((pattern) => matches(pattern, name)), `breaker ${name} fits no pattern of the client's match option`);
    const code = options === undefined ? NO_POLICY : readPolicy(name, options);
    const classify = options?.classify;
    if (found) {
      check([NO_POLICY, found.gate.code].some((same) => isDeepStrictEqual(code, same)), `breaker ${name} already exists with another policy`);
      // An arrow function is a new one each time that its line runs, so they are compared by their text.
      check(!classify || String(classify) === String(found.gate.classify), `breaker ${name} already exists with another classifier`);
      return found.breaker;
    }
    const gate = new Gate(name, code, classify, this.#shared, this.#registry.heardOf(name));
    const breaker = new Breaker(gate);
    gate.onChange = (from, local) => { this.#announce(breaker, { name, from, to: gate.state, local }, gate.policy.shadow); };
    this.#registry.add(gate, breaker, options !== undefined);
    return breaker;
  }

  #announce(breaker: Breaker, change: Change, shadow: boolean): void {
    const { log } = this.#shared;
    const { name, from, to, local } = Object.freeze(change);
    log.emit(breaker, EVENTS[to], change);
    log.emit(this, "change", change);
    log.write(to === "closed" ? "info" : "warn", `${name} is ${to}, and was ${from}${local ? " (local circuit)" : ""}${shadow ? " (shadow mode)" : ""}`);
  }

  get status(): Status {
    const { link, reporter } = this.#shared;
    return { connected: link.connected, server: link.server, error: link.connected ? reporter.trouble : link.error };
  }

  /**
   * Waits until the service has the outcomes of the calls that have ended. Call it before the process may be
   * frozen, as at the end of a serverless function's handler. It rejects if the latest report was not counted.
   */
  async flush(options: { signal?: AbortSignal | undefined } = {}): Promise<void> {
    const { link, reporter } = this.#shared;
    checkKeys(options, ["signal"], "flush");
    if (this.#closing) throw new Error("breakerd: the client is closed");
    if (link.closed) return;
    await awaited(reporter.flush(), options.signal);
    if (reporter.trouble) throw reporter.trouble;
  }

  /** Sends what is pending, for a second at most, and disconnects. It never rejects. Waiting calls are decided at once, and breakers go on with their local circuits. */
  close(): Promise<void> {
    const { link, reporter } = this.#shared;
    for (const stop of this.#timers) stop();
    this.#shared.closing = true;
    this.#registry.onState();
    if (reporters.delete(reporter) && reporters.size === 0) process.off("beforeExit", flushBeforeExit);
    // The stream stays open until the last report is in, or the service would take this process to have left before it.
    const sent = () => (link.closed ? Promise.resolve() : awaited(atMost(CLOSE_TIMEOUT, reporter.flush(true))));
    return (this.#closing ??= sent().then(() => { link.close(); }));
  }
}
