// A call's priority and cost, from its own options or from the code around it.

import { AsyncLocalStorage } from "node:async_hooks";
import { inspect } from "node:util";

import { check, complain, MAX_COUNT } from "./check.js";
import { PRIORITIES, type Priority } from "./protocol.js";

/** What a call asks of a quota. Each beats the value of `withPriority` or `withCost`. */
export interface Demand {
  /** Which calls are served first when permits are scarce. Default `normal`. */
  priority?: Priority | undefined;
  /** How much of the `rateLimit` the call uses, such as a prompt's tokens. Default 1. */
  cost?: number | undefined;
}

/** `rank` is the priority's place in PRIORITIES, so 0 is the highest. */
export interface CheckedDemand {
  readonly rank: number;
  readonly cost: number;
}

const USUAL: CheckedDemand = { rank: PRIORITIES.indexOf("normal"), cost: 1 };
const ambient = new AsyncLocalStorage<CheckedDemand>();

function checkedRank(priority: unknown): number {
  const rank = typeof priority === "string" ? PRIORITIES.indexOf(priority.trim().toLowerCase() as Priority) : -1;
  return rank >= 0 ? rank : complain(`priority is ${inspect(priority, { maxStringLength: 40 })}; write critical, normal or background`);
}

function checkedCost(cost: number): number {
  if (Number.isInteger(cost) && cost >= 1 && cost <= MAX_COUNT) return cost;
  return complain(`cost is ${inspect(cost, { maxStringLength: 40 })}; write a whole number from 1 to ${MAX_COUNT}`);
}

export function demandOf(options?: Demand): CheckedDemand {
  const around = ambient.getStore() ?? USUAL;
  if (options?.priority === undefined && options?.cost === undefined) return around;
  const { priority, cost } = options;
  return { rank: priority === undefined ? around.rank : checkedRank(priority), cost: cost === undefined ? around.cost : checkedCost(cost) };
}

/** Runs `work`, and gives this priority to every guarded call that it makes, however deep. */
export function withPriority<T>(priority: Priority, work: () => T): T {
  check(typeof work === "function", 'withPriority takes a function, as in withPriority("critical", () => charge())');
  return ambient.run({ ...demandOf(), rank: checkedRank(priority) }, work);
}

/** Runs `work`, and gives this cost to every guarded call that it makes, however deep. */
export function withCost<T>(cost: number, work: () => T): T {
  check(typeof work === "function", "withCost takes a function, as in withCost(500, () => complete())");
  return ambient.run({ ...demandOf(), cost: checkedCost(cost) }, work);
}

/** A call costs more than its breaker's limit could ever grant. */
export class CostError extends RangeError {
  constructor(cost: number, limit: number) {
    super(`breakerd: cost is ${cost}, and rateLimit allows only ${limit} in its period; split the call into parts that cost at most ${limit}, or raise the limit`);
  }
}
