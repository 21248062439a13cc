// The client's clock and timers. They keep the process alive only while a caller is waiting.

import { performance } from "node:perf_hooks";
import timers from "node:timers";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const DAY = 24 * 60 * MINUTE;
export const LONGEST_TIMER = 2 ** 31 - 1;

// Fake timers that a test installs later would not move this clock, so they must not get its timers either.
const { setTimeout, clearTimeout, setImmediate, clearImmediate, setInterval, clearInterval } = timers;

export type Cancel = () => void;

export const nothing = (): undefined => undefined;

/** Monotonic milliseconds. */
export const now = (): number => performance.now();

/** Runs `action` later. It lets I/O go first, or a busy event loop would make a reply that has arrived look late. */
export function after(ms: number, action: () => void): Cancel {
  let immediate: NodeJS.Immediate | undefined;
  const timer = setTimeout(() => (immediate = setImmediate(action)), Math.min(Math.max(0, Math.ceil(ms)), LONGEST_TIMER)).unref();
  return () => {
    clearTimeout(timer);
    clearImmediate(immediate);
  };
}

export function every(ms: number, action: () => void): Cancel {
  const timer = setInterval(action, ms).unref();
  return () => { clearInterval(timer); };
}

export const nextTurn = (): Promise<void> => new Promise((resolve) => setImmediate(resolve));

const WAIT_STEP = 25;

/** Times a wait for the service. It counts little of any time that the event loop was blocked, since no request moves meanwhile. */
export function afterWaiting(ms: number, action: () => void): Cancel {
  let cancel: Cancel;
  const step = (left: number) => {
    const from = now();
    cancel = after(Math.min(left, WAIT_STEP), () => {
      left -= Math.min(now() - from, 2 * WAIT_STEP);
      if (left > 0) step(left);
      else action();
    });
  };
  step(ms);
  return () => { cancel(); };
}

/** What breakers run on. The test kit has its own. */
export interface Clock {
  now(): number;
  after(ms: number, action: () => void): Cancel;
  /** A test may move this clock, or replace its timers, at any moment. */
  readonly movable: boolean;
}

export const systemClock: Clock = { now, after, movable: false };

/** One timer, for the earliest of the times that it has been set to since it last rang. */
export class Alarm {
  private at = Infinity;
  private cancel: Cancel = nothing;

  constructor(private readonly clock: Clock, private readonly ring: () => void) {}

  set(at: number): void {
    if (at === Infinity || (at >= this.at && !this.clock.movable)) return;
    this.cancel();
    this.at = Math.min(at, this.at);
    this.cancel = this.clock.after(this.at - this.clock.now(), () => {
      this.at = Infinity;
      this.ring();
    });
  }
}

/** Waits for `ms` to pass or `work` to end, whichever is first. */
export function atMost(ms: number, work?: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const cancel = after(ms, resolve);
    const end = () => {
      cancel();
      resolve();
    };
    work?.then(end, end);
  });
}

let holders = 0;
let anchor: NodeJS.Timeout | undefined;
let releasing = false;

/** Keeps the process alive until a matching `releaseProcess`. */
export function holdProcess(): void {
  holders++;
  anchor ??= setInterval(nothing, LONGEST_TIMER);
}

/** It waits a turn, since another call often follows at once. */
export function releaseProcess(): void {
  if (--holders > 0 || releasing) return;
  releasing = true;
  setImmediate(() => {
    releasing = false;
    if (holders > 0) return;
    clearInterval(anchor);
    anchor = undefined;
  });
}
