import { div } from "./integers.js";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const DAY = 24 * 60 * MINUTE;
export const MAX_COUNT = 1_000_000_000;

interface Spec {
  unit: "count" | "millis" | "hundredths" | "flag";
  byDefault: number;
  lowest: number;
  limit: number;
  /** It cannot be turned off with 0. */
  required: boolean;
}

const spec = (unit: Spec["unit"], byDefault: number, lowest: number, limit: number, required = false): Spec =>
  ({ unit, byDefault, lowest, limit, required });

export const SPECS = {
  window: spec("millis", 30 * SECOND, 10, DAY, true),
  failurePercent: spec("count", 50, 1, 100),
  minCalls: spec("count", 20, 1, MAX_COUNT),
  failureCount: spec("count", 0, 1, MAX_COUNT),
  consecutiveFailures: spec("count", 0, 1, MAX_COUNT),
  consecutiveFor: spec("millis", 0, 1, DAY),
  slowCall: spec("millis", 0, 1, DAY),
  slowPercent: spec("count", 50, 1, 100),
  quorumPercent: spec("count", 50, 1, 99),
  cooldown: spec("millis", 30 * SECOND, 1, DAY, true),
  jitterPercent: spec("count", 20, 1, 100),
  backoff: spec("hundredths", 200, 100, 10000),
  maxCooldown: spec("millis", MINUTE, 1, DAY),
  probes: spec("count", 1, 1, 100, true),
  probeSuccesses: spec("count", 1, 1, 1000, true),
  probeLease: spec("millis", 10 * SECOND, 1, DAY, true),
  ramp: spec("millis", 20 * SECOND, 1, DAY),
  callTimeout: spec("millis", 0, 1, DAY),
  maxConcurrent: spec("count", 0, 1, MAX_COUNT),
  shadow: spec("flag", 0, 1, 1),
  adaptive: spec("flag", 0, 1, 1),
  hangAfter: spec("millis", 0, 1, DAY),
};

export type Field = keyof typeof SPECS;
/** Durations are milliseconds, backoff is in hundredths, and 0 is off. */
export type Policy = Record<Field, number>;
/** The part of a policy that one source sets. */
export type Layer = Partial<Policy>;

export const FIELDS = Object.keys(SPECS) as Field[];
/** The fields that code sets for its own process, not for the fleet. */
export const PROCESS_FIELDS: Field[] = ["callTimeout", "maxConcurrent", "shadow"];

const DEFAULTS = Object.fromEntries(FIELDS.map((field) => [field, SPECS[field].byDefault])) as Policy;

/** Lays each layer over the defaults, the last one highest. */
export const resolve = (...layers: Layer[]): Policy => layers.reduce<Policy>((under, top) => ({ ...under, ...top }), DEFAULTS);

export const only = (layer: Layer, fields: Field[]): Layer =>
  Object.fromEntries(fields.filter((field) => field in layer).map((field) => [field, layer[field]]));

export const without = (layer: Layer, fields: Field[]): Layer => only(layer, FIELDS.filter((field) => !fields.includes(field)));

export const isEmpty = (layer: Layer): boolean => Object.keys(layer).length === 0;

/** The policy of a connected client's local circuit. Its percentages sit halfway to 100, so it catches a sick instance and not noise. */
export function lenient(p: Policy): Policy {
  const halfway = (percent: number) => (percent > 0 ? div(percent + 101, 2) : 0);
  return { ...p, failurePercent: halfway(p.failurePercent), slowPercent: halfway(p.slowPercent) };
}

/** How long an instance's vote stands after it was last heard from. */
export const voteLength = (p: Policy): number => (p.adaptive ? 20 * SECOND : p.window);

export function inRange(field: Field, value: number): boolean {
  const { lowest, limit, required } = SPECS[field];
  return Number.isInteger(value) && ((value === 0 && !required) || (lowest <= value && value <= limit));
}

/** Removes the error of a float from a number that was meant to be whole, as 1.15 × 100 is. */
export const tidy = (n: number): number => (Math.abs(n - Math.round(n)) < 1e-6 ? Math.round(n) : n);

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const wireName = (field: Field) => field.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
const BY_WIRE_NAME = new Map(FIELDS.map((field) => [wireName(field), field]));
const DURATION = /^(?:(\d+)h)?(?:(\d+)m(?!s))?(?:([\d.]+)s)?(?:(\d+)ms)?$/;

function readValue(field: Field, value: unknown): number {
  if (value === "off" || value === false || value === 0) return 0;
  const { unit } = SPECS[field];
  if (unit === "flag") return value === true ? 1 : NaN;
  if (unit !== "millis") return typeof value === "number" ? tidy(unit === "hundredths" ? value * 100 : value) : NaN;
  const parts = typeof value === "string" ? DURATION.exec(value) : null;
  if (!parts) return NaN;
  const [, hours = 0, minutes = 0, seconds = 0, millis = 0] = parts;
  return tidy((Number(hours) * 60 + Number(minutes)) * MINUTE + Number(seconds) * SECOND + Number(millis));
}

/** Reads a policy from the service, skipping unknown fields. It gives undefined if a known one is out of range. */
export function readLayer(json: unknown): Layer | undefined {
  if (!isObject(json)) return undefined;
  const layer: Layer = {};
  for (const [name, written] of Object.entries(json)) {
    const field = BY_WIRE_NAME.get(name);
    if (!field || written === null) continue;
    const value = readValue(field, written);
    if (!inRange(field, value)) return undefined;
    layer[field] = value;
  }
  return layer;
}

export function writeLayer(layer: Layer): Record<string, string | number | boolean> {
  return Object.fromEntries(FIELDS.filter((field) => field in layer).map((field) => {
    const value = layer[field] ?? 0;
    return [wireName(field), { count: value, millis: `${value}ms`, hundredths: value / 100, flag: value > 0 }[SPECS[field].unit]];
  }));
}
