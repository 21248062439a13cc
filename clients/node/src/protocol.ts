// The service's JSON, as docs/protocol.md describes it. What comes in is read tolerantly.

import { LEVEL, type Permit } from "./core/core.js";
import type { Entry } from "./core/outbox.js";
import { isEmpty, isObject, type Layer, readLayer, without, writeLayer } from "./core/policy.js";
import { readView, type View } from "./core/view.js";

export interface Snapshot {
  now: number;
  level: number;
  /** Changes when the store has been wiped. */
  identity: unknown;
  policies: Map<string, Layer>;
  views: View[];
  standing: StandingView[];
  readOnly: boolean;
}

/** Its times are durations from its arrival. One that lasts for ever ends in 0. */
export interface StandingView {
  match: string;
  state: "open" | "closed";
  startsIn: number;
  endsIn: number;
}

export interface Report {
  sequence: number;
  /** When its oldest outcome happened, on the client's clock. */
  since: number;
  entries: Entry[];
  leaving?: boolean;
}

export interface Receipt {
  now: number;
  level: number;
  pace: number;
  views: Map<string, View>;
  /** Why each of these breakers was not counted. */
  rejected: Map<string, string>;
}

type Json = Record<string, unknown>;

export const wholeNumber = (json: unknown): number => (Number.isSafeInteger(json) ? Number(json) : 0);
const objects = (json: unknown): Json[] => (Array.isArray(json) ? json.filter(isObject) : []);

export function readSnapshot(json: Json): Snapshot {
  const policies = new Map<string, Layer>();
  for (const [pattern, written] of Object.entries(isObject(json.policies) ? json.policies : {})) policies.set(pattern, readLayer(written) ?? {});
  return {
    now: wholeNumber(json.now_ms), level: Math.max(1, wholeNumber(json.protocol)), identity: json.identity,
    policies, views: objects(json.views).map(readView), standing: objects(json.standing).flatMap(readStanding), readOnly: json.read_only === true,
  };
}

/** Skips one that cannot be read. */
function readStanding({ match, state, starts_in_ms: startsIn = 0, ends_in_ms: endsIn = 0 }: Json): StandingView[] {
  const isDuration = (ms: unknown): ms is number => wholeNumber(ms) === ms && ms >= 0;
  return typeof match === "string" && (state === "open" || state === "closed") && isDuration(startsIn) && isDuration(endsIn) ? [{ match, state, startsIn, endsIn }] : [];
}

export const readReceipt = (json: Json): Receipt => ({
  now: wholeNumber(json.now_ms), level: Math.max(1, wholeNumber(json.protocol)), pace: wholeNumber(json.pace_ms),
  views: new Map(objects(json.views).map(readView).map((view) => [view.name, view])),
  rejected: new Map(objects(json.rejected).map(({ name, detail }) => [String(name), String(detail)])),
});

export function readPermit(json: Json): Permit {
  if (!isObject(json.view)) throw new Error("the reply has no view");
  return { probe: json.probe === true, retryAfter: wholeNumber(json.retry_after_ms), view: readView(json.view) };
}

/** Writes entries as a replica of the given level takes them. Level 0 means that it is not known yet. */
export function writeEntries(entries: Entry[], level: number): Json[] {
  if (level >= LEVEL) return entries.map((entry) => ({ ...withoutZeros(entry), policy: entry.policy && writeLayer(entry.policy) }));
  return entries.filter((entry) => !entry.idle).map((entry) => {
    // Level 1 would put every caller in shadow mode, and would take an empty policy for an opinion.
    const known = without(entry.policy ?? {}, ["shadow", "adaptive", "hangAfter"]);
    // A newer replica must not be told part of a policy, which would then hold against the whole.
    const partial = level === 0 && Object.keys(known).length < Object.keys(entry.policy ?? {}).length;
    const older = withoutZeros({ ...entry, young: 0, cut_off: false, trial: undefined, overdue: 0, kinds: undefined, shadowed: undefined });
    return { ...older, policy: isEmpty(known) || partial ? undefined : writeLayer(known) };
  });
}

function withoutZeros(entry: Entry): Json {
  const says = (value: unknown) => (isObject(value) ? Object.values(value).some(Boolean) : Boolean(value));
  return Object.fromEntries(Object.entries(entry).filter(([, value]) => says(value)));
}

/** Bucket i holds durations up to 125 µs × 2^(i/4), and the last takes everything longer. */
export const latencyBucket = (ms: number): number => (ms <= 0.125 ? 0 : Math.min(Math.ceil(4 * Math.log2(ms / 0.125)), 80));
