// A client's connection to the service. It follows one replica's stream, moves to the
// next when that fails, and carries reports and requests for probes.

import { LEVEL, type LinkState, type Permit } from "./core/core.js";
import { isObject } from "./core/policy.js";
import { readView, type View } from "./core/view.js";
import { asError, readEvents, StatusError, Transport } from "./http.js";
import type { Log } from "./log.js";
import { newId } from "./names.js";
import type { Config } from "./options.js";
import { readPermit, readReceipt, readSnapshot, type Receipt, type Report, type Snapshot, wholeNumber, writeEntries } from "./protocol.js";
import { after, atMost, type Cancel, elapsed, nothing, now } from "./time.js";

/** The longest that a call waits on the service: for a snapshot, or for a probe's lease and result together. */
export const LONGEST_WAIT = 250;
/** A silent stream is replaced in time for another replica to answer before the client counts as cut off. */
const SILENCE_LIMIT = 2500;
const CUT_OFF_AFTER = 5000;
const LONGEST_BACKOFF = 1500;
const ATTEMPT_TIMEOUT = 2000;
/** Leaves time for one attempt on a frozen replica and one on the next. */
const RESEND_FOR = ATTEMPT_TIMEOUT + 500;
const RESEND_PAUSE = 100;
/** The client notes this often that the process is running. A much longer gap means that it was frozen. */
const AWAKE_EVERY = 1000;
const FROZEN_AFTER = AWAKE_EVERY + SILENCE_LIMIT;

const SILENT = "the service has sent no heartbeat";

export interface Listener {
  onSnapshot(snapshot: Snapshot, newStream: boolean): void;
  onView(view: View): void;
  onState(): void;
}

export class Link {
  state: LinkState = "starting";
  /** The replica that was last heard from, and why the link is down, once that is known. */
  server: string | undefined;
  error: Error | undefined;
  /** Set once nothing more can be sent. */
  closed: boolean;

  private readonly id = newId();
  private readonly transport: Transport;
  private readonly servers: string[];
  private readonly instance: string;
  private readonly query: string;
  /** Each server's protocol level, once it has answered. */
  private readonly levels = new Map<string, number>();
  /** Picks the server in use. Everything goes to that one until it fails. */
  private turn = 0;
  /** The number of the open stream if its replica tracks who is connected, and otherwise 0. */
  private stream = 0;
  /** The number of the stream that brought the latest snapshot. */
  private snapshotOf = 0;
  /** The store's time less the client's; 0 until it is known. */
  private storeAhead = 0;
  /** Why the last stream ended, until a new one delivers. */
  private streamError: Error | undefined;
  /** Ends the present attempt at a stream, or the pause after it. */
  private interrupt: Cancel = nothing;
  private cancelCutOff: Cancel = nothing;

  /** Calls wait on this for a snapshot, at the start and after a freeze. */
  private hold: { over: Promise<void>; end: () => void } | undefined;
  private awakeAt = elapsed();
  private awakeByWall = Date.now();
  private awakeTimer: NodeJS.Timeout | undefined;

  constructor(config: Config, private readonly log: Log, private readonly listener: Listener) {
    this.transport = new Transport(config);
    this.servers = config.servers;
    this.instance = config.instance;
    this.query = config.match.length > 0 ? `?${config.match.map((pattern) => `match=${encodeURIComponent(pattern)}`).join("&")}` : "";
    this.closed = config.servers.length === 0;
    if (this.closed) {
      this.state = "cut_off";
      return;
    }
    this.holdCalls();
    this.expectHeartbeat();
    this.awakeTimer = setInterval(() => void this.waitForView(elapsed(), true), AWAKE_EVERY).unref();
    void this.follow();
  }

  /**
   * Returns what a call must wait for, if the client is starting or has been frozen, as a serverless function is between requests.
   * The monotonic clock stands still while a machine is suspended, so a call after a pause has the wall clock read too.
   */
  waitForView(time: number, afterPause: boolean): Promise<void> | undefined {
    if ((afterPause || time - this.awakeAt > FROZEN_AFTER) && !this.closed) {
      const frozen = Math.max(time - this.awakeAt, Date.now() - this.awakeByWall) > FROZEN_AFTER;
      [this.awakeAt, this.awakeByWall] = [time, Date.now()];
      if (frozen) this.restart();
    }
    return this.hold?.over;
  }

  /** Marks the link as down until the next heartbeat. */
  cutOff(cause: Error): void {
    if (this.closed) return;
    if (!this.error) this.log.write("warn", `cut off from the service, so local circuits take over: ${cause.message}`);
    this.error = cause;
    this.setState("cut_off");
  }

  close(): void {
    this.closed = true;
    this.error = new Error("breakerd: the client is closed");
    clearInterval(this.awakeTimer);
    this.cancelCutOff();
    this.interrupt();
    this.transport.hangUp();
    this.setState("cut_off");
    this.hold?.end();
  }

  private setState(state: LinkState): void {
    if (state === this.state) return;
    this.state = state;
    this.listener.onState();
  }

  private holdCalls(): void {
    if (this.hold) return;
    let end: () => void = nothing;
    const answered = new Promise<void>((resolve) => (end = resolve));
    // The time runs from the event loop's next turn, since an application may go on loading for longer than that.
    const over = new Promise((resolve) => setImmediate(resolve)).then(() => atMost(LONGEST_WAIT, answered)).then(() => {
      this.hold = undefined;
      if (this.state === "starting") this.setState("cut_off");
    });
    this.hold = { over, end };
  }

  /** Drops the stream, whose unread events are old, and opens another at once. A freeze is routine, so it is not logged. */
  private restart(): void {
    this.storeAhead = 0;
    this.interrupt();
    this.transport.hangUp(); // whatever lies between may have forgotten the connections
    this.holdCalls();
    this.expectHeartbeat();
    if (this.state === "connected") this.setState("cut_off");
  }

  private expectHeartbeat(): void {
    this.cancelCutOff();
    this.cancelCutOff = after(CUT_OFF_AFTER, () => { this.cutOff(this.streamError ?? new Error(SILENT)); });
  }

  private pick(): { url: string; moveOn: () => void } {
    const { turn } = this;
    // Another request may have moved on already.
    return { url: this.servers[turn % this.servers.length] ?? "", moveOn: () => (this.turn = Math.max(this.turn, turn + 1)) };
  }

  private async follow(): Promise<void> {
    for (let failures = 1, number = 1; !this.closed; failures++, number++) {
      const { url, moveOn } = this.pick();
      const error = await this.read(url, number, () => {
        failures = 0;
        this.heardFrom(url);
      });
      this.stream = 0;
      if (!error) continue;
      moveOn();
      this.streamError = error;
      if (failures % this.servers.length === 0) await this.backOff(failures / this.servers.length, error);
    }
  }

  private heardFrom(url: string): void {
    if (this.error) this.log.write("info", `rejoined the service at ${url}`);
    this.server = url;
    this.error = this.streamError = undefined;
    this.expectHeartbeat();
    this.setState("connected");
    this.hold?.end();
  }

  /** Pauses after a round in which every replica failed. Jitter spreads out a fleet whose streams all ended together. */
  private backOff(rounds: number, cause: Error): Promise<void> {
    if (this.state !== "connected") this.cutOff(cause);
    this.hold?.end();
    const longest = Math.min(200 << Math.min(rounds, 4), LONGEST_BACKOFF);
    return atMost(longest * (0.25 + 0.75 * Math.random()), new Promise<void>((resolve) => (this.interrupt = resolve)));
  }

  /** Follows one replica, calling `alive` at each sign of the store. It returns why that failed, or nothing if it was interrupted. */
  private async read(url: string, number: number, alive: () => void): Promise<Error | undefined> {
    const attempt = new AbortController();
    this.interrupt = () => { attempt.abort("interrupted"); };
    let cancelWatchdog: Cancel = nothing;
    const expectWithin = (ms: number) => {
      cancelWatchdog();
      cancelWatchdog = after(ms, () => { attempt.abort(new Error(SILENT)); });
    };
    try {
      expectWithin(SILENCE_LIMIT);
      const response = await this.transport.send(`${url}/v1/watch${this.query}`, { "breakerd-stream": `${this.id}.${number}` }, attempt.signal);
      expectWithin(2 * SILENCE_LIMIT); // the first snapshot can be megabytes long
      await readEvents(response, (event, data) => {
        if (attempt.signal.aborted || !["snapshot", "view", "heartbeat"].includes(event)) return;
        const json: unknown = JSON.parse(data);
        if (!isObject(json)) return;
        if (event === "view") {
          this.listener.onView(readView(json));
          return;
        }
        expectWithin(SILENCE_LIMIT);
        if (event === "snapshot" && !this.takeSnapshot(readSnapshot(json), url, number)) return;
        this.syncClock(wholeNumber(json.now_ms));
        alive();
      });
      throw new Error("the service ended the stream");
    } catch (error) {
      if (attempt.signal.reason === "interrupted") return undefined;
      return asError(attempt.signal.aborted ? attempt.signal.reason : error);
    } finally {
      cancelWatchdog();
    }
  }

  /** Returns false for a store that takes no writes. Its overrides hold, but nothing counts there. */
  private takeSnapshot(snapshot: Snapshot, url: string, number: number): boolean {
    if (snapshot.readOnly) {
      this.listener.onSnapshot(snapshot, false);
      this.cutOff(new Error("the service's store takes no writes"));
      this.hold?.end();
      return false;
    }
    this.levels.set(url, snapshot.level);
    this.stream = snapshot.level >= LEVEL ? number : 0;
    // Connected first, or a half-open breaker would hand over to its local circuit.
    this.state = "connected";
    this.listener.onSnapshot(snapshot, this.snapshotOf !== number);
    this.snapshotOf = number;
    return true;
  }

  private syncClock(storeNow: number): void {
    if (storeNow > 0) this.storeAhead = storeNow - now();
  }

  /** Sends a report until it is taken or too old, and says when the last attempt began. */
  async report({ sequence, since, entries, leaving }: Report): Promise<{ receipt: Receipt; sentAt: number }> {
    const began = now();
    const head = { instance: this.instance, client: this.id, sequence, at_ms: this.storeAhead === 0 ? undefined : since + this.storeAhead };
    const post = async (url: string, level: number) => {
      const breakers = writeEntries(entries, level);
      const news = level >= LEVEL ? { stream: this.stream, leaving } : {};
      if (breakers.length === 0 && !news.leaving) return readReceipt({});
      const receipt = readReceipt(await this.post(`${url}/v1/reports`, { ...head, ...news, breakers }, ATTEMPT_TIMEOUT));
      this.levels.set(url, receipt.level);
      this.syncClock(receipt.now);
      return receipt;
    };
    for (let attempt = 1; ; attempt++) {
      const { url, moveOn } = this.pick();
      const [sentAt, level] = [now(), this.levels.get(url) ?? 0];
      try {
        const receipt = await post(url, level).catch((error: unknown) => {
          // One address may lead to replicas of two releases. The older refuses the report whole, so nothing counts twice.
          if (level >= LEVEL && error instanceof StatusError && error.status === 400) return post(url, 1);
          throw error;
        });
        return { receipt, sentAt };
      } catch (error) {
        moveOn();
        if (this.closed || (error instanceof StatusError && error.status < 500) || now() - began > RESEND_FOR) throw error;
        // Pause only once every replica has had its turn.
        if (attempt % this.servers.length === 0) await atMost((attempt / this.servers.length) * RESEND_PAUSE);
      }
    }
  }

  /** Requests a probe of each replica in turn, until one answers or the time is up. */
  async ask(name: string, lease: string): Promise<Permit> {
    const deadline = now() + LONGEST_WAIT;
    for (let left = this.servers.length - 1; ; left--) {
      const { url, moveOn } = this.pick();
      try {
        return readPermit(await this.post(`${url}/v1/breakers/${name}/permits`, { instance: this.instance, lease }, deadline - now()));
      } catch (error) {
        moveOn();
        if (left <= 0 || now() >= deadline) throw error;
      }
    }
  }

  private async post(url: string, body: object, timeout: number): Promise<Record<string, unknown>> {
    if (this.closed) throw new Error("the client is closed");
    const attempt = new AbortController();
    const cancel = after(timeout, () => { attempt.abort(); });
    try {
      return await this.transport.post(url, body, attempt.signal);
    } catch (error) {
      throw attempt.signal.aborted ? new Error(`${new URL(url).origin} did not answer in time`) : error;
    } finally {
      cancel();
    }
  }
}
