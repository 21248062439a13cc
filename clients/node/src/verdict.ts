// Reads what a call threw: whether it counts against the dependency, and as which kind of failure.

import { isKind } from "./core/counts.js";
import type { Reason } from "./core/decision.js";
import { DAY, isObject } from "./core/policy.js";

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

export const isRefusal = (error: unknown): boolean => causes(error).some((cause) => cause instanceof RefusedError);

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
  if (own !== undefined) return isKind(own) ? own : "other";
  if (timedOut) return "timeout";
  for (const { code, syscall } of chain) {
    const kind = syscall === "connect" ? "connect" : KINDS_BY_CODE.find(([pattern]) => typeof code === "string" && pattern.test(code))?.[1];
    if (kind) return kind;
  }
  return "other";
}

/** Makes a wait fit a report. */
export const asRetryAfter = (ms: unknown): number => (typeof ms === "number" && ms > 0 ? Math.floor(Math.min(ms, 365 * DAY)) : 0);

/** `signal` is the caller's. It throws if the classifier does, or gives no outcome. */
export function verdictOn(error: unknown, signal: AbortSignal | undefined, classify?: (error: unknown) => unknown): Verdict {
  if (isRefusal(error) || isCancelled(signal)) return IGNORED;
  const timedOut = isTimeout(error) || signal?.aborted === true;
  if (!timedOut && causes(error).some(({ name }) => name === "AbortError")) return IGNORED;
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
