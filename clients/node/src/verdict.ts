// Reads what a call threw: whether it counts against the dependency, and as which kind of failure.

import { isObject } from "./check.js";
import { CostError } from "./demand.js";
import type { Reason } from "./protocol.js";
import { DAY } from "./time.js";

/** What a call says about the dependency: that it answered, even if the answer was no; that it failed; or nothing. */
export type Outcome = "success" | "failure" | "ignored";

export interface Verdict {
  outcome: Outcome;
  kind?: string;
  retryAfter?: number;
}

export const SUCCESS: Verdict = { outcome: "success" };
export const IGNORED: Verdict = { outcome: "ignored" };

/** A breaker refused a call, which was not made. */
export class RefusedError extends Error {
  override readonly name = "RefusedError";

  constructor(
    /** The breaker's name. */
    readonly breaker: string,
    readonly reason: Reason,
    /** How long it is worth waiting before another try. */
    readonly retryAfterMs: number,
  ) {
    super(`breakerd: ${breaker} refused the call: ${reason}`);
  }
}

/** An error and its causes. The depth is bounded, since they can form a loop. */
export function causes(error: unknown): Record<string, unknown>[] {
  const chain = [];
  for (let link = error; isObject(link) && chain.length < 10; link = link.cause) chain.push(link);
  return chain;
}

/** AbortSignal.timeout aborts with such an error, and Node's own modules give it as a cause. */
export const isTimeout = (error: unknown): boolean => causes(error).some(({ name }) => name === "TimeoutError");

/** The refusals that an SDK was given as responses, by their headers, which the SDK's error keeps. */
export const refusalsByHeaders = new WeakMap<object, RefusedError>();

/** Finds the refusal that an error is, or that an SDK or the application has wrapped in it. */
export function refusalOf(error: unknown): RefusedError | undefined {
  for (const cause of causes(error)) {
    const refusal = cause instanceof RefusedError ? cause : isObject(cause.headers) && refusalsByHeaders.get(cause.headers);
    if (refusal) return refusal;
  }
  return undefined;
}

export const isCancelled = (signal: AbortSignal | undefined): boolean => signal?.aborted === true && !isTimeout(signal.reason);

/** A kind never comes from an error's text, which can hold secrets. The first pattern that fits a code wins. */
const KINDS_BY_CODE: [RegExp, string][] = [
  [/^(ENOTFOUND|EAI_)/, "dns"],
  [/^(ECONNREFUSED|EHOSTUNREACH|ENETUNREACH|UND_ERR_CONNECT_TIMEOUT)$/, "connect"],
  [/TIMEDOUT|TIMEOUT/, "timeout"],
  [/CERT|^ERR_(TLS|SSL)_|^EPROTO$|^UNABLE_TO_VERIFY/, "tls"],
  [/^(ECONNRESET|EPIPE|UND_ERR_SOCKET|UND_ERR_RES_CONTENT_LENGTH_MISMATCH)$/, "connection_lost"],
];

function kindOf(error: unknown, timedOut: boolean): string {
  const chain = causes(error);
  const own = chain.find(({ failureKind }) => failureKind !== undefined)?.failureKind;
  if (own !== undefined) return typeof own === "string" && /^[\w.-]{1,40}$/.test(own) ? own : "other";
  // An abort that the caller did not ask for is the function's own way of giving up.
  if (timedOut || chain.some(({ name }) => name === "AbortError")) return "timeout";
  for (const { code, syscall } of chain) {
    const kind = syscall === "connect" ? "connect" : KINDS_BY_CODE.find(([pattern]) => typeof code === "string" && pattern.test(code))?.[1];
    if (kind) return kind;
  }
  return "other";
}

/** Makes a wait fit a report. */
export const asRetryAfter = (ms: unknown): number => (typeof ms === "number" && ms > 0 ? Math.floor(Math.min(ms, 365 * DAY)) : 0);

/** What a group of errors holds, as from Promise.any. One that names its own kind or wait speaks for itself. */
const membersOf = (error: unknown): unknown[] =>
  (isObject(error) && error.name === "AggregateError" && Array.isArray(error.errors) && !("failureKind" in error || "retryAfterMs" in error) ? error.errors : []);

function worst(verdicts: Verdict[]): Verdict {
  const failure = verdicts.find(({ outcome }) => outcome === "failure");
  if (failure) return { ...failure, retryAfter: verdicts.reduce((longest, { retryAfter = 0 }) => Math.max(longest, retryAfter), 0) };
  return verdicts.some(({ outcome }) => outcome === "success") ? SUCCESS : IGNORED;
}

/** `signal` is the caller's. It throws if the classifier does, or gives no outcome. */
export function verdictOn(error: unknown, signal: AbortSignal | undefined, classify?: (error: unknown) => unknown): Verdict {
  if (refusalOf(error) || error instanceof CostError || isCancelled(signal)) return IGNORED;
  const members = membersOf(error);
  if (members.length > 0) return worst(members.map((member) => verdictOn(member, signal, classify)));
  const timedOut = isTimeout(error) || signal?.aborted === true;
  const outcome = timedOut || !classify ? "failure" : checkOutcome(classify(error));
  if (outcome !== "failure") return { outcome };
  const retryAfter = asRetryAfter(causes(error).find(({ retryAfterMs }) => retryAfterMs !== undefined)?.retryAfterMs);
  return { outcome, kind: kindOf(error, timedOut), retryAfter };
}

export function checkOutcome(outcome: unknown): Outcome {
  if (outcome === "success" || outcome === "failure" || outcome === "ignored") return outcome;
  // An async classifier's rejection must not end the process.
  if (outcome instanceof Promise) outcome.catch(() => undefined);
  throw new TypeError("not an outcome");
}
