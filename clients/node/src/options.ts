// The options of a client.

import { hostname } from "node:os";
import { createSecureContext, type SecureContextOptions } from "node:tls";
import { inspect } from "node:util";

import { check, checkKeys, isObject } from "./check.js";
import type { Logger } from "./log.js";
import { checkName } from "./names.js";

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

export interface Config {
  /** Empty if the client is disabled, or is the test kit's. */
  servers: string[];
  token: string;
  instance: string;
  match: readonly string[];
  tls: SecureContextOptions;
  disabled: boolean;
}

const OFFLINE: Config = { servers: [], token: "", instance: "", match: [], tls: {}, disabled: false };

const MAX_PATTERNS = 100;

/** No complaint here quotes a server or a token, which may hold a secret. A client under test has no servers, and no environment. */
export function readConfig(options: ClientOptions, underTest: boolean): Config {
  checkKeys(options, ["servers", "token", "instance", "match", "tls", "logger"], "a client");
  const env = underTest ? {} : process.env;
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
  if (underTest) return { ...OFFLINE, match: config.match };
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
