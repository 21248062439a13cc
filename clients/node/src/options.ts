// The options of a client and of a breaker, and the checks that make a bad one fail at once.

import { hostname } from "node:os";
import { createSecureContext, type SecureContextOptions } from "node:tls";
import { inspect } from "node:util";

import { type Field, FIELDS, inRange, isObject, type Layer, SPECS, tidy } from "./core/policy.js";
import type { Logger } from "./log.js";
import { checkName } from "./names.js";
import type { Outcome } from "./verdict.js";

/** `BREAKERD_DISABLED=true` is the escape hatch: whatever these say, every call then passes straight through. */
export interface ClientOptions {
  /** The service's replicas, tried in order. By default `BREAKERD_SERVER`, with commas between. */
  servers?: readonly string[] | undefined;
  /** A bearer token with the client role. By default `BREAKERD_TOKEN`. */
  token?: string | undefined;
  /** This process's name in the fleet, the same after a restart. By default `BREAKERD_INSTANCE`, or else the host name. */
  instance?: string | undefined;
  /** The names that this client uses, as patterns such as `stripe:*`. The service then sends it no others. */
  match?: readonly string[] | undefined;
  /** For `https` servers: `ca`, `cert`, `key` and the like. */
  tls?: SecureContextOptions | undefined;
  /** By default, lines go to standard error. */
  logger?: Logger | undefined;
}

/**
 * A breaker's policy, as this code declares it; the service's config file and operators' edits take precedence.
 * Durations are milliseconds, and percentages whole numbers. `0` or `false` turns a rule off.
 */
export interface BreakerOptions {
  /** Admit a share of calls that the fleet steers, in place of the window, the cooldown and the ramp. It needs no other setting. */
  adaptive?: boolean;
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
  /** A call still running after this long counts as a failure, and goes on. Default off; adaptive mode learns it. */
  hangAfter?: number | false;
  /** The bulkhead: calls in flight in this process. Default off. */
  maxConcurrent?: number | false;
  /** Decide, log and count, but refuse nothing in this process. */
  shadow?: boolean;
  /** Says what an error means; without it each is a failure. It is not asked about a timeout, an abort or another breaker's refusal. */
  classify?: (error: unknown) => Outcome;
}

export interface Config {
  /** Empty if the client is disabled, or is the test kit's. */
  servers: string[];
  token: string;
  instance: string;
  match: readonly string[];
  tls: SecureContextOptions;
  disabled: boolean;
}

export const OFFLINE: Config = { servers: [], token: "", instance: "", match: [], tls: {}, disabled: false };

const MAX_PATTERNS = 100;
const OPOSSUM_NAMES = new Map(Object.entries({
  timeout: "callTimeout", errorThresholdPercentage: "failurePercent", resetTimeout: "cooldown", volumeThreshold: "minCalls",
  rollingCountTimeout: "window", capacity: "maxConcurrent", errorFilter: "classify",
}));

export function check(holds: boolean, complaint: string): asserts holds {
  if (!holds) throw new TypeError(`breakerd: ${complaint}`);
}

export function checkKeys(options: unknown, known: readonly string[], of: string): void {
  check(isObject(options), `the options of ${of} must be an object`);
  for (const key of Object.keys(options)) {
    if (known.includes(key)) continue;
    const plain = key.replaceAll("_", "").toLowerCase();
    const meant = known.find((name) => name === OPOSSUM_NAMES.get(key) || name.toLowerCase().startsWith(plain));
    check(false, `${of} has no option "${key}"; ${meant ? `did you mean "${meant}"?` : `expected one of ${known.join(", ")}`}`);
  }
}

/** No complaint here quotes a server or a token, which may hold a secret. */
export function readConfig(options: ClientOptions): Config {
  checkKeys(options, ["servers", "token", "instance", "match", "tls", "logger"], "a client");
  const { env } = process;
  const { servers = [], token = "", instance = "", match = [], tls = {}, logger } = options;
  check(logger === undefined || (isObject(logger) && typeof logger.info === "function" && typeof logger.warn === "function"), "logger needs the methods info and warn");
  const disabled = (env.BREAKERD_DISABLED ?? "").trim();
  check(/^(true|yes|on|1|false|no|off|0|)$/i.test(disabled), `BREAKERD_DISABLED: ${inspect(disabled)} is not true or false`);
  if (/^(true|yes|on|1)$/i.test(disabled)) return { ...OFFLINE, disabled: true };

  check(isList(servers), "servers must be an array of URLs");
  check(typeof token === "string" && typeof instance === "string", "token and instance must be strings");
  check(isList(match) && match.length <= MAX_PATTERNS, `match must be an array of up to ${MAX_PATTERNS} patterns`);
  for (const pattern of match) checkName(pattern, "pattern");
  check(isObject(tls), "tls must be an object");
  if (options.tls) createSecureContext(tls); // throws for a bad key or certificate
  const config = {
    servers: (servers.length > 0 ? servers : (env.BREAKERD_SERVER?.match(/[^, ]+/g) ?? [])).map(readServer),
    token: (token || (env.BREAKERD_TOKEN ?? "")).trim(),
    instance: instance || (env.BREAKERD_INSTANCE ?? "") || hostname(),
    match: [...match], tls, disabled: false,
  };
  check(config.servers.length > 0, "no servers; give the servers option, or set BREAKERD_SERVER");
  check(/^[ -~]*$/.test(config.token), "the token holds a character that cannot go in a header");
  check(Buffer.byteLength(config.instance) <= 200, "instance is over 200 bytes long");
  return config;
}

const isList = (value: unknown): boolean => Array.isArray(value) && value.every((item) => typeof item === "string");

function readServer(address: string, i: number): string {
  const text = address.includes("://") ? address.trim() : `http://${address.trim()}`;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  check(url !== undefined && /^https?:$/.test(url.protocol) && url.search + url.hash === "", `server ${i + 1} is not a URL such as http://127.0.0.1:7433`);
  check(url.username + url.password === "", `server ${i + 1} cannot hold a user or a password; use a token`);
  return (url.origin + url.pathname).replace(/\/+$/, "");
}

export function readPolicy(name: string, options: BreakerOptions): Layer {
  checkKeys(options, [...FIELDS, "classify"], `breaker ${name}`);
  check(options.classify === undefined || typeof options.classify === "function", `breaker ${name}: classify must be a function`);
  const layer: Layer = {};
  for (const field of FIELDS) {
    const given = options[field];
    // A flag that is false is no opinion, as in the Go client, or the same policy in two languages would conflict.
    if (given !== undefined && (given !== false || SPECS[field].unit !== "flag")) layer[field] = readField(name, field, given);
  }
  return layer;
}

function readField(name: string, field: Field, given: unknown): number {
  const { unit, lowest, limit, required } = SPECS[field];
  const complaint = `breaker ${name}: ${field} is ${inspect(given)}; give`;
  if (unit === "flag") {
    check(given === true, `${complaint} true or false`);
    return 1;
  }
  const scale = unit === "hundredths" ? 100 : 1;
  const value = given === false ? 0 : typeof given === "number" ? tidy(given * scale) : NaN;
  const wanted = { count: "a whole number", millis: "whole milliseconds", hundredths: "a multiplier" }[unit];
  check(inRange(field, value), `${complaint} ${wanted} from ${lowest / scale} to ${limit / scale}${required ? "" : ", or 0 for off"}`);
  return value;
}
