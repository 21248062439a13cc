// The service's JSON, under the names that api/openapi.yaml gives it. What comes in is read tolerantly.

import { isObject } from "./check.js";

/** The position of a circuit. */
export type State = "closed" | "half_open" | "open";

export const REASONS = ["open", "forced_open", "half_open", "ramp", "local_open", "bulkhead", "rate_limit"] as const;
/** Why a call was refused. */
export type Reason = (typeof REASONS)[number];

/** Highest first. */
export const PRIORITIES = ["critical", "normal", "background"] as const;
export type Priority = (typeof PRIORITIES)[number];

export type Json = Record<string, unknown>;

// Each of these gives a message's fields, with the value of one that is left out.
const CIRCUIT = {
  window_ms: 0, failure_percent: 0, slow_percent: 0, min_calls: 0, failure_count: 0, consecutive_failures: 0, consecutive_for_ms: 0,
  cooldown_ms: 0, jitter_percent: 0, backoff_percent: 0, max_cooldown_ms: 0,
};
const FLEET_POLICY = { stuck_after_ms: 0, fair_deadline_ms: 0, hang_after_ms: 0, slow_call_ms: 0, max_wait_ms: 0, max_cost: 0 };
const PROCESS_POLICY = { call_timeout_ms: 0, max_concurrent: 0, shadow: false };
const VIEW = { name: "", version: 0, generation: "", forced: false, forever: false, standing: false, plain: false, left_ms: 0, ramp_ms: 0, ramp_left_ms: 0 };
const STANDING = { match: "", state: "", starts_in_ms: 0, ends_in_ms: 0 };
const PERMITS = { priority: "", count: 0, valid_ms: 0, ask_after_ms: 0, reason: "" };
const OWN_RATE = { per_second: 0, max_per_second: 0 };

export type CircuitPolicy = typeof CIRCUIT;
/** What a client acts on. */
export type Policy = typeof FLEET_POLICY & typeof PROCESS_POLICY & { circuit: CircuitPolicy };
export type Standing = typeof STANDING;
export type Permits = typeof PERMITS;
export type OwnRate = typeof OWN_RATE;

export const FIXED_CIRCUIT: CircuitPolicy = {
  window_ms: 10_000, failure_percent: 90, slow_percent: 90, min_calls: 20, failure_count: 0, consecutive_failures: 12, consecutive_for_ms: 100,
  cooldown_ms: 2000, jitter_percent: 20, backoff_percent: 100, max_cooldown_ms: 60_000,
};

export type View = typeof VIEW & {
  state: State;
  /** The fields that beat those in code. Without it, the breaker keeps its policy. */
  policy: Partial<Policy> | undefined;
  /** It held something that this release does not understand. Only its name and version are known. */
  unreadable: boolean;
};

export const CLOSED_VIEW: View = { ...VIEW, state: "closed", policy: undefined, unreadable: false };

export interface Snapshot {
  identity: unknown;
  configured: string[];
  views: View[];
  standing: Standing[];
  readOnly: boolean;
}

export interface Want {
  priority: Priority;
  costs: number[];
  offered: number;
  over_ms: number;
  held: number;
}

export interface Grant {
  generation: string;
  prompt: boolean;
  ownRate: OwnRate | undefined;
  permits: Permits[];
}

/** The maps are by breaker. */
export interface Receipt {
  pace: number;
  views: Map<string, View>;
  grants: Map<string, Grant>;
  rejected: Map<string, string>;
}

const list = (json: unknown): unknown[] => (Array.isArray(json) ? json : []);
const objects = (json: unknown): Json[] => list(json).filter(isObject);

/** Reads the fields of `zero`. It gives undefined if one has another type, or is negative. */
function read<T extends Json>(json: unknown, zero: T): T | undefined {
  if (!isObject(json)) return undefined;
  const fields = Object.keys(zero).map((field) => [field, json[field] ?? zero[field]] as const);
  const fits = fields.every(([field, value]) => typeof value === typeof zero[field] && (typeof value !== "number" || (value >= 0 && value < Infinity)));
  return fits ? (Object.fromEntries(fields) as T) : undefined;
}

/** Skips the items that cannot be read. */
const readAll = <T extends Json>(json: unknown, zero: T): T[] => list(json).map((item) => read(item, zero)).filter((item) => item !== undefined);

function readPolicy(json: unknown): Partial<Policy> | undefined {
  if (!isObject(json)) return undefined;
  const present = Object.entries(PROCESS_POLICY).filter(([field]) => (json[field] ?? null) !== null);
  const fields = read(json, { ...FLEET_POLICY, ...Object.fromEntries(present) });
  const circuit = json.circuit ? read(json.circuit, CIRCUIT) : FIXED_CIRCUIT;
  return fields && circuit && { ...fields, circuit };
}

/** Never fails, so that one bad view costs no other. */
export function readView(json: Json): View {
  const { state } = json;
  const [fields, policy] = [read(json, VIEW), readPolicy(json.policy)];
  if (fields && (policy || !json.policy) && (state === "closed" || state === "half_open" || state === "open")) return { ...fields, state, policy, unreadable: false };
  return { ...CLOSED_VIEW, name: String(json.name), version: Number(json.version) || 0, unreadable: true };
}

export const readSnapshot = (json: Json): Snapshot => ({
  identity: json.identity,
  configured: list(json.configured).map(String),
  views: objects(json.views).map(readView),
  standing: readAll(json.standing, STANDING).filter(({ state }) => state === "open" || state === "closed"),
  readOnly: json.read_only === true,
});

const readGrant = (json: Json): Grant =>
  ({ generation: String(json.generation), prompt: json.prompt === true, ownRate: read(json.own_rate, OWN_RATE), permits: readAll(json.permits, PERMITS) });

const byName = <T>(json: unknown, readItem: (item: Json) => T) => new Map(objects(json).map((item) => [String(item.name), readItem(item)]));

export const readReceipt = (json: Json): Receipt => ({
  pace: Number(json.pace_ms) || 0,
  views: byName(json.views, readView),
  grants: byName(json.grants, readGrant),
  rejected: byName(json.rejected, ({ detail }) => String(detail)),
});

/** Leaves out the fields that say nothing. */
export function withoutZeros(fields: Json): Json {
  const says = (value: unknown) => (typeof value === "object" && value ? Object.values(value).some(Boolean) : Boolean(value));
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => says(value)));
}
