// Guards fetch. The verdict is about the whole exchange, so a body that breaks off is a failure.

import { Call } from "./call.js";
import { MINUTE, SECOND } from "./core/policy.js";
import type { Gate } from "./gate.js";
import { after, awaited, type Cancel, elapsed } from "./time.js";
import { asRetryAfter, causes, checkOutcome, IGNORED, type Outcome, SUCCESS } from "./verdict.js";

export interface FetchOptions {
  /** The function to wrap. By default, the global `fetch` as it is when the wrapper is made. */
  fetch?: typeof fetch;
  /** Replaces the rule that 429 and 5xx are failures and other statuses successes. It must leave the body alone. */
  classify?: (response: Response) => Outcome;
}

/** How often a body that goes on is looked at, and how often that of a call which others are waiting on. */
const REVIEW_EVERY = 5 * SECOND;
const REVIEW_TRIAL_EVERY = SECOND;
/** A body that has passed can add a failure for this long. Without a limit, a routine restart would fail every long-lived stream at once. */
const LATE_BREAK_FOR = 30 * SECOND;
/** Reading ahead gives a small body its verdict, and frees its slot, even if the caller looks only at the status. */
const READ_AHEAD = 64 * 1024;

const byStatus = ({ status }: Response): Outcome => (status === 429 || status >= 500 ? "failure" : "success");

export function guardFetch(gate: Gate, { fetch: own, classify = byStatus }: FetchOptions): typeof fetch {
  const send = own ?? fetch;
  return async (input, init) => {
    if (gate.shared.disabled) return send(input, init);
    const signal = (init?.signal === undefined && input instanceof Request ? input.signal : init?.signal) ?? undefined;
    signal?.throwIfAborted();
    const call = new Call(gate, signal);
    // Another library's fetch may not take the watched body.
    const upload = own ? { init, failed: false } : watchUpload(init);
    try {
      await call.admit();
      const response = await call.invoke((context) =>
        send(input, call.decision.timeout > 0 ? { ...upload.init, signal: context.signal } : upload.init));
      const verdict = call.safely(() => ({ outcome: checkOutcome(classify(response)) }));
      if (verdict.outcome !== "success") call.conclude({ ...verdict, kind: `http_${response.status}`, retryAfter: retryAfter(response.headers) });
      return watchBody(call, response);
    } catch (error) {
      if (call.isOpen) call.conclude(upload.failed || isMalformed(error) ? IGNORED : call.verdictOn(error));
      call.release();
      throw error;
    } finally {
      if (call.reported) await awaited(call.reported);
    }
  };
}

/** Whether fetch refused the request for what its caller put in it. Only what goes wrong later is "fetch failed". */
function isMalformed(error: unknown): boolean {
  const [first, cause] = causes(error);
  if (first?.name !== "TypeError") return false;
  return first.message !== "fetch failed" || /^(unknown scheme|bad port)$/.test(String(cause?.message)) ||
    /^UND_ERR_(INVALID_ARG|NOT_SUPPORTED|REQ_CONTENT_LENGTH_MISMATCH)$/.test(String(cause?.code));
}

/** Notes whether a streamed request body fails by itself. */
function watchUpload(init: RequestInit | undefined): { init: RequestInit | undefined; failed: boolean } {
  const upload = { init, failed: false };
  const body = init?.body;
  if (typeof body !== "object" || body === null || !(Symbol.asyncIterator in body)) return upload;
  async function* watched(source: AsyncIterable<Uint8Array>) {
    try {
      yield* source;
    } catch (error) {
      upload.failed = true;
      throw error;
    }
  }
  upload.init = { ...init, body: watched(body) };
  return upload;
}

function retryAfter(headers: Headers): number {
  const value = headers.get("retry-after") ?? "";
  if (/^\d+$/.test(value)) return asRetryAfter(Number(value) * SECOND);
  // By the server's own clock where it gives it.
  return asRetryAfter(Date.parse(value) - (Date.parse(headers.get("date") ?? "") || Date.now()));
}

/** Closes the connection of a response that was dropped unread, as fetch does for its own. */
const abandoned = new FinalizationRegistry((body: ReadableStream) => {
  if (!body.locked) body.cancel().catch(() => undefined);
});

function watchBody(call: Call, response: Response): Response {
  const { body, status, headers } = response;
  // A Response cannot be made with a status past 599, and another library's body may be no web stream.
  if (!(body instanceof ReadableStream) || body.locked || status > 599) {
    call.conclude(SUCCESS);
    call.release();
    return response;
  }
  const openEnded = headers.get("content-type")?.startsWith("text/event-stream") === true || (!headers.has("content-length") && call.decision.timeout === 0);
  const watched = new ReadableStream(new Body(call, body.getReader(), openEnded), new ByteLengthQueuingStrategy({ highWaterMark: READ_AHEAD }));
  const copy = new Response(watched, { status, headers });
  abandoned.register(copy, watched);
  return disguise(copy, response);
}

/** Gives a copy the properties that the constructor of Response does not take. */
function disguise(copy: Response, { url, redirected, type, statusText }: Response): Response {
  const clone = copy.clone.bind(copy);
  const properties = { url, redirected, type, statusText, clone: () => disguise(clone(), copy) };
  for (const [name, value] of Object.entries(properties)) Object.defineProperty(copy, name, { value, configurable: true });
  return copy;
}

/**
 * The source of a response's body, which ends its call. A stream may never end, and must not hold a probe
 * or count as hung, so a body that goes on is reviewed on a timer, and is a success once it looks healthy.
 */
class Body {
  /** The time spent on the dependency, without the caller's own between reads. */
  private waited: number;
  /** 0 unless a part is awaited now. */
  private waitingSince = 0;
  private progressed = false;
  /** Set by a success given before the end. */
  private passed = false;
  private over = false;
  private cancelReview: Cancel | undefined;

  constructor(private readonly call: Call, private readonly reader: ReadableStreamDefaultReader<Uint8Array>, private readonly openEnded: boolean) {
    this.waited = elapsed() - call.began;
    const { reason, timeout, hang } = call.decision;
    const limit = Math.min(timeout || Infinity, hang || Infinity);
    if (call.isOpen) this.review(Math.min(reason ? REVIEW_TRIAL_EVERY : REVIEW_EVERY, Math.max(1, (limit - this.waited) / 3)), true);
    reader.closed.catch((error: unknown) => { this.end({ error }); });
  }

  async pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    this.waitingSince = elapsed();
    const part = await this.reader.read();
    if (this.over) return;
    // A stream is silent whenever it has nothing to say, which does not make it slow.
    if (!this.openEnded) this.waited += elapsed() - this.waitingSince;
    this.waitingSince = 0;
    this.progressed = true;
    if (!part.done) {
      controller.enqueue(part.value);
      return;
    }
    this.end();
    if (this.call.reported) await awaited(this.call.reported);
    controller.close();
  }

  cancel(reason: unknown): Promise<void> {
    this.end();
    return this.reader.cancel(reason);
  }

  /** The first parts come with the headers, so they show no progress. */
  private review(interval: number, first = false): void {
    this.cancelReview = after(interval, () => {
      const { isOpen, decision: { reason, timeout, hang } } = this.call;
      if (!isOpen) return;
      const endsSoon = !reason && timeout > 0 && timeout < MINUTE && (hang === 0 || timeout <= hang);
      this.passed = this.openEnded || this.waitingSince === 0 || (this.progressed && !first && !endsSoon);
      this.progressed = false;
      if (this.passed) this.call.conclude(SUCCESS, this.waited);
      else this.review(interval);
    });
  }

  private end(broke?: { error: unknown }): void {
    const { call } = this;
    if (this.over) return;
    this.over = true;
    this.cancelReview?.();
    // Aborting is how a caller leaves a stream, and a deadline that passes while it is not reading is its own affair.
    const left = call.aborted && (this.openEnded || this.waitingSince === 0);
    const verdict = broke && !left ? call.verdictOn(broke.error) : SUCCESS;
    if (!this.passed) call.conclude(verdict, verdict === SUCCESS ? this.waited : undefined);
    else if (verdict.outcome === "failure" && elapsed() - call.began < LATE_BREAK_FOR) call.failLate(verdict.kind);
    call.release();
  }
}
