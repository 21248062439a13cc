import { ClientRequest } from "node:http";

/** Says what to do if a function's result stands for work that is still to come, whose failure no breaker would see. */
export function adviceOnDeferred(result: unknown): string | undefined {
  if (typeof result !== "object" || result === null) return undefined;
  const tag = (result as { [Symbol.toStringTag]?: unknown })[Symbol.toStringTag];
  if (tag === "AsyncGenerator" || tag === "Generator") {
    return "a generator, whose work has yet to run; iterate it inside the function, or return { stream } if opening it was the work";
  }
  if (result instanceof ClientRequest) {
    result.on("error", () => undefined);
    return "a request that has not been answered; return a promise of its response";
  }
  if (Array.isArray(result) && result[0] instanceof Promise) {
    // Nobody else will see them, and a rejection that is not handled ends the process.
    void Promise.allSettled(result);
    return "an array of promises; return Promise.all of them";
  }
  return undefined;
}
