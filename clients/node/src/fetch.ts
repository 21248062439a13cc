// Guards fetch. The verdict is about the whole exchange, so a body that breaks off is a failure.

import { watchBody } from "./body.js";
import { Call } from "./call.js";
import { checkKeys } from "./check.js";
import { type Demand, demandOf } from "./demand.js";
import type { Gate } from "./gate.js";
import { type Input, Outgoing } from "./request.js";
import { SECOND } from "./time.js";
import { asRetryAfter, checkOutcome, IGNORED, type Outcome } from "./verdict.js";

export interface FetchOptions {
  /** The function to wrap. By default, the global `fetch` as it is when the wrapper is made. */
  fetch?: typeof fetch;
  /** Replaces the rule that 429 and 5xx are failures and other statuses successes. It must leave the body alone. */
  classify?: (response: Response) => Outcome;
}

/** `fetch`, with a third argument for the call's priority and cost. The `priority` in `init` is fetch's own, and is passed on. */
export type GuardedFetch = (input: Input, init?: RequestInit, demand?: Demand) => Promise<Response>;

const byStatus = ({ status }: Response): Outcome => (status === 429 || status >= 500 ? "failure" : "success");

export function guardFetch(gate: Gate, { fetch: own, classify = byStatus }: FetchOptions): GuardedFetch {
  const through = own ?? fetch;
  return async (input, init, demand) => {
    if (gate.shared.disabled) return through(input, init);
    if (demand !== undefined) checkKeys(demand, ["priority", "cost"], "a guarded fetch");
    const request = new Outgoing(input, init);
    request.signal?.throwIfAborted();
    const call = new Call(gate, demandOf(demand), request.signal);
    try {
      const admission = call.admit();
      if (admission) {
        request.detach();
        await admission;
      }
      // Another library's fetch may not take the watched body.
      if (!own) request.watchUpload();
      const response = await call.invoke((context) => request.send(through, call.timeout > 0 ? context.signal : undefined));
      const verdict = call.safely(() => ({ outcome: checkOutcome(classify(response)) }));
      if (verdict.outcome !== "success") call.conclude({ ...verdict, kind: `http_${response.status}`, retryAfter: retryAfter(response.headers) });
      return watchBody(call, response);
    } catch (error) {
      if (call.isOpen) call.conclude(request.isToBlame(error) ? IGNORED : call.verdictOn(error));
      call.release();
      throw error;
    }
  };
}

function retryAfter(headers: Headers): number {
  const [value, exact] = [headers.get("retry-after") ?? "", Number(headers.get("retry-after-ms"))];
  if (exact > 0) return asRetryAfter(exact);
  if (/^\d+$/.test(value)) return asRetryAfter(Number(value) * SECOND);
  // By the server's own clock where it gives it.
  return asRetryAfter(Date.parse(value) - (Date.parse(headers.get("date") ?? "") || Date.now()));
}
