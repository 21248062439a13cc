export type { Breaker, Change, RunOptions, Stats } from "./breaker.js";
export type { CallContext } from "./call.js";
export { Client, type Status } from "./client.js";
export type { Reason } from "./core/decision.js";
export type { State } from "./core/view.js";
export type { FetchOptions } from "./fetch.js";
export type { Logger } from "./log.js";
export type { BreakerOptions, ClientOptions } from "./options.js";
export { type Outcome, RefusedError } from "./verdict.js";
