// Numbers, durations and times as people read them.

const UNIT_MS = { h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
// A date further off than this has its year.
const FAR_MS = 60 * 24 * UNIT_MS.h;

const numbers = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });
const clockOptions = { hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' };
const clockOnly = new Intl.DateTimeFormat('en', clockOptions);
const dateAndClock = new Intl.DateTimeFormat('en', { month: 'short', day: 'numeric', ...clockOptions });
const yearAndClock = new Intl.DateTimeFormat('en', { year: 'numeric', month: 'short', day: 'numeric', ...clockOptions });
const zoned = new Intl.DateTimeFormat('en', { timeZoneName: 'short' });

export const number = (value) => numbers.format(value);
// Writes a share so that a trickle does not round to nothing: 31%, or 0.042%.
export const share = (percent) => `${percent >= 10 ? Math.floor(percent) : Number(percent.toPrecision(2))}%`;
// Writes calls a second as the service does: 310, or when they are few 4.2 or 0.35.
export const rate = (perSecond) => (perSecond >= 10 ? number(Math.round(perSecond)) : String(Number(perSecond.toPrecision(2))));
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const clock = (time) => clockOnly.format(time);
export const timeZone = (time) => zoned.formatToParts(time).find((part) => part.type === 'timeZoneName').value;
const withDate = (time) => (Math.abs(time - Date.now()) < FAR_MS ? dateAndClock : yearAndClock).format(time);
export const dated = (time) => `${withDate(time)} ${timeZone(time)}`;

// Gives the date too, unless it is the same day as now.
export function moment(time, now) {
  const sameDay = new Date(time).toDateString() === new Date(now).toDateString();
  return sameDay ? clock(time) : withDate(time);
}

// Gives the two largest units, such as "3m 20s".
export function duration(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours >= 24) return `${Math.floor(hours / 24)}d ${hours % 24}h`;
  if (hours > 0) return `${hours}h ${minutes % 60}m`;
  return minutes > 0 ? `${minutes}m ${seconds % 60}s` : `${seconds}s`;
}

// Rounds up, so that it reaches zero when the wait does.
export const countdown = (ms) => duration(Math.ceil(ms / 1000) * 1000);

// Reads one of a policy's durations, such as "1m30s".
export function parseDuration(text) {
  return [...text.matchAll(/([\d.]+)(ms|[hms])/g)].reduce((sum, [, amount, unit]) => sum + amount * UNIT_MS[unit], 0);
}

// The name of the browser's zone, such as Europe/Berlin.
export const ZONE = zoned.resolvedOptions().timeZone;
