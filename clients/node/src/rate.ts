import { inspect } from "node:util";

import { check, MAX_COUNT } from "./check.js";
import { DAY, SECOND } from "./time.js";

/** So many permits in so many seconds. */
export interface Rate {
  permits: number;
  seconds: number;
}

// A comma must group thousands: "1,5/s" could mean one and a half.
const FORM = /^(\d{1,3}(?:,\d{3})+|\d+) *(?:\/|per ) *(\d*) *([a-z]+)$/;
const UNITS: [RegExp, number][] = [[/^ms$/, 1], [/^(s|sec(ond)?s?)$/, SECOND], [/^(m|min(ute)?s?)$/, 60 * SECOND], [/^(h|h(ou)?rs?)$/, 3600 * SECOND], [/^(d|days?)$/, DAY]];

/** Reads a limit such as "20/s", "1,200/min", "20 per second" or "100/10s". It gives undefined for off. `field` starts a complaint. */
export function readRate(given: unknown, field: string): Rate | undefined {
  const text = String(given).trim().toLowerCase();
  if (["0", "off", "false"].includes(text)) return undefined;
  const typed = `${field}: ${inspect(given, { maxStringLength: 40 })}`;
  check(!/^\d{1,20}$/.test(text), `${typed} has no period; write "${text}/s" for a second, "${text}/m" for a minute or "${text}/h" for an hour`);
  const [, count, periods, unit = ""] = FORM.exec(text) ?? [];
  check(typeof given === "string" && count !== undefined, `${typed} is not a limit; write a whole number and a period, such as "20/s", "3000/m" or "100000/h"`);
  const permits = Number(count.replaceAll(",", ""));
  check(permits >= 1 && permits <= MAX_COUNT, `${typed} is out of range; give 1 to ${MAX_COUNT} in a period, or "off"`);
  const period = (periods ? Number(periods) : 1) * (UNITS.find(([names]) => names.test(unit))?.[1] ?? NaN);
  check(period >= SECOND && period <= DAY && period % SECOND === 0,
    `${typed} has a period that is not whole seconds up to a day; write "${permits}/s", "${permits}/m", "${permits}/h" or "${permits}/d"`);
  return { permits, seconds: period / SECOND };
}

export const writeRate = (rate: Rate | undefined): string => (rate ? `${rate.permits}/${rate.seconds === 1 ? "" : rate.seconds}s` : "off");
