import { EventEmitter } from "node:events";
import { isDeepStrictEqual } from "node:util";

import { Breaker, type Change } from "./breaker.js";
import { LEVEL } from "./core/core.js";
import { isEmpty, MINUTE } from "./core/policy.js";
import { Gate, type Shared } from "./gate.js";
import { Link } from "./link.js";
import { Log } from "./log.js";
import { checkName, matches } from "./names.js";
import { type BreakerOptions, check, checkKeys, type ClientOptions, OFFLINE, readConfig, readPolicy } from "./options.js";
import { Registry } from "./registry.js";
import { Reporter } from "./reporter.js";
import { atMost, awaited, now } from "./time.js";

/** Bounds how long the last report is tried for. */
const CLOSE_TIMEOUT = 1000;
/** How often an idle client says which breakers it still holds. */
const RENEW_EVERY = 10 * MINUTE;
const EVENTS = { open: "open", half_open: "halfOpen", closed: "close" };

/** The state of a client's link to the service. */
export interface Status {
  /** False while the client is cut off, and before it first connects. Breakers then run on their local circuits. */
  connected: boolean;
  /** The replica that the client last heard from. */
  server: string | undefined;
  /** Why it is not connected; or, while it is, why the latest report was not counted or what the service lacks. */
  error: Error | undefined;
}

/** @internal The test kit's way in: it marks its options here, and is given the registry. */
export const offline = new WeakMap<ClientOptions, Registry>();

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
  readonly #timers: NodeJS.Timeout[];
  #wantsAdaptive = false;
  #closing: Promise<void> | undefined;

  constructor(options: ClientOptions = {}) {
    super();
    const config = offline.has(options) ? OFFLINE : readConfig(options);
    const registry = offline.get(options) ?? new Registry();
    const log = new Log(options.logger);
    const link = new Link(config, log, registry);
    const reporter = new Reporter(link, log);
    this.#shared = { link, reporter, log, disabled: config.disabled, keep: (gate) => { registry.keep(gate); } };
    this.#registry = registry;
    this.#match = config.match;
    this.#timers = [
      setInterval(() => { registry.letGo(now()); }, MINUTE).unref(),
      setInterval(() => { registry.updateAll({ type: "renew" }); }, RENEW_EVERY).unref(),
    ];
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
    const code = options === undefined ? {} : readPolicy(name, options);
    const classify = options?.classify;
    if (found) {
      check(isEmpty(code) || isDeepStrictEqual(code, found.gate.core.code), `breaker ${name} already exists with another policy`);
      // An arrow function is a new one each time that its line runs, so they are compared by their text.
      check(!classify || String(classify) === String(found.gate.classify), `breaker ${name} already exists with another classifier`);
      return found.breaker;
    }
    const gate = new Gate(name, code, classify, this.#shared, this.#registry.snapshotFor(name, false));
    const breaker = new Breaker(gate);
    gate.onChange = (from, { state: to, local, shadow }) => { this.#announce(breaker, { name, from, to, local }, shadow); };
    this.#registry.add(gate, breaker, options !== undefined);
    this.#wantsAdaptive ||= code.adaptive === 1;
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
    if (link.state !== "connected") return { connected: false, server: link.server, error: link.error };
    const lacking = this.#wantsAdaptive && this.#registry.level < LEVEL
      ? new Error("breakerd: the service is too old for adaptive mode; the fleet's circuit uses the window and the cooldown, and only the local circuit adapts")
      : undefined;
    return { connected: true, server: link.server, error: reporter.trouble ?? lacking };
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

  /** Sends what is pending, for a second at most, and disconnects. It never rejects. Breakers go on with their local circuits. */
  close(): Promise<void> {
    const { link, reporter } = this.#shared;
    this.#timers.forEach(clearInterval);
    if (reporters.delete(reporter) && reporters.size === 0) process.off("beforeExit", flushBeforeExit);
    // The stream stays open until the last report is in, or the service would take this process to have left before it.
    const sent = () => (link.closed ? Promise.resolve() : awaited(atMost(CLOSE_TIMEOUT, reporter.flush(true))));
    return (this.#closing ??= sent().then(() => { link.close(); }));
  }
}
