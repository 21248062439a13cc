// The arguments of a guarded fetch. They are passed on untouched wherever that is possible.

import { isErrored, Readable } from "node:stream";

import { causes } from "./verdict.js";

export type Input = Parameters<typeof fetch>[0];
type Init = RequestInit | undefined;

const isRequest = (input: unknown): input is Request => typeof input === "object" && input !== null && "method" in input && "signal" in input;

/** Changes some members of `init`. A spread alone would lose those that it inherits, as all of a Request's are. */
function overlay(init: Init, changes: RequestInit): RequestInit {
  const own = { ...init, ...changes };
  if (!init || Object.getPrototypeOf(init) === Object.prototype) return own;
  return new Proxy(own, {
    get: (_, key): unknown => Reflect.get(Object.hasOwn(own, key) ? own : init, key),
    has: (_, key) => key in own || key in init,
    getPrototypeOf: () => Reflect.getPrototypeOf(init),
  });
}

/** Copies the headers or the body, if they are of a kind that can be changed. */
function copyOf<T>(part: T): T {
  const copy = (): unknown => {
    if (part instanceof Headers) return new Headers(part);
    if (part instanceof URLSearchParams) return new URLSearchParams(part);
    if (part instanceof ArrayBuffer) return part.slice(0);
    if (ArrayBuffer.isView(part)) return Buffer.from(new Uint8Array(part.buffer, part.byteOffset, part.byteLength));
    if (Array.isArray(part)) return part.map(copyOf);
    if (!(part instanceof FormData)) return part && Object.getPrototypeOf(part) === Object.prototype ? { ...part } : part;
    const form = new FormData();
    for (const [name, value] of part) form.append(name, value);
    return form;
  };
  return copy() as T;
}

export class Outgoing {
  /** The caller's own. */
  readonly signal: AbortSignal | undefined;
  private readonly body: unknown;
  private iteratorFailed = false;

  constructor(private input: Input, private init: Init) {
    const request = isRequest(input) ? input : undefined;
    this.signal = (init?.signal === undefined ? request?.signal : init.signal) ?? undefined;
    this.body = init?.body ?? request?.body;
  }

  /** fetch reads its arguments at once, so a caller may change them as soon as it returns. A call that waits needs its own copy. */
  detach(): void {
    const { input, init } = this;
    if (input instanceof URL) this.input = new URL(input.href);
    if (!init || isRequest(init)) return;
    this.init = overlay(init, { ...(init.headers && { headers: copyOf(init.headers) }), ...(init.body && { body: copyOf(init.body) }) });
  }

  /** Notes whether a body that is an async iterable fails by itself. A web stream can be asked afterwards. */
  watchUpload(): void {
    const { body } = this;
    if (typeof body !== "object" || body === null || !(Symbol.asyncIterator in body) || body instanceof ReadableStream || Readable.isDisturbed(body as Readable)) return;
    const fail = () => (this.iteratorFailed = true);
    async function* watched() {
      try {
        yield* body as AsyncIterable<Uint8Array>;
      } catch (error) {
        fail();
        throw error;
      }
    }
    this.init = overlay(this.init, { body: watched() });
  }

  /** `signal` takes the place of the caller's. */
  send(through: typeof fetch, signal: AbortSignal | undefined): Promise<Response> {
    const { input, init } = this;
    if (!signal) return through(input, init);
    // Any member in init makes fetch forget a Request's referrer.
    const bare = isRequest(input) && !isRequest(init) && Object.values(init ?? {}).every((member) => member === undefined);
    return through(input, overlay(init, bare ? { signal, referrer: input.referrer, referrerPolicy: input.referrerPolicy } : { signal }));
  }

  /** Whether the request failed for what its caller put in it. Only what goes wrong on the way is "fetch failed". */
  isToBlame(error: unknown): boolean {
    if (this.iteratorFailed || (this.body instanceof ReadableStream && isErrored(this.body as never))) return true;
    const [first, cause] = causes(error);
    if (first?.name !== "TypeError") return false;
    return first.message !== "fetch failed" || /^(unknown scheme|bad port)$/.test(String(cause?.message)) ||
      /^UND_ERR_(INVALID_ARG|NOT_SUPPORTED|REQ_CONTENT_LENGTH_MISMATCH)$/.test(String(cause?.code));
  }
}
