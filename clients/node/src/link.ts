// A client's connection to the service. It follows one replica's stream, moves to the next when that fails, and carries reports.

import { randomBytes } from "node:crypto";

import { isObject } from "./check.js";
import { asError, readEvents, StatusError, Transport } from "./http.js";
import type { Log } from "./log.js";
import type { Config } from "./options.js";
import { type Json, readReceipt, readSnapshot, readView, type Receipt, type Snapshot, type View } from "./protocol.js";
import { after, afterWaiting, atMost, type Cancel, every, nothing, now } from "./time.js";

/** The longest that a call waits on the service: for a snapshot, a first view and a permit together. */
export const LONGEST_WAIT = 250;
/** A silent stream is replaced in time for another replica to answer before the client counts as disconnected. */
const SILENCE_LIMIT = 2500;
const DISCONNECTED_AFTER = 5000;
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
  /** The link has connected or disconnected, or calls need no longer wait for it. */
  onState(): void;
}

export class Link {
  connected = false;
  /** Calls wait for a snapshot, at the start and after a freeze. This is when the latest such wait began to count. */
  holding = false;
  heldAt = 0;
  /** The replica that was last heard from, and why the link is down, once that is known. */
  server: string | undefined;
  error: Error | undefined;
  /** Set once nothing more can be sent. */
  closed: boolean;

  private readonly id = randomBytes(8).toString("hex");
  private readonly transport: Transport;
  private readonly servers: string[];
  private readonly instance: string;
  private readonly query: string;
  private sequence = 0;
  /** Picks the server in use. Everything goes to that one until it fails. */
  private turn = 0;
  /** The number of the open stream, or 0. */
  private stream = 0;
  /** The store's time less the client's; 0 until it is known. */
  private storeAhead = 0;
  /** Why the last stream ended, until a new one delivers. */
  private streamError: Error | undefined;
  /** Ends the present attempt at a stream, or the pause after it. */
  private interrupt: Cancel = nothing;
  private cancelDisconnect: Cancel = nothing;

  private hold = Promise.resolve();
  private endHold: Cancel = nothing;
  private awakeAt = now();
  private awakeByWall = Date.now();
  private readonly stopAwakeChecks: Cancel = nothing;

  constructor(config: Config, private readonly log: Log, private readonly listener: Listener) {
    this.transport = new Transport(config);
    this.servers = config.servers;
    this.instance = config.instance;
    this.query = config.match.length > 0 ? `?${config.match.map((pattern) => `match=${encodeURIComponent(pattern)}`).join("&")}` : "";
    this.closed = config.servers.length === 0;
    if (this.closed) return;
    this.holdCalls();
    this.expectHeartbeat();
    this.stopAwakeChecks = every(AWAKE_EVERY, () => { this.checkAwake(now(), true); });
    void this.follow();
  }

  /**
   * Opens a new stream if the process has been frozen, as a serverless function is between requests. The monotonic
   * clock stands still while a machine is suspended, so a call after a pause has the wall clock read too.
   */
  checkAwake(time: number, afterPause: boolean): void {
    if (this.closed || (!afterPause && time - this.awakeAt <= FROZEN_AFTER)) return;
    const frozen = Math.max(time - this.awakeAt, Date.now() - this.awakeByWall) > FROZEN_AFTER;
    [this.awakeAt, this.awakeByWall] = [time, Date.now()];
    if (frozen) this.restart();
  }

  /** Resolves once a snapshot is no longer awaited. */
  ready(): Promise<void> {
    this.checkAwake(now(), true);
    return this.hold;
  }

  close(): void {
    this.closed = true;
    this.error = new Error("breakerd: the client is closed");
    this.stopAwakeChecks();
    this.cancelDisconnect();
    this.interrupt();
    this.transport.hangUp();
    this.setConnected(false);
  }

  /** Marks the link as down until the next heartbeat. */
  private disconnect(cause: Error): void {
    if (this.closed) return;
    if (!this.error) this.log.write("warn", `disconnected from the service, so local circuits take over: ${cause.message}`);
    this.error = cause;
    this.setConnected(false);
  }

  private setConnected(connected: boolean): void {
    if (connected === this.connected && !this.holding) return;
    [this.connected, this.holding] = [connected, false];
    this.endHold();
    this.listener.onState();
  }

  private holdCalls(): void {
    if (this.holding) return;
    this.holding = true;
    const cancels = [after(0, () => (this.heldAt = now())), afterWaiting(LONGEST_WAIT, () => { this.setConnected(false); })];
    this.hold = new Promise((resolve) => (this.endHold = () => {
      for (const cancel of cancels) cancel();
      resolve();
    }));
  }

  /** Drops the stream, whose unread events are old, and opens another at once. A freeze is routine, so it is not logged. */
  private restart(): void {
    this.storeAhead = 0;
    this.interrupt();
    this.transport.hangUp(); // whatever lies between may have forgotten the connections
    this.holdCalls();
    this.expectHeartbeat();
  }

  private expectHeartbeat(): void {
    this.cancelDisconnect();
    this.cancelDisconnect = after(DISCONNECTED_AFTER, () => { this.disconnect(this.streamError ?? new Error(SILENT)); });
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
    this.setConnected(true);
  }

  /** Pauses after a round in which every replica failed. Jitter spreads out a fleet whose streams all ended together. */
  private backOff(rounds: number, cause: Error): Promise<void> {
    if (!this.connected || this.holding) this.disconnect(cause);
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
        if (event === "snapshot" && !this.takeSnapshot(readSnapshot(json), number)) return;
        this.syncClock(json);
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
  private takeSnapshot(snapshot: Snapshot, number: number): boolean {
    const newStream = this.stream !== number;
    // Connected first, or a limited breaker would hand over to its local circuit for a moment.
    if (!snapshot.readOnly) [this.stream, this.connected] = [number, true];
    this.listener.onSnapshot(snapshot, newStream && !snapshot.readOnly);
    if (snapshot.readOnly) this.disconnect(new Error("the service's store takes no writes"));
    return !snapshot.readOnly;
  }

  private syncClock({ now_ms: storeNow }: Json): void {
    if (typeof storeNow === "number" && storeNow > 0) this.storeAhead = storeNow - now();
  }

  /** Sends a report until it is taken or too old. `since` is the time of its oldest outcome. */
  async report(breakers: Json[], since: number, leaving: boolean): Promise<Receipt> {
    // The service has never heard of a client that has made no report.
    if (breakers.length === 0 && this.sequence === 0) return readReceipt({});
    const began = now();
    const at = this.storeAhead === 0 ? undefined : Math.round(since + this.storeAhead);
    const report = { instance: this.instance, client: this.id, sequence: ++this.sequence, at_ms: at, stream: this.stream, leaving: leaving || undefined, breakers };
    for (let attempt = 1; ; attempt++) {
      const { url, moveOn } = this.pick();
      try {
        const receipt = await this.post(`${url}/v1/reports`, report);
        this.syncClock(receipt);
        return readReceipt(receipt);
      } catch (error) {
        moveOn();
        if (this.closed || (error instanceof StatusError && error.status < 500) || now() - began > RESEND_FOR) throw error;
        // Pause only once every replica has had its turn.
        if (attempt % this.servers.length === 0) await atMost((attempt / this.servers.length) * RESEND_PAUSE);
      }
    }
  }

  private async post(url: string, body: object): Promise<Json> {
    if (this.closed) throw new Error("the client is closed");
    const attempt = new AbortController();
    const cancel = after(ATTEMPT_TIMEOUT, () => { attempt.abort(); });
    try {
      return await this.transport.post(url, body, attempt.signal);
    } catch (error) {
      throw attempt.signal.aborted ? new Error(`${new URL(url).origin} did not answer in time`) : error;
    } finally {
      cancel();
    }
  }
}
