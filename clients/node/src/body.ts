// Watches a response's body, which ends its call. The caller gets a copy of the response that behaves as the original would.

import type { Call } from "./call.js";
import { type Cancel, MINUTE, nothing, SECOND } from "./time.js";
import { SUCCESS } from "./verdict.js";

/** How often a body that goes on is looked at, and how often that of a call which others are waiting on. */
const REVIEW_EVERY = 5 * SECOND;
const REVIEW_SCARCE_EVERY = SECOND;
/** A body that has passed can add a failure for this long. Without a limit, a routine restart would fail every long-lived stream at once. */
const LATE_BREAK_FOR = 30 * SECOND;
/** Reading ahead gives a small body its verdict, and frees its slot, even if the caller looks only at the status. */
const READ_AHEAD = 64 * 1024;

type Controller = ReadableStreamDefaultController<Uint8Array> | ReadableByteStreamController;

/** Closes the connection of a response that was dropped unread, as fetch does for its own. */
const abandoned = new FinalizationRegistry((body: ReadableStream) => {
  if (!body.locked) body.cancel().catch(nothing);
});

export function watchBody(call: Call, response: Response): Response {
  const { body, status, headers } = response;
  // A Response cannot be made with a status past 599, and another library's body may be no web stream.
  if (!(body instanceof ReadableStream) || body.locked || status > 599) {
    call.conclude(SUCCESS);
    call.release();
    return response;
  }
  const type = isByteStream(body) ? "bytes" : undefined;
  const openEnded = headers.get("content-type")?.startsWith("text/event-stream") === true || (!headers.has("content-length") && call.timeout === 0);
  const source = new Body(call, body.getReader() as ReadableStreamDefaultReader<Uint8Array>, openEnded);
  const watched = new ReadableStream({ type: type as undefined, pull: (controller) => source.pull(controller), cancel: (reason) => source.cancel(reason) }, { highWaterMark: 0 });
  const copy = new Response(watched, { status, headers });
  abandoned.register(copy, watched);
  return disguise(copy, response);
}

function isByteStream(body: ReadableStream): boolean {
  try {
    body.getReader({ mode: "byob" }).releaseLock();
    return true;
  } catch {
    return false;
  }
}

/** Gives a copy the properties that the constructor of Response does not take, and the original's immutable headers. */
function disguise(copy: Response, { url, redirected, type, statusText, headers }: Response): Response {
  const clone = copy.clone.bind(copy);
  const properties = { url, redirected, type, statusText, headers, clone: () => disguise(clone(), copy) };
  for (const [name, value] of Object.entries(properties)) Object.defineProperty(copy, name, { value, configurable: true });
  return copy;
}

/**
 * The source of the copy's body. A stream may never end, and must not hold a probe or count as stuck,
 * so a body that goes on is reviewed on a timer, and is a success once it looks healthy.
 */
class Body {
  /** The parts that have been read ahead, and their size. */
  private parts: Uint8Array[] = [];
  private ahead = 0;
  private reading: Promise<void> | undefined;
  private broke: { error: unknown } | undefined;
  private over = false;
  private cancelled = false;

  /** The time spent on the dependency, without the caller's own between reads. */
  private waited: number;
  private progressed = false;
  /** Set by a success given before the end. */
  private passed = false;
  private cancelReview: Cancel = nothing;

  constructor(private readonly call: Call, private readonly reader: ReadableStreamDefaultReader<Uint8Array>, private readonly openEnded: boolean) {
    const { began, scarce, policy } = call.ticket;
    this.waited = this.now() - began;
    const limit = Math.min(call.timeout || Infinity, policy.stuck_after_ms || Infinity);
    if (call.isOpen) this.review(Math.min(scarce ? REVIEW_SCARCE_EVERY : REVIEW_EVERY, Math.max(1, (limit - this.waited) / 3)), true);
    reader.closed.catch((error: unknown) => { this.end({ error }); });
    this.readAhead();
  }

  private now(): number {
    return this.call.gate.shared.clock.now();
  }

  private readAhead(): void {
    if (this.over || this.reading || this.ahead >= READ_AHEAD) return;
    const since = this.now();
    this.reading = this.reader.read().then(({ done, value }) => {
      // A stream is silent whenever it has nothing to say, which does not make it slow.
      if (!this.openEnded) this.waited += this.now() - since;
      [this.reading, this.progressed] = [undefined, true];
      if (done) this.end();
      else this.ahead += (this.parts[this.parts.length] = value).length || 1;
      this.readAhead();
    }, (error: unknown) => { this.end({ error }); });
  }

  async pull(controller: Controller): Promise<void> {
    while (this.parts.length === 0 && !this.over) await this.reading;
    if (this.cancelled) return;
    if (this.broke) throw this.broke.error;
    // An abort ends a body that the caller has not finished, even if all of it has arrived.
    this.call.callerSignal?.throwIfAborted();
    const part = this.parts.shift();
    if (part) {
      this.ahead -= part.length || 1;
      controller.enqueue(part);
      this.readAhead();
    } else {
      controller.close();
      if ("byobRequest" in controller) controller.byobRequest?.respond(0);
    }
  }

  cancel(reason: unknown): Promise<void> {
    [this.cancelled, this.parts] = [true, []];
    this.end();
    return this.reader.cancel(reason);
  }

  /** The first parts come with the headers, so they show no progress. */
  private review(interval: number, first = false): void {
    this.cancelReview = this.call.gate.shared.clock.after(interval, () => {
      const { isOpen, timeout, ticket: { scarce, policy } } = this.call;
      if (!isOpen) return;
      const endsSoon = !scarce && timeout > 0 && timeout < MINUTE && timeout <= (policy.hang_after_ms || Infinity);
      this.passed = this.openEnded || !this.reading || (this.progressed && !first && !endsSoon);
      this.progressed = false;
      if (this.passed) this.call.conclude(SUCCESS, this.waited);
      else this.review(interval);
    });
  }

  private end(broke?: { error: unknown }): void {
    const { call } = this;
    if (this.over) return;
    [this.over, this.broke] = [true, broke];
    this.cancelReview();
    // Aborting is how a caller leaves a stream, and a deadline that passes while it is not reading is its own affair.
    const left = call.aborted && (this.openEnded || !this.reading);
    const verdict = broke && !left ? call.verdictOn(broke.error) : SUCCESS;
    if (!this.passed) call.conclude(verdict, verdict === SUCCESS ? this.waited : undefined);
    else if (verdict.outcome === "failure" && this.now() - call.ticket.began < LATE_BREAK_FOR) call.gate.failLate(call.ticket, verdict);
    call.release();
  }
}
