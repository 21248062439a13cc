// The policy in a breaker's code: its checks, what the service is told of it, and how it is obeyed until the first view.

import { inspect } from "node:util";

import { check, checkKeys, MAX_COUNT } from "./check.js";
import { type CircuitPolicy, FIXED_CIRCUIT, type Json, type Policy } from "./protocol.js";
import { type Rate, readRate, writeRate } from "./rate.js";
import { DAY, MINUTE, SECOND } from "./time.js";
import type { Outcome } from "./verdict.js";

/**
 * A breaker's policy, as this code declares it; the service's config file and operators' edits take precedence.
 * Durations are milliseconds, and percentages whole numbers. `0` or `false` turns a rule off.
 */
export interface BreakerOptions {
  /** Let the service steer the rate of calls. It is the default, unless a setting that only window mode reads is given; `false` chooses window mode. */
  adaptive?: boolean;
  /** Permits for the whole fleet, such as `"20/s"`, `"3000/m"` or `"100000/h"`. Default off. */
  rateLimit?: string | false;
  /** How long a call may wait for a permit before it is refused. Default off. */
  maxWait?: number | false;
  /** How far back the rules look. Default 30,000. */
  window?: number;
  /** Open at this share of failures, once the window holds `minCalls`. Default 50. */
  failurePercent?: number | false;
  /** Default 20. */
  minCalls?: number | false;
  /** Open at this many failures in the window. Default off. */
  failureCount?: number | false;
  /** Open at this many failures in a row, if the run has lasted `consecutiveFor`. Default off. */
  consecutiveFailures?: number | false;
  /** Default 0. */
  consecutiveFor?: number | false;
  /** Open when `slowPercent` of the calls took this long. Default off. */
  slowCall?: number | false;
  /** Default 50. */
  slowPercent?: number | false;
  /** More than this share of the instances must be failing before the fleet's circuit opens. Default 50. */
  quorumPercent?: number | false;
  /** The time spent open before a probe, give or take `jitterPercent`. Default 30,000. */
  cooldown?: number;
  /** Default 20. */
  jitterPercent?: number | false;
  /** Multiplies the cooldown after a failed probe or a relapse, up to `maxCooldown`. Default 2. */
  backoff?: number | false;
  /** Default 60,000. */
  maxCooldown?: number | false;
  /** Probes in flight across the fleet. Default 1. */
  probes?: number;
  /** Successful probes that close the circuit. Default 1. */
  probeSuccesses?: number;
  /** How long an unreported probe holds its slot. Default 10,000. */
  probeLease?: number;
  /** How long the admitted share takes to climb from 10% to 100% after a recovery. Default 20,000. */
  ramp?: number | false;
  /** After this long a call's signal aborts, and the call fails with a `TimeoutError`. Default off. */
  callTimeout?: number | false;
  /** A call still running after this long counts as a failure, and goes on. Default off. */
  hangAfter?: number | false;
  /** The bulkhead: calls in flight in this process. Default off. */
  maxConcurrent?: number | false;
  /** Decide, log and count, but refuse nothing in this process. */
  shadow?: boolean;
  /** Says what an error means; without it each is a failure. It is not asked about a timeout, the caller's abort or another breaker's refusal. */
  classify?: (error: unknown) => Outcome;
}

export interface CodePolicy {
  /** As a report gives it. */
  reported: Json;
  /** What holds where no view says otherwise. */
  policy: Policy;
  rate: Rate | undefined;
}

interface Range {
  unit: "a whole number" | "whole milliseconds" | "a multiplier";
  lowest: number;
  limit: number;
  /** It cannot be turned off with 0. */
  required?: boolean;
}

const count = (limit = MAX_COUNT): Range => ({ unit: "a whole number", lowest: 1, limit });
const duration: Range = { unit: "whole milliseconds", lowest: 1, limit: DAY };

/** Setting one of these chooses window mode. */
const WINDOW_RANGES = {
  window: { ...duration, lowest: 10, required: true },
  minCalls: count(),
  failureCount: count(),
  consecutiveFailures: count(),
  consecutiveFor: duration,
  slowPercent: count(100),
  cooldown: { ...duration, required: true },
  jitterPercent: count(100),
  backoff: { unit: "a multiplier", lowest: 1, limit: 100 },
  maxCooldown: duration,
  probes: { ...count(100), required: true },
  probeSuccesses: { ...count(1000), required: true },
  probeLease: { ...duration, required: true },
  ramp: duration,
} satisfies Record<string, Range>;

const RANGES = {
  ...WINDOW_RANGES, failurePercent: count(100), quorumPercent: count(99), maxConcurrent: count(),
  slowCall: duration, callTimeout: duration, hangAfter: duration, maxWait: duration,
};

type Field = keyof typeof RANGES;
type Numbers = Partial<Record<Field, number>>;

const FIELDS = Object.keys(RANGES) as Field[];
const STUCK_AFTER = 10 * SECOND;

export function readPolicy(name: string, options: BreakerOptions): CodePolicy {
  checkKeys(options, [...FIELDS, "adaptive", "shadow", "rateLimit", "classify"], `breaker ${name}`);
  const { adaptive, shadow = false, rateLimit, classify } = options;
  check(classify === undefined || typeof classify === "function", `breaker ${name}: classify must be a function`);
  for (const [field, flag] of Object.entries({ adaptive, shadow })) {
    check(flag === undefined || typeof flag === "boolean", `breaker ${name}: ${field} is ${inspect(flag)}; give true or false`);
  }
  const rate = rateLimit === undefined ? undefined : readRate(rateLimit, `breaker ${name}: rateLimit`);
  const numbers: Numbers = {};
  const reported: Json = {};
  for (const field of FIELDS.filter((field) => options[field] !== undefined)) {
    const value = (numbers[field] = readNumber(`breaker ${name}: ${field}`, options[field], RANGES[field]));
    if (field === "callTimeout" || field === "maxConcurrent") continue;
    reported[field.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)] = RANGES[field].unit === duration.unit ? `${value}ms` : value;
  }
  if (adaptive !== undefined) reported.adaptive = adaptive;
  // A shadow that is false is no opinion, as in the Go client, or the same policy in two languages would conflict.
  if (shadow) reported.shadow = true;
  if (rateLimit !== undefined) reported.rate_limit = writeRate(rate);

  const { hangAfter = 0, slowCall = 0, maxWait = 0, callTimeout = 0, maxConcurrent = 0 } = numbers;
  const policy = {
    stuck_after_ms: hangAfter || STUCK_AFTER, fair_deadline_ms: hangAfter, hang_after_ms: hangAfter, slow_call_ms: slowCall,
    max_wait_ms: maxWait, max_cost: rate?.permits ?? 0, call_timeout_ms: callTimeout, max_concurrent: maxConcurrent, shadow,
    circuit: (adaptive ?? !Object.keys(WINDOW_RANGES).some((field) => field in numbers)) ? adaptiveCircuit(numbers) : windowCircuit(numbers),
  };
  return { reported, policy, rate };
}

function readNumber(field: string, given: unknown, { unit, lowest, limit, required }: Range): number {
  const value = given === false ? 0 : typeof given === "number" ? given : NaN;
  const steps = unit === "a multiplier" ? 100 : 1;
  // This removes the error of a float from a number that was meant to be whole, as 1.15 × 100 is.
  const rounded = Math.round(value * steps) / steps;
  const inRange = rounded === 0 ? !required : lowest <= rounded && rounded <= limit;
  check(inRange && Math.abs(value - rounded) < 1e-8, `${field} is ${inspect(given)}; give ${unit} from ${lowest} to ${limit}${required ? "" : ", or 0 for off"}`);
  return rounded;
}

const adaptiveCircuit = ({ failurePercent }: Numbers): CircuitPolicy =>
  (failurePercent === 0 ? { ...FIXED_CIRCUIT, failure_percent: 0, slow_percent: 0, consecutive_failures: 0 } : FIXED_CIRCUIT);

function windowCircuit({ cooldown = 30 * SECOND, ...set }: Numbers): CircuitPolicy {
  return {
    window_ms: set.window ?? 30 * SECOND, failure_percent: set.failurePercent ?? 50, slow_percent: set.slowPercent ?? 50, min_calls: set.minCalls ?? 20,
    failure_count: set.failureCount ?? 0, consecutive_failures: set.consecutiveFailures ?? 0, consecutive_for_ms: set.consecutiveFor ?? 0,
    cooldown_ms: cooldown, jitter_percent: set.jitterPercent ?? 20,
    backoff_percent: Math.max(100, 100 * (set.backoff ?? 2)), max_cooldown_ms: Math.max(cooldown, set.maxCooldown ?? MINUTE),
  };
}
